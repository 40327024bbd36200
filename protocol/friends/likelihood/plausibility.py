"""Goodness-of-fit tests: other peers' links fix a position, and the peer's list must fit it."""

import numpy as np

from whofriends.protocol.base.jit import jit_inline, jit_kernel
from whofriends.protocol.base.top_k import compute_upper_quantile
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends.likelihood.pair_sums import (
    EXPECTED_IN_DEGREE,
    GRADIENTS,
    IN_DEGREE,
    LINK_LENGTH,
    MASS,
    MOMENT,
    OUT_DEGREE,
)

# Lower bounds on the scores' standard deviations. Twice these are the upper bounds, so that a
# large group of false lists cannot widen the test.
_MIN_LENGTH_DEVIATION, _MIN_GRADIENT_DEVIATION = 0.4, 0.8
_DEVIATION_PER_MAD = 1.48
# The fraction of the expected in-links that a peer needs, less two standard deviations.
_MIN_SUPPORT = 0.85
# The number of links that a list may have at C = 1, relative to the expected number.
_MAX_DEGREE_FACTOR = 1.15


@jit_kernel
def compute_misfits(sums: Array, socialness: Array, information: Array, anchors: Array) -> Array:
    """Return a statistic for each list that is about χ² with `dimension` + 1 degrees of freedom.

    Its terms test the mean link length, and on each axis whether out-links and in-links agree.
    """
    size = len(information)
    misfits, scores = np.zeros(size), np.zeros(size)
    for i in range(size):
        expected_length = sums[OUT_DEGREE, i] * sums[MOMENT, i] / (sums[MASS, i] + 1e-3)
        scores[i] = (sums[LINK_LENGTH, i] - expected_length) / np.sqrt(sums[OUT_DEGREE, i] + 1)
    _add_standardized_squares(misfits, scores, anchors, _MIN_LENGTH_DEVIATION)
    for row in range(GRADIENTS, len(sums), 2):
        for i in range(size):
            difference = sums[row, i] - socialness[i] * sums[row + 1, i]
            scores[i] = difference / np.sqrt(2 * information[i])
        _add_standardized_squares(misfits, scores, anchors, _MIN_GRADIENT_DEVIATION)
    return misfits


@jit_kernel
def _add_standardized_squares(
    totals: Array, scores: Array, anchors: Array, min_deviation: float
) -> None:
    sample = np.zeros(len(anchors))
    for k in range(len(sample)):
        sample[k] = scores[anchors[k]]
    median = compute_upper_quantile(sample, 0.5)
    for k in range(len(sample)):
        sample[k] = abs(sample[k] - median)
    deviation = _DEVIATION_PER_MAD * compute_upper_quantile(sample, 0.5)
    deviation = min(max(deviation, min_deviation), 2 * min_deviation)
    for i in range(len(totals)):
        score = (scores[i] - median) / deviation
        totals[i] += score * score


@jit_inline
def is_supported(sums: Array, i: int) -> bool:
    """Return whether peer `i` has as many in-links as its position predicts."""
    expected = sums[EXPECTED_IN_DEGREE, i]
    return sums[IN_DEGREE, i] > _MIN_SUPPORT * expected - 2 * np.sqrt(expected)


@jit_inline
def has_plausible_degree(sums: Array, i: int) -> bool:
    """Return whether a C of at most 1 explains the number of links of peer `i`."""
    mass = sums[MASS, i] + 1e-3
    return sums[OUT_DEGREE, i] < _MAX_DEGREE_FACTOR * mass + 3 * np.sqrt(mass)
