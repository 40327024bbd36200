"""Dense local indices for the ids in a few lists, so that cost is independent of the population."""

from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.ids import PeerIds
from whofriends.protocol.base.jit import jit_inline, jit_kernel
from whofriends.protocol.base.ragged import RaggedArray
from whofriends.protocol.base.scratch import scratch
from whofriends.protocol.base.types import Array

_UNLIMITED = 1 << 31


class IndexedLists(NamedTuple):
    """List i is `ids[indices[bounds[i]:bounds[i + 1]]]`. List 0 is the caller's own."""

    ids: PeerIds
    indices: Array
    bounds: Array


def reindex_lists(
    own_ids: PeerIds,
    lists: RaggedArray,
    population: int,
    max_length: int = _UNLIMITED,
    prefix_length: int = _UNLIMITED,
) -> IndexedLists:
    """Index peers by first occurrence in `own_ids`, then in each list's first `prefix_length` ids.

    A list longer than `max_length` counts as empty, which bounds the work that its sender causes.
    """
    # A copy, since Numba would compile once for read-only arrays and once for writable ones.
    own_ids, table = own_ids.copy(), scratch.get_table(population)
    return IndexedLists(
        *_reindex_lists(own_ids, *lists.buffer, lists.rows, max_length, prefix_length, table)
    )


@jit_kernel
def _reindex_lists(
    own_ids: PeerIds,
    data: Array,
    starts: Array,
    ends: Array,
    rows: Array,
    max_length: int,
    prefix_length: int,
    table: Array,
) -> tuple[PeerIds, Array, Array]:
    bounds = np.empty(len(rows) + 2, np.int64)
    bounds[0], bounds[1] = 0, len(own_ids)
    for i in range(len(rows)):
        length = ends[rows[i]] - starts[rows[i]]
        bounds[i + 2] = bounds[i + 1] + (min(length, prefix_length) if length <= max_length else 0)
    indices = np.empty(bounds[-1], np.uint32)
    seen_ids = np.empty(bounds[-1], np.int32)
    count = _assign_indices(own_ids, table, seen_ids, 0, indices)
    for i in range(len(rows)):
        start, offset = starts[rows[i]], bounds[i + 1]
        prefix = data[start : start + bounds[i + 2] - offset]
        count = _assign_indices(prefix, table, seen_ids, count, indices[offset:])
    ids = np.empty(count, np.int32)
    for index in range(count):
        ids[index] = seen_ids[index]
        table[seen_ids[index]] = 0
    return ids, indices, bounds


@jit_inline
def _assign_indices(ids: PeerIds, table: Array, seen_ids: Array, count: int, indices: Array) -> int:
    """Fill `indices` and return the new `count`. `table[id]` is the index plus 1, or 0 if unset."""
    for i in range(len(ids)):
        peer = np.uint32(ids[i])
        entry = table[peer]
        if entry == 0:
            seen_ids[count] = peer
            count += 1
            entry = table[peer] = count
        indices[i] = entry - 1
    return count
