"""Neighbourhood refinement on ratings (Wong and Marbach, Section V)."""

from functools import lru_cache

import numpy as np

from whofriends.peers.api.peer import Peer
from whofriends.peers.friends.topics import FRIENDS, SIZE
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.ragged import ArraySchema
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends.overlap import overlaps

# How many peers are asked for their set size. In a smaller network λ_average is exact.
SIZE_SAMPLE_COUNT = 1000


def publish_friends(peer: Peer, friends: PeerIds) -> None:
    """Publish S_u and its size λ_u, which other peers request in `refine_friends`."""
    peer.publish(FRIENDS, friends)
    peer.publish(SIZE, np.array([len(friends)], ID_DTYPE))


async def refine_friends(
    peer: Peer, friends: PeerIds, threshold: float, max_set_size: int
) -> PeerIds:
    """Return each v in S_u with |S_u ∩ S_v| > k_uv = k λ_u λ_v / λ_average², for k = `threshold`.

    `max_set_size` is the largest set that an honest peer can have.
    """
    if not len(friends):
        return friends
    answers = await peer.ask(friends, FRIENDS)
    friend_sets = answers.lists
    overlap_counts = await peer.compute(overlaps, friends, friend_sets, peer.population)
    mean_size = await _estimate_mean_set_size(peer, len(friends), max_set_size)
    # Overlaps are integers, so floating-point error must not put k_uv just below one.
    thresholds = (threshold * len(friends) * friend_sets.lengths / mean_size**2).round(9)
    return answers.senders[overlap_counts > thresholds]


async def _estimate_mean_set_size(peer: Peer, own_size: int, max_set_size: int) -> float:
    """Return λ_average from a uniform sample; friends and polled peers are biased samples."""
    answers = await peer.ask(peer.sample(SIZE_SAMPLE_COUNT), SIZE)
    replies = answers.get_arrays(_get_size_schema(max_set_size))
    valid_rows = replies.rows[replies.lengths > 0]
    sizes = replies.buffer.data[replies.buffer.starts[valid_rows]]
    return (own_size + int(sizes.sum())) / (1 + len(sizes))


@lru_cache(maxsize=16)
def _get_size_schema(max_set_size: int) -> ArraySchema:
    """Return the schema of arrays that hold one integer from 0 to `max_set_size`."""

    def is_valid(data: Array, starts: Array, ends: Array) -> Array:
        valid = ends - starts == 1
        sizes = data[starts[valid]]
        valid[valid.nonzero()] = (sizes >= 0) & (sizes <= max_set_size)
        return valid

    return ArraySchema(ID_DTYPE, is_valid)
