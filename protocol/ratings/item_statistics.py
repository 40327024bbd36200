"""Per-item counts and sums of the ratings in polled profiles.

Ratings are normalized to [0, 1] and grouped in three bands: the two ends and the middle.
"""

from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.jit import jit_inline, jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.profiles import Catalogue, Profiles, get_ratings

BAND_COUNT = 3
BOTTOM_BAND, MIDDLE_BAND, TOP_BAND = range(BAND_COUNT)
# Low ratings are rare, so the bottom band is wider.
BOTTOM_BAND_MAX, TOP_BAND_MIN = 0.15, 0.95


class ItemStatistics(NamedTuple):
    """Weighted counts and sums of normalized ratings."""

    band_counts: Array  # [band, item]
    band_sums: Array  # [band, item]
    counts: Array  # [item]
    sums: Array  # [item]
    global_mean: float


def compute_item_statistics(profiles: Profiles, catalogue: Catalogue) -> ItemStatistics:
    """Return the statistics of `profiles`, each with weight 1."""
    return _add_totals(_sum_by_band(profiles, np.ones(len(profiles.sizes)), catalogue))


def weight_by_trust(
    statistics: ItemStatistics, profiles: Profiles, trust: Array, catalogue: Catalogue
) -> ItemStatistics:
    """Return the unweighted `statistics` of `profiles` with `trust` as the weights instead."""
    rows = np.flatnonzero(trust < 1)
    if not len(rows):
        return statistics
    excess = _sum_by_band(profiles.select_rows(rows), 1 - trust[rows], catalogue)
    table = np.stack((statistics.band_counts, statistics.band_sums))
    return _add_totals(np.maximum(table - excess, 0))


def get_normalization(catalogue: Catalogue) -> tuple[np.float32, np.float32]:
    """Return (low, scale), such that a normalized rating is `(rating - low) * scale`."""
    return np.float32(catalogue.low), np.float32(1 / (catalogue.width or 1))


@jit_inline
def get_band(normalized_rating: float) -> np.uint64:
    """Return the band that contains `normalized_rating`."""
    is_above_bottom = normalized_rating > np.float32(BOTTOM_BAND_MAX)
    return np.uint64(is_above_bottom) + np.uint64(normalized_rating >= np.float32(TOP_BAND_MIN))


def _sum_by_band(profiles: Profiles, weights: Array, catalogue: Catalogue) -> Array:
    """Return the counts and the sums as one array, indexed [0 or 1, band, item]."""
    table = np.zeros((catalogue.items, BAND_COUNT, 2), np.float32)
    _accumulate_ratings(profiles, weights, *get_normalization(catalogue), table.reshape(-1))
    return np.ascontiguousarray(table.T)


def _add_totals(table: Array) -> ItemStatistics:
    band_counts, band_sums = table
    counts, sums = band_counts.sum(axis=0), band_sums.sum(axis=0)
    total_count = float(counts.sum())
    global_mean = float(sums.sum()) / total_count if total_count else 0.5
    return ItemStatistics(band_counts, band_sums, counts, sums, global_mean)


@jit_no_alloc
def _accumulate_ratings(
    profiles: Profiles, weights: Array, low: np.float32, scale: np.float32, table: Array
) -> None:
    for row in range(len(weights)):
        items, values = get_ratings(profiles, row)
        weight = np.float32(weights[row])
        for i in range(len(items)):
            normalized = (values[i] - low) * scale
            offset = np.uint64(2 * BAND_COUNT) * items[i] + np.uint64(2) * get_band(normalized)
            table[offset] += weight
            table[offset + np.uint64(1)] += weight * normalized
