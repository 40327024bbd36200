"""The shilling guard: a trust weight for each polled profile, computed from those profiles only.

It detects copies of the peer's own profile, uniformly random filler items, and rating spikes.
"""

import numpy as np

from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.item_statistics import MIDDLE_BAND, ItemStatistics
from whofriends.protocol.ratings.profiles import Catalogue, Profiles, Ratings, get_ratings
from whofriends.protocol.ratings.similarity import compute_moments
from whofriends.protocol.ratings.spikes import estimate_honest_probability, find_upper_median

# A shorter profile is not tested for copying or for random filler.
MIN_TESTED_PROFILE_SIZE = 10
POPULARITY_SAMPLE_SIZE = 32
MIN_SHILL_GROUP_SIZE = 8


def compute_trust(
    own: Ratings,
    profiles: Profiles,
    common_counts: Array,
    statistics: ItemStatistics,
    catalogue: Catalogue,
) -> Array:
    """Return a weight from 0 to 1 for each of `profiles`.

    `common_counts` is the number of items that each has in common with `own`.
    """
    trust = _discount_copies(own, profiles, common_counts, catalogue)
    trust[_find_random_filler_profiles(profiles, statistics)] = 0
    # On a scale of two or three steps, most honest ratings are at the ends.
    if statistics.band_counts[MIDDLE_BAND].sum() > 0.2 * statistics.counts.sum():
        trust *= estimate_honest_probability(profiles, statistics, catalogue)
    return trust


def _discount_copies(
    own: Ratings, profiles: Profiles, common_counts: Array, catalogue: Catalogue
) -> Array:
    """Return weights in which the near-copies of `own` sum to 1, and other profiles have 1."""
    trust = np.ones(len(common_counts))
    rows = np.flatnonzero(common_counts >= max(MIN_TESTED_PROFILE_SIZE, 0.9 * len(own.items)))
    if len(rows) > 1:
        differences = compute_moments(own, profiles.select_rows(rows), catalogue).abs_difference
        copies = rows[differences <= 0.02 * catalogue.width * common_counts[rows]]
        trust[copies] = 1 / max(len(copies), 1)
    return trust


def _find_random_filler_profiles(profiles: Profiles, statistics: ItemStatistics) -> Array:
    """Return the indices of profiles whose items are as unpopular as a uniform sample of items."""
    counts = statistics.counts
    # A profile with a quarter of all items necessarily has unpopular ones.
    max_size = np.count_nonzero(counts) / 4
    sizes = profiles.sizes
    rows = np.flatnonzero((sizes >= MIN_TESTED_PROFILE_SIZE) & (sizes <= max_size))
    if not len(rows):
        return rows
    popularity = np.empty(len(rows))
    _sample_popularity(profiles.select_rows(rows), np.log(np.maximum(counts, 1)), popularity)
    # A uniformly sampled item's count includes the sampler's own rating.
    uniform_popularity = np.log1p(counts[counts > 0])
    uniform_mean = uniform_popularity.mean()
    gap = find_upper_median(popularity) - uniform_mean
    sample_sizes = np.minimum(sizes[rows], POPULARITY_SAMPLE_SIZE)
    standard_errors = uniform_popularity.std() / np.sqrt(sample_sizes)
    suspects = rows[(popularity < uniform_mean + 0.2 * gap) & (gap > 5 * standard_errors)]
    # Honest users with niche tastes form a thin tail, whereas shills form a second mode.
    tail_count = np.count_nonzero(popularity < uniform_mean + 0.4 * gap) - len(suspects)
    is_second_mode = len(suspects) >= max(MIN_SHILL_GROUP_SIZE, 1.5 * tail_count)
    return suspects if is_second_mode else suspects[:0]


@jit_no_alloc
def _sample_popularity(profiles: Profiles, log_popularity: Array, means: Array) -> None:
    """Write to `means` the mean `log_popularity` of evenly spaced items of each profile."""
    for row in range(len(means)):
        items, _ = get_ratings(profiles, row)
        sample_size, total = min(len(items), POPULARITY_SAMPLE_SIZE), 0.0
        stride = (len(items) << 16) // sample_size  # fixed point, with 16 fractional bits
        for i in range(sample_size):
            total += log_popularity[items[np.uint64(i * stride + stride // 2) >> np.uint64(16)]]
        means[row] = total / sample_size
