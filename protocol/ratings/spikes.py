"""Shill detection by rating spikes: improbably many ratings of an item at one end of the scale."""

import math
from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.jit import jit_kernel, jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.item_statistics import (
    BAND_COUNT,
    BOTTOM_BAND,
    TOP_BAND,
    ItemStatistics,
    get_band,
    get_normalization,
)
from whofriends.protocol.ratings.profiles import Catalogue, Profiles, get_ratings

MIN_SPIKE_SIZE = 8
# A spike is this many standard deviations above the count that the item's other ratings predict.
MIN_Z_SCORE = 3.0
# An excess of this fraction of all profiles needs a lower score, as few items can reach it.
LARGE_SPIKE_FRACTION, LARGE_SPIKE_MIN_Z_SCORE = 0.05, 2.0
# The slope of the log-odds of a top rating in the normalized mean of the item's other ratings.
LOG_ODDS_SLOPE = 9.0
NORMALIZED_RATING_STD = 0.22
# The minimum standard deviation of honest items around the predicted log-odds.
MIN_DISPERSION = 0.3
_CHI_SQUARED_MEDIAN = 0.455
_EM_ITERATION_COUNT = 5


class RatingSpikes(NamedTuple):
    """Parallel arrays with one entry per spike."""

    items: Array
    bands: Array  # BOTTOM_BAND or TOP_BAND
    sizes: Array
    expected_sizes: Array


def estimate_honest_probability(
    profiles: Profiles, statistics: ItemStatistics, catalogue: Catalogue
) -> Array | float:
    """Return the probability that each of `profiles` is not a shill, or 1.0 if no item has a spike.

    A shill contributes to spike j with probability q_j, and an honest user at the expected rate.
    Expectation-maximization estimates q and the shills jointly, so a user who contributes to one
    spike but not to the others is classified as honest.
    """
    profile_count = len(profiles.sizes)
    bottom, top = (find_spikes(statistics, band, profile_count) for band in (BOTTOM_BAND, TOP_BAND))
    spikes = RatingSpikes(*map(np.concatenate, zip(bottom, top, strict=True)))
    if not len(spikes.items):
        return 1.0
    rows, spike_indices = _find_contributions(profiles, spikes, catalogue)
    suspects, suspect_indices = np.unique(rows, return_inverse=True)
    # A long profile contributes to more spikes at random.
    activity = np.maximum(profiles.sizes[suspects] / profiles.sizes.mean(), 1)
    honest_rates = spikes.expected_sizes[spike_indices] / profile_count * activity[suspect_indices]
    honest_rates = np.minimum(honest_rates, 0.5)
    shill_probability = np.ones(len(suspects))
    for _ in range(_EM_ITERATION_COUNT):
        shill_count = shill_probability.sum() + 1
        counts = np.bincount(spike_indices, shill_probability[suspect_indices], len(spikes.items))
        q = np.minimum(counts, spikes.sizes - spikes.expected_sizes) / shill_count + 1e-9
        likelihood_ratios = q[spike_indices] / (1 - q[spike_indices]) / honest_rates
        log_odds = np.bincount(suspect_indices, np.log(likelihood_ratios))
        log_odds += np.log1p(-q).sum() + np.log(shill_count / profile_count)
        shill_probability = 1 / (1 + np.exp(np.minimum(-log_odds, 50)))
    honest_probability = np.ones(profile_count)
    honest_probability[suspects] = 1 - shill_probability
    return honest_probability


def find_spikes(statistics: ItemStatistics, band: int, profile_count: int) -> RatingSpikes:
    """Return the spikes in `band`, from the `statistics` of `profile_count` profiles.

    The log-odds of a rating in `band` are modelled as linear in the mean of the item's other
    ratings. The dispersion around that model is estimated, since it differs between data sets.
    """
    items, sizes, other_counts, other_sums = _split_by_band(statistics, band)
    deviation_sums = other_sums - other_counts * other_sums.sum() / max(other_counts.sum(), 1)
    slope = LOG_ODDS_SLOPE if band == TOP_BAND else -LOG_ODDS_SLOPE
    log_odds = slope * (deviation_sums / (other_counts + 3))
    expected = _estimate_sizes(sizes, other_counts, exposure=(other_counts + 1) * np.exp(log_odds))
    log_ratios = np.log((sizes + 0.5) / (expected + 0.5))
    variance = _estimate_overdispersion(log_ratios, expected)
    outliers = _find_outliers(
        sizes, other_counts, log_odds, expected, log_ratios, variance, profile_count
    )
    bands = np.full(len(outliers), band)
    return RatingSpikes(items[outliers], bands, sizes[outliers], expected[outliers])


def find_upper_median(values: Array) -> float:
    """Return the upper median of the non-empty `values`, several times faster than `np.median`."""
    middle = len(values) // 2
    return float(np.partition(values, middle)[middle])


def _estimate_sizes(sizes: Array, other_counts: Array, exposure: Array) -> Array:
    """Return `exposure` times the base rate, winsorized so that spikes do not raise that rate."""
    total_exposure, capped_sizes = exposure.sum() + 1, np.minimum(sizes, other_counts)
    for _ in range(4):
        _cap_sizes(sizes, exposure, (capped_sizes.sum() + 1) / total_exposure, capped_sizes)
    return (capped_sizes.sum() + 1) / total_exposure * exposure


def _estimate_overdispersion(log_ratios: Array, expected: Array) -> float:
    """Return the variance of `log_ratios` beyond Poisson noise, estimated from medians."""
    indices = np.flatnonzero(expected >= 5)
    if len(indices) < 10:
        return MIN_DISPERSION**2
    total_variance = find_upper_median(log_ratios[indices] ** 2) / _CHI_SQUARED_MEDIAN
    return max(total_variance - 1 / find_upper_median(expected[indices]), MIN_DISPERSION**2)


@jit_kernel
def _split_by_band(statistics: ItemStatistics, band: int) -> tuple[Array, Array, Array, Array]:
    """Return (items with enough ratings, count in `band`, count and sum outside `band`)."""
    item_count, count = len(statistics.counts), 0
    items, other_sums = np.empty(item_count, np.int64), np.empty(item_count, np.float32)
    sizes, other_counts = np.empty(item_count), np.empty(item_count)
    for item in range(item_count):  # Branch-free, since the condition is unpredictable.
        items[count], sizes[count] = item, statistics.band_counts[band, item]
        other_counts[count] = statistics.counts[item] - sizes[count]
        other_sums[count] = statistics.sums[item] - statistics.band_sums[band, item]
        count += statistics.counts[item] >= MIN_SPIKE_SIZE
    return items[:count], sizes[:count], other_counts[:count], other_sums[:count]


@jit_no_alloc
def _cap_sizes(sizes: Array, exposure: Array, rate: float, capped_sizes: Array) -> None:
    for i in range(len(sizes)):
        capped_sizes[i] = min(sizes[i], 3 * rate * exposure[i] + 2)


@jit_kernel
def _find_outliers(
    sizes: Array,
    other_counts: Array,
    log_odds: Array,
    expected: Array,
    log_ratios: Array,
    overdispersion: float,
    profile_count: int,
) -> Array:
    """Return the indices at which `log_ratios`, of `sizes` to `expected`, is significant."""
    outliers, count = np.empty(len(sizes), np.int64), 0
    min_log_ratio = LARGE_SPIKE_MIN_Z_SCORE * math.sqrt(overdispersion)
    for i in range(len(sizes)):
        if log_ratios[i] > min_log_ratio and sizes[i] >= MIN_SPIKE_SIZE:
            variance = overdispersion + 1 / (expected[i] + 0.5)
            variance += (LOG_ODDS_SLOPE * NORMALIZED_RATING_STD) ** 2 / (other_counts[i] + 3)
            # Near the end of the scale the true slope is higher, depending on the scale's steps.
            variance += (0.5 * max(log_odds[i], 0)) ** 2
            is_large = sizes[i] - expected[i] >= LARGE_SPIKE_FRACTION * profile_count
            min_z_score = LARGE_SPIKE_MIN_Z_SCORE if is_large else MIN_Z_SCORE
            outliers[count] = i
            count += log_ratios[i] / math.sqrt(variance) > min_z_score
    return outliers[:count]


def _find_contributions(profiles: Profiles, spikes: RatingSpikes, catalogue: Catalogue) -> Array:
    """Return two rows, the profile index and the spike index of each rating in a spike."""
    spike_indices = np.full((catalogue.items, BAND_COUNT), -1, np.int32)
    spike_indices[spikes.items, spikes.bands] = np.arange(len(spikes.items))
    has_spike = np.zeros(catalogue.items, bool)
    has_spike[spikes.items] = True
    output = np.empty((2, int(spikes.sizes.sum())), np.int64)
    low, scale = get_normalization(catalogue)
    return output[:, : _fill_contributions(profiles, has_spike, spike_indices, low, scale, output)]


@jit_no_alloc
def _fill_contributions(
    profiles: Profiles,
    has_spike: Array,
    spike_indices: Array,
    low: np.float32,
    scale: np.float32,
    output: Array,
) -> int:
    count = 0
    for row in range(len(profiles.sizes)):
        items, values = get_ratings(profiles, row)
        for i in range(len(items)):
            if has_spike[items[i]]:
                spike = spike_indices[items[i], get_band((values[i] - low) * scale)]
                if spike >= 0 and count < output.shape[1]:
                    output[0, count], output[1, count] = row, spike
                    count += 1
    return count
