"""Ranking from likes: a ridge regression on the friends' profiles, mixed with popularity.

The regression is EASE (Steck, 2019) for one user, solved over friends instead of items. On sparse
data it is mostly noise, so its share of the mixture is estimated on the friends' own likes.
"""

import numpy as np

from whofriends.protocol.base.ragged import concatenate_ranges
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.profiles import Profiles, Ratings, sum_by_item, sum_by_profile

RIDGE_PENALTY = 200.0  # for a friend with the mean number of likes
RIDGE_SIZE_EXPONENT = 0.25
RIDGE_ITERATION_COUNT = 5
VALIDATION_FRIEND_COUNT = 100
NEWTON_ITERATION_COUNT = 6
# Unless the mixture improves the log-likelihood by more, the ranking is exactly by popularity.
# The lower gain suffices in clustered data, where it is exceeded for half of the sampled users.
MIN_GAIN, MIN_GAIN_IF_CLUSTERED = 9.0, 1.5
SAMPLED_USER_COUNT = 8
# The odds of the regression against popularity are this × (own likes + 1) × (fitted share)².
ODDS_SCALE = 40.0


def predict_likes(
    own: Ratings, friends: Profiles, trust: Array, polled: Profiles, like_counts: Array
) -> tuple[Array, Array]:
    """Return (scores, whether any friend has the item) for the items `own.asked`.

    `trust` is by friend. `like_counts` is by item, and includes the likes of `polled`.
    """
    item_count = len(like_counts)
    popularity = like_counts[own.asked].astype(np.float64) / (float(like_counts.sum()) or 1.0)
    is_covered = sum_by_item(friends, trust, item_count)[own.asked] > 0
    if not is_covered.any():
        return popularity, is_covered
    coefficients = solve_ridge(own, friends, trust, item_count)
    share, gain = fit_vote_share(own.items, friends, coefficients, like_counts)
    if gain <= MIN_GAIN_IF_CLUSTERED:
        return popularity, is_covered
    is_strong = gain > 5 * MIN_GAIN  # The threshold then matters little, so skip the test.
    min_gain = MIN_GAIN_IF_CLUSTERED if is_strong or is_clustered(polled, like_counts) else MIN_GAIN
    if gain <= min_gain:
        return popularity, is_covered
    share *= 1 - min_gain / gain  # so that a gain that passes by chance changes little
    votes = sum_by_item(friends, coefficients, item_count)[own.asked]
    votes /= (np.maximum(coefficients, 0) * friends.sizes).sum()
    odds = ODDS_SCALE * (len(own.items) + 1) * share**2
    return (odds * votes + popularity) / (odds + 1), is_covered


def solve_ridge(own: Ratings, friends: Profiles, trust: Array, item_count: int) -> Array:
    """Return the coefficients, by friend, with which the friends' profiles best sum to `own`.

    With the friends' likes as the rows of X, they solve (X Xᵀ + diag(penalties)) a = X own, by
    preconditioned conjugate gradients.
    """
    relative_sizes = (friends.sizes + 3) / (friends.sizes.mean() + 3)
    penalties = RIDGE_PENALTY * relative_sizes**RIDGE_SIZE_EXPONENT / trust
    is_own_item = np.zeros(item_count)
    is_own_item[own.items] = 1
    residual = sum_by_profile(friends, is_own_item)
    coefficients, direction = np.zeros(len(trust)), residual / penalties
    error = (residual * direction).sum()
    min_error = 1e-12 * error
    for _ in range(RIDGE_ITERATION_COUNT):
        if error <= min_error:
            break
        product = sum_by_profile(friends, sum_by_item(friends, direction, item_count))
        product += penalties * direction
        step = error / (direction * product).sum()
        coefficients += step * direction
        residual -= step * product
        previous_error, error = error, (residual * residual / penalties).sum()
        direction = residual / penalties + error / previous_error * direction
    return coefficients


def is_clustered(polled: Profiles, like_counts: Array) -> bool:
    """Return whether votes improve on popularity for at least half of a sample of `polled`."""
    rows = np.flatnonzero(polled.sizes > 1)
    rows = rows[:: len(rows) // SAMPLED_USER_COUNT + 1]
    success_count = 0
    for row in rows:
        items = polled.items[polled.starts[row] : polled.starts[row] + polled.sizes[row]]
        item_weights = np.zeros(len(like_counts))
        item_weights[items] = 1 / np.sqrt(like_counts[items] + 1)
        _, gain = fit_vote_share(items, polled, sum_by_profile(polled, item_weights), like_counts)
        success_count += gain > MIN_GAIN_IF_CLUSTERED
    return 2 * success_count >= len(rows)


def fit_vote_share(
    own_items: Array, friends: Profiles, coefficients: Array, like_counts: Array
) -> tuple[float, float]:
    """Return the best share of votes in a mixture with popularity, and its log-likelihood gain.

    The friends with the largest `coefficients` stand in for the peer: each one's likes outside
    `own_items` are predicted from the others.
    """
    items, ratios, weights = _compute_likelihood_ratios(
        own_items, friends, coefficients, like_counts
    )
    if not len(ratios):
        return 0.0, 0.0
    weights *= weights.sum() / (weights * weights).sum()  # to sum to the effective sample size
    excess, share = ratios - 1, 0.3
    for _ in range(NEWTON_ITERATION_COUNT):
        slopes = excess / (1 + share * excess)
        step = (weights * slopes).sum() / ((weights * slopes * slopes).sum() + 1e-9)
        share = min(max(share + step, share / 4), (1 + share) / 2)
    item_gains = np.bincount(items, weights * np.log1p(share * excess))
    # Friends that share one rare item by chance are no evidence, so the best item is omitted.
    return float(share), float(item_gains.sum() - item_gains.max())


def _compute_likelihood_ratios(
    own_items: Array, friends: Profiles, coefficients: Array, like_counts: Array
) -> tuple[Array, Array, Array]:
    """Return (item, P(item | other friends) / P(item | popularity), weight) by held-out like."""
    rows = np.argsort(-coefficients, kind="stable")[:VALIDATION_FRIEND_COUNT]
    rows = rows[coefficients[rows] > 0]
    other_counts = like_counts.astype(np.float64)
    other_counts[own_items] = 0
    sizes = friends.sizes[rows]
    items = friends.items[concatenate_ranges(friends.starts[rows], sizes)]
    is_new = other_counts[items] > 0
    items, voters = items[is_new], np.repeat(np.arange(len(rows)), sizes)[is_new]
    votes, new_counts = coefficients[rows][voters], np.bincount(voters)[voters]
    other_votes = np.bincount(items, votes)[items] - votes
    other_vote_totals = votes.sum() - votes * new_counts
    popularity = (other_counts[items] - 1) / np.maximum(other_counts.sum() - new_counts, 1)
    is_usable = (other_counts[items] >= 2) & (other_vote_totals > 1e-9)
    ratios = other_votes[is_usable] / other_vote_totals[is_usable] / popularity[is_usable]
    # Long profiles share niche items with each other, which says little about a short profile.
    weights = votes / np.maximum(sizes[voters] / (len(own_items) + 5), 1)
    return items[is_usable], ratios, weights[is_usable]
