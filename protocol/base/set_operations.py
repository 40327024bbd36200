"""Operations on peer sets, in time proportional to the sets and independent of the population.

The kernels write to output arrays: returning a new array costs more than their work.
"""

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.jit import jit_inline, jit_no_alloc
from whofriends.protocol.base.ragged import RaggedArray
from whofriends.protocol.base.scratch import scratch
from whofriends.protocol.base.types import Array

_SENTINEL = 1 << 31  # greater than every id


def merge_sets(first: PeerIds, second: PeerIds) -> PeerIds:
    """Return the union of two peer sets. If one is empty, return the other without copying."""
    if not len(first) or not len(second):
        return first if len(first) else second
    merged = np.empty(len(first) + len(second), ID_DTYPE)
    return merged[: _merge_sorted(np.concatenate((first, second)), len(first), merged)]


def exclude_ids(ids: PeerIds, excluded: PeerIds, population: int) -> PeerIds:
    """Return the distinct `ids` that are not in `excluded`, in order of first occurrence.

    `excluded` must have no duplicates.
    """
    combined = np.concatenate((excluded, ids))
    distinct_count = _deduplicate_ids(combined, scratch.get_table(population))
    return combined[len(excluded) : distinct_count].copy()


def is_member(values: Array, members: Array) -> Array:
    """Return a mask of the `values` that occur in the sorted array `members`."""
    return members.searchsorted(values, "right") > members.searchsorted(values)


def collect_distinct_ids(
    own_ids: PeerIds, lists: RaggedArray, population: int, max_length: int
) -> PeerIds:
    """Return the distinct ids of `own_ids` and then `lists`, in order of first occurrence.

    A list longer than `max_length` is ignored, which bounds the work a Byzantine peer can cause.
    """
    seen, out = scratch.get_table(population), scratch.id_buffer
    return out[: _collect_ids(own_ids, *lists.buffer, lists.rows, max_length, seen, out)].copy()


@jit_no_alloc
def _merge_sorted(sets: PeerIds, split_index: int, out: PeerIds) -> int:
    first, second = sets[:split_index], sets[split_index:]
    count = left = right = 0
    while left < len(first) or right < len(second):
        left_id = first[np.uint32(left)] if left < len(first) else _SENTINEL
        right_id = second[np.uint32(right)] if right < len(second) else _SENTINEL
        out[count] = min(left_id, right_id)
        count, left, right = count + 1, left + (left_id <= right_id), right + (right_id <= left_id)
    return count


@jit_no_alloc
def _deduplicate_ids(ids: PeerIds, seen: Array) -> int:
    count = _append_unseen(ids, seen, ids, 0)
    _clear_seen(seen, ids[:count])
    return count


@jit_no_alloc
def _collect_ids(
    own_ids: PeerIds,
    data: Array,
    starts: Array,
    ends: Array,
    rows: Array,
    max_length: int,
    seen: Array,
    out: PeerIds,
) -> int:
    count = _append_unseen(own_ids, seen, out, 0)
    for row in rows:
        if ends[row] - starts[row] <= max_length:
            count = _append_unseen(data[starts[row] : ends[row]], seen, out, count)
    _clear_seen(seen, out[:count])
    return count


@jit_inline
def _append_unseen(peers: PeerIds, seen: Array, out: PeerIds, count: int) -> int:
    for index in range(len(peers)):  # Branchless, since the branch would be unpredictable.
        peer = out[np.uint32(count)] = np.uint32(peers[index])
        count += seen[peer] == 0
        seen[peer] = 1
    return count


@jit_inline
def _clear_seen(seen: Array, peers: PeerIds) -> None:
    for index in range(len(peers)):
        seen[np.uint32(peers[index])] = 0
