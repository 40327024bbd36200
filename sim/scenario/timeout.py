"""The default of `protocol.timeout`, which depends on the latency model."""

from bisect import bisect_right
from math import ceil

import numpy as np

from whofriends.protocol.base.settings import Duration
from whofriends.protocol.base.types import Array
from whofriends.sim.network.latency import Latency

MIN_DEFAULT_TIMEOUT_MS = 1000
MAX_TIMEOUT_MS = 86_400_000


def compute_default_timeout(latency: Latency) -> Duration:
    """Return twice the 99th percentile of `latency`, clamped to between 1 s and the maximum.

    A latency matrix is read from its file, and `BadInput` is raised if it is invalid.
    """
    return Duration(min(max(MIN_DEFAULT_TIMEOUT_MS, 2 * _compute_p99_ms(latency)), MAX_TIMEOUT_MS))


def _compute_p99_ms(latency: Latency) -> int:
    # The population and the seed only assign peers to the sites of a matrix.
    delays = latency.build_distribution(1, 0)
    if delays.matrix.size:
        samples = delays.matrix[~np.eye(len(delays.matrix), dtype=bool)]
        if delays.quantiles.size:
            return _compute_p99_of_sum(samples, delays.quantiles)
    elif delays.quantiles.size:
        samples = delays.quantiles
    else:
        return delays.low + _compute_p99_index(delays.width)
    index = _compute_p99_index(len(samples))
    return int(np.partition(samples, index)[index])


def _compute_p99_of_sum(cells: Array, jitters: Array) -> int:
    """Return the 99th percentile over all pairs of a cell and one of the ascending `jitters`."""
    values, counts = np.unique(cells, return_counts=True)

    def count_sums_up_to(delay_ms: int) -> int:
        return int(counts @ jitters.searchsorted(delay_ms - values, "right"))

    candidates = range(values[-1] + jitters[-1] + 1)
    index = _compute_p99_index(len(cells) * len(jitters))
    return bisect_right(candidates, index, key=count_sums_up_to)


def _compute_p99_index(sample_count: int) -> int:
    return ceil(99 * sample_count / 100) - 1
