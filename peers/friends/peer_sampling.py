"""Pull-based peer sampling from a few bootstrap contacts, without a membership list."""

import math

import numpy as np

from whofriends.peers.api.peer import Peer
from whofriends.peers.friends.topics import VIEW
from whofriends.protocol.base.ids import ID_DTYPE, NO_PEERS, PeerIds
from whofriends.protocol.base.set_operations import collect_distinct_ids

# Views overlap, and some are not full.
_OVERSAMPLING = 1.3


def sample_subset(peer: Peer, ids: PeerIds, count: int) -> PeerIds:
    """Return `count` of `ids` at random and sorted, or `ids` itself if it has no more."""
    if len(ids) <= count:
        return ids
    subset = ids[peer.random.random(len(ids)).argsort()[:count]]
    subset.sort()
    return subset


class PeerSampler:
    """A partial view of the network, renewed from the views of some of its members."""

    __slots__ = ("_contacts", "_view", "_view_size")

    def __init__(self, peer: Peer, contact_count: int, view_size: int) -> None:
        self._view_size = view_size
        self._contacts = peer.sample(contact_count)
        self._replace_view(peer, NO_PEERS)

    async def sample_peers(self, peer: Peer, count: int) -> PeerIds:
        """Return up to `count` random other peers, sorted. Bootstrap again if no member replies."""
        request_count = math.ceil(_OVERSAMPLING * count / self._view_size)
        answers = await peer.ask(sample_subset(peer, self._view, request_count), VIEW, retries=0)
        if not len(answers):
            self._contacts = peer.sample(len(self._contacts))
        known_ids = np.concatenate((np.array([peer.id], ID_DTYPE), self._contacts))
        ids = collect_distinct_ids(known_ids, answers.lists, peer.population, self._view_size)
        self._replace_view(peer, ids[len(known_ids) :])
        # The contacts only make up a shortfall, or they would be in every sample.
        sample = ids[len(known_ids) :] if len(ids) - len(known_ids) >= count else ids[1:]
        return np.sort(sample_subset(peer, sample, count))

    def _replace_view(self, peer: Peer, candidates: PeerIds) -> None:
        # The bootstrap contacts stay, so that Byzantine peers cannot eclipse the whole view.
        entries = sample_subset(peer, candidates, self._view_size - len(self._contacts))
        self._view = np.concatenate((self._contacts, entries))
        self._view.sort()
        peer.publish(VIEW, self._view)
