"""The overlap and cosine similarity of many sets of peers with one reference set."""

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.jit import jit_kernel
from whofriends.protocol.base.ragged import RaggedArray, RaggedBuffer
from whofriends.protocol.base.reindexing import reindex_lists
from whofriends.protocol.base.top_k import select_top_k
from whofriends.protocol.base.types import Array


def select_by_cosine(reference: PeerIds, sets: list[bytes], count: int, population: int) -> Array:
    """Return the indices of the `count` sets with the highest cosine to `reference`, best first.

    Each of `sets` is the bytes of an id array, since bytes concatenate much faster than arrays.
    """
    sizes = np.fromiter(map(len, sets), np.int64, len(sets)) // ID_DTYPE.itemsize
    ends = sizes.cumsum()
    buffer = RaggedBuffer(np.frombuffer(b"".join(sets), ID_DTYPE), ends - sizes, ends)
    lists = RaggedArray(buffer, np.arange(len(sets), dtype=ID_DTYPE))
    ids, indices, bounds = reindex_lists(reference, lists, population)
    overlaps = count_own_overlaps(indices, bounds, len(ids))[1:]
    return select_top_k(overlaps * overlaps / np.maximum(1, sizes), count)


@jit_kernel
def count_own_overlaps(indices: Array, bounds: Array, peer_count: int) -> Array:
    """Return each list's overlap with list 0 of an `IndexedLists`, counting repeated entries."""
    multiplicity = np.zeros(peer_count, np.uint8)
    for index in indices[: bounds[1]]:
        multiplicity[index] += 1
    overlaps = np.zeros(len(bounds) - 1)
    for i in range(1, len(overlaps)):
        members, overlap = indices[bounds[i] : bounds[i + 1]], 0
        for j in range(len(members)):
            overlap += multiplicity[members[j]]
        overlaps[i] = overlap
    return overlaps
