"""Percentiles of each prefix of a series, in O(n log n) for any number of prefixes."""

from collections.abc import Sequence

import numpy as np

from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import Array


def compute_prefix_percentiles(values: Array, counts: Array, percents: Sequence[float]) -> Array:
    """Return `np.percentile(values[:count], percents)` as a row for each of `counts`.

    `counts` is non-decreasing. The row of an empty prefix is NaN.
    """
    order = values.argsort()
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    last_indices = np.maximum(counts - 1, 0)[:, None]
    positions = last_indices * (np.array(percents) / 100)
    lower = positions.astype(np.int64)
    selected = np.hstack([lower, np.minimum(lower + 1, last_indices)])
    _select_ranks(ranks, counts, selected, np.zeros(1 << len(ranks).bit_length(), np.int32))
    below, above = np.hsplit(values[order[np.where(counts[:, None], selected, 0)]], 2)
    with np.errstate(invalid="ignore"):  # infinite values
        percentiles = below + (above - below) * (positions - lower)
    first_nan_index = np.flatnonzero(np.isnan(values)).min(initial=len(values))
    percentiles[(counts == 0) | (counts > first_nan_index)] = np.nan
    return percentiles


@jit_no_alloc
def _select_ranks(ranks: Array, counts: Array, selected: Array, tree: Array) -> None:
    """Replace each k in row i of `selected` by the k-th smallest of `ranks[:counts[i]]`.

    `tree` is a zeroed Fenwick tree over the ranks, whose length is a power of two.
    """
    inserted_count = 0
    for row in range(len(counts)):
        for rank in ranks[inserted_count : counts[row]]:
            node = rank + 1
            while node < len(tree):
                tree[node] += 1
                node += node & -node
        inserted_count = counts[row]
        for column in range(selected.shape[1]):
            remaining, node, step = selected[row, column], 0, len(tree) >> 1
            while step:
                if tree[node + step] <= remaining:
                    node += step
                    remaining -= tree[node]
                step >>= 1
            selected[row, column] = node
