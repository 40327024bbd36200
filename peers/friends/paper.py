"""Wong and Marbach's neighbourhood refinement, by a threshold on the overlap of initial sets."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from whofriends.peers.api.answers import Answers
from whofriends.peers.api.peer import Peer
from whofriends.peers.friends.topics import FRIENDS, NAMED, NAMED_BY, SIZE
from whofriends.protocol.base.ids import NO_PEERS, PeerIds
from whofriends.protocol.base.ragged import RaggedArray
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends.inputs import SetInputs
from whofriends.protocol.friends.overlap import find_frequent_peers, overlaps


@dataclass(frozen=True)
class OverlapRule:
    """Theorem 1: u keeps v if |S_u ∩ S_v| ≥ C_u C_v k.

    Each `refine_*` method takes S_u as `friends` and returns N_u. They differ in the candidates v,
    and in the messages that determine the overlap.
    """

    threshold: float  # k
    full_size: float  # the size of a set at C = 1; on a ring, the paper uses λ
    socialness: Array | None  # every peer's C, or None to estimate C_v as |S_v| / full_size

    @classmethod
    def from_inputs(
        cls, inputs: SetInputs, threshold: float | None, is_estimated: bool, polled_fraction: float
    ) -> Self:
        """Return the rule for `threshold`, by default eq. 5. `polled_fraction` scales every C."""
        full_size = inputs.spread if inputs.is_ring else inputs.set_size
        return cls(
            threshold=inputs.threshold * polled_fraction**2 if threshold is None else threshold,
            full_size=full_size * polled_fraction,
            socialness=None if is_estimated else inputs.socialness,
        )

    async def refine_among_everyone(self, peer: Peer, friends: PeerIds) -> PeerIds:
        """Section III: every peer is a candidate."""
        peer.publish(FRIENDS, friends)
        return await self._filter_by_overlap(peer, friends, await peer.ask(peer.everyone, FRIENDS))

    async def refine_among_friends(self, peer: Peer, friends: PeerIds) -> PeerIds:
        """Section V: the candidates are the members of S_u."""
        peer.publish(FRIENDS, friends)
        return await self._filter_by_overlap(peer, friends, await peer.ask(friends, FRIENDS))

    async def refine_within_two_hops(self, peer: Peer, friends: PeerIds) -> PeerIds:
        """The candidates are the members of S_u and the members of their sets."""
        peer.publish(FRIENDS, friends)
        first_hop = await peer.ask(friends, FRIENDS)
        reached = await peer.compute(
            find_frequent_peers, first_hop.lists, peer.id, 1, peer.population
        )
        second_hop = await peer.ask(np.setdiff1d(reached, friends, assume_unique=True), FRIENDS)
        return await self._filter_by_overlap(peer, friends, first_hop.merged(second_hop))

    async def refine_by_witnesses(self, peer: Peer, friends: PeerIds) -> PeerIds:
        """Return the result of `refine_among_everyone` from O(λ) messages.

        |S_u ∩ S_v| is the number of witnesses w in S_u that have v as an in-neighbour.
        """
        peer.tell(friends, NAMED)
        if self.socialness is None:
            peer.publish(SIZE, len(friends))
        await peer.phase("name")
        peer.publish(NAMED_BY, peer.inbox(NAMED).distinct_senders())
        witness_lists = (await peer.ask(friends, NAMED_BY)).lists
        own_threshold = self._get_own_threshold(peer, friends)
        if self.socialness is None:
            return await self._filter_by_set_size(peer, witness_lists, own_threshold)
        return await peer.compute(
            find_frequent_peers,
            witness_lists,
            peer.id,
            own_threshold,
            peer.population,
            self.socialness,
        )

    def _get_own_threshold(self, peer: Peer, friends: PeerIds) -> float:
        """Return C_u k."""
        socialness = len(friends) / self.full_size if self.socialness is None else peer.own
        return socialness * self.threshold

    async def _filter_by_overlap(self, peer: Peer, friends: PeerIds, answers: Answers) -> PeerIds:
        friend_sets = answers.lists
        overlap_counts = await peer.compute(overlaps, friends, friend_sets, peer.population)
        if self.socialness is None:
            socialness = friend_sets.lengths / self.full_size
        else:
            socialness = self.socialness[answers.senders]
        # The minimum of 1 keeps an empty set from passing as 0 ≥ 0.
        thresholds = np.maximum(1, self._get_own_threshold(peer, friends) * socialness)
        return answers.senders[overlap_counts >= thresholds]

    async def _filter_by_set_size(
        self, peer: Peer, witness_lists: RaggedArray, own_threshold: float
    ) -> PeerIds:
        # A peer with a small enough set passes with an overlap of 1, so none can be skipped.
        candidates = await peer.compute(
            find_frequent_peers, witness_lists, peer.id, 1, peer.population
        )
        answers = await peer.ask(candidates, SIZE)
        senders = answers.senders
        sizes = np.array([size if type(size) is int else np.inf for size in answers.values], float)
        entries = np.sort(np.concatenate([NO_PEERS, *witness_lists]))
        overlap_counts = entries.searchsorted(senders, "right") - entries.searchsorted(senders)
        # S_v contains the overlap, whatever size v reports.
        socialness = np.maximum(sizes, overlap_counts) / self.full_size
        return senders[overlap_counts >= own_threshold * socialness]
