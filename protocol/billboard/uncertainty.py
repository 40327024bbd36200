"""Kernels that score the uncertainty of a weighted vote on each object, and find its maximum.

`votes` is indexed by 2 × object + grade. `penalties` is PROBED_PENALTY for a probed object and
otherwise 0. `tolerance` is the fraction of minority votes that honest disagreement explains.
"""

import numpy as np

from whofriends.protocol.base.jit import jit_inline, jit_no_alloc
from whofriends.protocol.base.types import Array

# Weights are integers so that sums are exact. Each contradiction divides a weight by 8.
FULL_WEIGHT = 8**3
PROBED_PENALTY = -(1 << 30)
# Scores are cached in chunks, so a probe recomputes only the chunks whose votes changed.
CHUNK_SIZE = 128
STALE = -1
_SAFE_MARGIN = 3 * FULL_WEIGHT
_NO_MARGIN = PROBED_PENALTY


@jit_no_alloc
def fill_disputes(votes: Array, penalties: Array, tolerance: np.float32, disputes: Array) -> None:
    """Write each object's minority weight beyond `tolerance`, in votes, to `disputes`."""
    for index in range(len(disputes)):
        disputes[index] = _compute_uncertainty(votes, penalties, tolerance, _NO_MARGIN, index)


@jit_no_alloc
def count_most_uncertain(
    votes: Array,
    penalties: Array,
    tolerance: np.float32,
    keys: Array,
    chunk_maxima: Array,
    min_uncertainty: float,
) -> int:
    """Return how many objects have the maximum uncertainty, or 0 if it is below `min_uncertainty`.

    `keys` caches each object's sort key, and `chunk_maxima` each chunk's largest. Chunks marked
    STALE are recomputed.
    """
    for chunk in range(len(chunk_maxima)):
        if chunk_maxima[chunk] == STALE:
            start = chunk * CHUNK_SIZE
            chunk_keys = keys[start : start + CHUNK_SIZE]
            chunk_maxima[chunk] = _refresh_keys(
                votes[2 * start :], penalties[start:], tolerance, chunk_keys
            )
    max_key, tie_count = _find_max_key(chunk_maxima), 0
    if max_key >= _to_sort_key(min_uncertainty):
        for chunk in range(len(chunk_maxima)):
            tie_count += _count_ties(keys, chunk_maxima, chunk, max_key)
    return tie_count


@jit_no_alloc
def get_most_uncertain(keys: Array, chunk_maxima: Array, tie_index: int) -> int:
    """Return the object at `tie_index` among those that `count_most_uncertain` last counted."""
    max_key = _find_max_key(chunk_maxima)
    for chunk in range(len(chunk_maxima)):
        tie_count = _count_ties(keys, chunk_maxima, chunk, max_key)
        if tie_index < tie_count:
            object_id = chunk * CHUNK_SIZE - 1
            while tie_index >= 0:
                object_id += 1
                tie_index -= keys[object_id] == max_key
            return object_id
        tie_index -= tie_count
    return -1


@jit_inline
def _compute_uncertainty(
    votes: Array, penalties: Array, tolerance: np.float32, safe_margin: int, index: int
) -> np.float32:
    for_zero, for_one = np.float32(votes[2 * index]), np.float32(votes[2 * index + 1])
    dispute = min(for_zero, for_one) - tolerance * (for_zero + for_one)
    uncertainty = max(dispute, np.float32(safe_margin) - abs(for_one - for_zero))
    return (uncertainty + np.float32(penalties[index])) / np.float32(FULL_WEIGHT)


@jit_inline
def _to_sort_key(uncertainty: float | np.float32) -> np.int32:
    """Positive floats sort like their bit patterns, and LLVM vectorises an integer maximum."""
    return np.float32(uncertainty).view(np.int32)


@jit_inline
def _refresh_keys(votes: Array, penalties: Array, tolerance: np.float32, keys: Array) -> np.int32:
    for index in range(len(keys)):
        uncertainty = _compute_uncertainty(votes, penalties, tolerance, _SAFE_MARGIN, index)
        keys[index] = _to_sort_key(uncertainty)
    return _find_max_key(keys)


@jit_inline
def _find_max_key(keys: Array) -> np.int32:
    max_key = np.int32(0)
    for index in range(len(keys)):
        max_key = max(max_key, keys[index])
    return max_key


@jit_inline
def _count_ties(keys: Array, chunk_maxima: Array, chunk: int, max_key: np.int32) -> int:
    tie_count, chunk_keys = 0, keys[chunk * CHUNK_SIZE : (chunk + 1) * CHUNK_SIZE]
    for index in range(len(chunk_keys) if chunk_maxima[chunk] == max_key else 0):
        tie_count += chunk_keys[index] == max_key
    return tie_count
