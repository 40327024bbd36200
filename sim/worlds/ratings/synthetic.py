"""Synthetic ratings from a latent factor model, with the long tails of real data sets."""

import numpy as np

from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.rng import create_rng, derive_key, draw_uniform, hash_counter
from whofriends.protocol.base.types import Array
from whofriends.sim.worlds.ratings.splits import RatingRows

MIN_RATING, MAX_RATING = 1.0, 5.0
# In stars, close to the values of MovieLens. STD is a standard deviation.
MEAN_RATING = 3.5
USER_BIAS_STD = 0.45
ITEM_BIAS_STD = 0.45
AFFINITY_STD = 0.5
NOISE_STD = 0.7
LOG_ACTIVITY_STD = 1.0
LOG_POPULARITY_STD = 1.5
# The weight of affinity in the log-odds that a user rates an item at all.
SELECTION_BIAS = 0.7


def generate_ratings(
    user_count: int, item_count: int, rating_count: int, factor_count: int, seed: int
) -> RatingRows:
    """Return ratings of exactly `rating_count` distinct pairs, at most half of all pairs.

    A rating is the sum of a user bias, an item bias, their affinity (the dot product of their
    latent factors) and noise, rounded to whole stars. Popular items and items with a high
    affinity are rated more often.
    """
    rng = create_rng(seed, "synthetic ratings")
    counts = _sample_rating_counts(rng, user_count, rating_count, max_count=item_count // 2)
    log_popularity = rng.standard_normal(item_count)
    item_biases = ITEM_BIAS_STD * (
        0.4 * log_popularity + (1 - 0.4**2) ** 0.5 * rng.standard_normal(item_count)
    )
    factor_variances = 1 / np.arange(1, factor_count + 1)
    factor_scales = np.sqrt(factor_variances / factor_variances.sum())
    user_factors = rng.standard_normal((user_count, factor_count)) * factor_scales
    item_factors = rng.standard_normal((item_count, factor_count))
    items, affinities = np.empty(rating_count, np.int32), np.empty(rating_count)
    _sample_items(
        derive_key(seed, "synthetic choices"),
        counts,
        np.cumsum(np.exp(LOG_POPULARITY_STD * np.minimum(log_popularity, 2.5))),
        user_factors,
        item_factors,
        np.full(item_count, -1),
        items,
        affinities,
    )
    users = np.repeat(np.arange(user_count, dtype=np.int32), counts)
    user_means = rng.normal(MEAN_RATING, USER_BIAS_STD, user_count)
    values = user_means[users] + item_biases[items] + AFFINITY_STD * affinities
    values += rng.normal(0, NOISE_STD, rating_count)
    rows = RatingRows(
        users, items, np.clip(np.rint(values), MIN_RATING, MAX_RATING).astype(np.float32)
    )
    return rows.select_rows(np.argsort(rows.encode_pairs(item_count)))


def _sample_rating_counts(
    rng: np.random.Generator, user_count: int, rating_count: int, max_count: int
) -> Array:
    """Return each user's number of ratings: from 1 to `max_count`, summing to `rating_count`."""
    weights = rng.lognormal(0, LOG_ACTIVITY_STD, user_count)
    counts = np.ones(user_count, np.int64)
    while remaining := rating_count - int(counts.sum()):
        weights[counts == max_count] = 0
        counts = np.minimum(counts + rng.multinomial(remaining, weights / weights.sum()), max_count)
    return counts


@jit_no_alloc
def _sample_items(
    key: int,
    counts: Array,
    cumulative_popularity: Array,
    user_factors: Array,
    item_factors: Array,
    last_rater: Array,
    items: Array,
    affinities: Array,
) -> None:
    """Fill `items` and `affinities` by rejection sampling, `counts[user]` rows for each user.

    Items are proposed by popularity and accepted by affinity.
    """
    row = 0
    for user in range(len(counts)):
        user_key, counter, end = hash_counter(key, user), 0, row + counts[user]
        while row < end:
            counter += 2
            variate = draw_uniform(user_key, counter) * cumulative_popularity[-1]
            item, span = 0, len(cumulative_popularity)
            while span > 1:  # branchless binary search
                item += span // 2 * (cumulative_popularity[item + span // 2 - 1] <= variate)
                span -= span // 2
            if last_rater[item] == user:
                continue
            affinity = 0.0
            for factor in range(item_factors.shape[1]):
                affinity += user_factors[user, factor] * item_factors[item, factor]
            inverse_probability = 1 + np.exp(1 - SELECTION_BIAS * affinity)
            if draw_uniform(user_key, counter + 1) * inverse_probability < 1:
                last_rater[item], items[row], affinities[row] = user, item, affinity
                row += 1
