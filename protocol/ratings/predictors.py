"""Neighbourhood predictors that aggregate the friends' ratings of an item.

Each returns (predictions, whether any friend rated the item) for the items `own.asked`.
"""

import numpy as np

from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.baselines import Baselines
from whofriends.protocol.ratings.profiles import Catalogue, Profiles, Ratings, get_ratings

# The weight of the baseline, as a number of friends of mean weight.
BASELINE_WEIGHT = 5.0


def predict_mean(
    own: Ratings, friends: Profiles, trust: Array, catalogue: Catalogue
) -> tuple[Array, Array]:
    """Section V: predict the friends' mean rating, or the peer's own if none rated the item."""
    weight_sums, sums = _sum_ratings(own.asked, friends, trust, np.zeros(len(trust)), catalogue)
    fallback = own.values.mean() if len(own.values) else (catalogue.low + catalogue.high) / 2
    is_covered = weight_sums > 0
    predictions = np.full(len(sums), float(fallback))
    return np.divide(sums, weight_sums, out=predictions, where=is_covered), is_covered


def predict_weighted(
    own: Ratings, friends: Profiles, weights: Array, baselines: Baselines, catalogue: Catalogue
) -> tuple[Array, Array]:
    """Predict the peer's baseline plus the shrunk weighted mean of the friends' residuals."""
    weight_sums, sums = _sum_ratings(own.asked, friends, weights, baselines.user_biases, catalogue)
    item_means = baselines.item_means[own.asked]
    shrinkage = BASELINE_WEIGHT * weights.mean() if weights.any() else 1.0
    mean_residuals = (sums - weight_sums * item_means) / (weight_sums + shrinkage)
    return item_means + baselines.estimate_bias(own) + mean_residuals, weight_sums > 0


def predict_vote(
    own: Ratings, friends: Profiles, weights: Array, catalogue: Catalogue
) -> tuple[Array, Array]:
    """For likes: predict the weighted fraction of the friends that have the item."""
    weight_sums, _ = _sum_ratings(own.asked, friends, weights, np.zeros(len(weights)), catalogue)
    return weight_sums / (weights.sum() or 1), weight_sums > 0


def _sum_ratings(
    items: Array, friends: Profiles, weights: Array, biases: Array, catalogue: Catalogue
) -> Array:
    """Return two rows over `items`: the sums of weight, and of weight × (rating - bias)."""
    slot_by_item = np.full(catalogue.items, -1, np.int32)
    slot_by_item[items] = np.arange(len(items))
    sums = np.zeros((2, len(items)))
    _accumulate_ratings(friends, slot_by_item, weights, biases, sums)
    return sums


@jit_no_alloc
def _accumulate_ratings(
    friends: Profiles, slot_by_item: Array, weights: Array, biases: Array, sums: Array
) -> None:
    for row in range(len(weights)):
        items, values = get_ratings(friends, row)
        for i in range(len(items)):
            slot = slot_by_item[items[i]]
            if slot >= 0:
                sums[0, slot] += weights[row]
                sums[1, slot] += weights[row] * (values[i] - biases[row])
