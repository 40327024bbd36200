"""Centralised predictors that use all training ratings, as baselines. No peer can read them."""

import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.profiles import Catalogue
from whofriends.sim.worlds.ratings.splits import RatingRows

# The defaults of Surprise's BaselineOnly.
USER_REGULARISATION = 15
ITEM_REGULARISATION = 10
EPOCH_COUNT = 10


def predict_user_mean(train: RatingRows, queries: RatingRows, user_count: int) -> Array:
    """Return the user's mean rating for each query, or the global mean if it has no ratings."""
    counts = np.bincount(train.users, minlength=user_count)
    sums = np.bincount(train.users, train.values, user_count)
    means = np.full(user_count, train.values.mean(dtype=np.float64))
    np.divide(sums, counts, out=means, where=counts > 0)
    return means[queries.users]


def predict_from_biases(
    train: RatingRows, queries: RatingRows, user_count: int, catalogue: Catalogue
) -> Array:
    """Return the global mean plus a user and an item bias, fitted by alternating least squares."""
    global_mean, item_count = train.values.mean(dtype=np.float64), catalogue.items
    residuals = train.values - global_mean
    users, items = train.users.astype(int), train.items.astype(int)
    user_divisors = np.bincount(users, minlength=user_count) + USER_REGULARISATION
    item_divisors = np.bincount(items, minlength=item_count) + ITEM_REGULARISATION
    user_biases = np.zeros(user_count)
    for _ in range(EPOCH_COUNT):
        item_biases = np.bincount(items, residuals - user_biases[users], item_count) / item_divisors
        user_biases = np.bincount(users, residuals - item_biases[items], user_count) / user_divisors
    predictions = global_mean + user_biases[queries.users] + item_biases[queries.items]
    return np.clip(predictions, catalogue.low, catalogue.high)


def predict_popularity(train: RatingRows, queries: RatingRows, catalogue: Catalogue) -> Array:
    """Return the number of users who like the item of each query."""
    return np.bincount(train.items, minlength=catalogue.items)[queries.items]
