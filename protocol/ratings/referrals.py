"""Selection of the next peers to poll in gossip, from other peers' shortlists."""

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.jit import jit_kernel
from whofriends.protocol.base.ragged import RaggedArray
from whofriends.protocol.base.reindexing import reindex_lists
from whofriends.protocol.base.types import Array

_ID_BITS = 32


def select_referrals(
    shortlists: RaggedArray, prefix_length: int, excluded: PeerIds, count: int, population: int
) -> PeerIds:
    """Return the `count` peers with the highest Borda count in `shortlists`, best first.

    The `excluded` peers, which must be distinct, are omitted. Only the first `prefix_length`
    entries of each list count, so a longer list has no more influence. They get `prefix_length`
    points down to 1.
    """
    lists = reindex_lists(excluded, shortlists, population, prefix_length=prefix_length)
    keys = _compute_borda_keys(*lists, prefix_length)
    keys.sort()
    return (keys[:count] & (2**_ID_BITS - 1)).astype(ID_DTYPE)


@jit_kernel
def _compute_borda_keys(ids: PeerIds, indices: Array, bounds: Array, prefix_length: int) -> Array:
    """Return (-points, id) packed in one integer, which sorts fast, for peers not in list 0."""
    keys = np.empty(len(ids), np.int64)
    for index in range(len(ids)):
        keys[index] = ids[index]
    for i in range(1, len(bounds) - 1):
        members = indices[bounds[i] : bounds[i + 1]]
        for rank in range(len(members)):
            keys[members[rank]] -= (prefix_length - rank) << _ID_BITS
    return keys[bounds[1] :]
