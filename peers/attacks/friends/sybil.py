"""The sybil attacks: one operator has many identities, of which some pass each victim's polls."""

from functools import cached_property
from typing import Annotated, Any, NamedTuple, cast

import numpy as np

from whofriends.peers.api.attack import Attack, PerPeerReplies, Request, View
from whofriends.peers.api.host import WorldAccess
from whofriends.peers.attacks.friends.base import FalseLinkAttack, ForgedIds, SetAttackSettings
from whofriends.peers.attacks.friends.forgery import find_support, sample_lists
from whofriends.protocol.base.ids import NO_PEERS, PeerIds
from whofriends.protocol.base.rng import create_rng, derive_key
from whofriends.protocol.base.set_operations import is_member, merge_sets
from whofriends.protocol.base.settings import describe_key
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends.closed_forms import compute_link_probability


class _VictimIndex(NamedTuple):
    """Victims sorted by the start of their window, listed twice to cover the wrap-around."""

    victims: PeerIds
    window_starts: Array
    position_by_sybil: dict[int, int]


class SybilAttack(FalseLinkAttack):
    """The sybils planted on a victim are a window of one cyclic permutation of all sybils."""

    def __init__(self, view: View, settings: SybilSettings) -> None:
        super().__init__(view, settings)
        rng, sybils = create_rng(view.key, "sybil"), view.liars
        self._window_size = min(len(sybils), max(1, round(settings.planted * self.model.set_size)))
        self._cycle = np.tile(rng.permutation(sybils), 2)
        self._window_starts = rng.integers(len(sybils), size=view.population)

    def get_planted_sybils(self, victim: int) -> PeerIds:
        """Return the sorted sybils that pass the polls of `victim`."""
        start = self._window_starts[victim]
        return np.sort(self._cycle[start : start + self._window_size])

    def forge_friends(self, request: Request) -> ForgedIds:
        """Return the planted sybils, and half of the victim's friends to gain vote weight."""
        victim = request.asker
        return merge_sets(self.truth.initial(victim)[::2], self.get_planted_sybils(victim))

    def forge_ranking(self, request: Request) -> ForgedIds:
        sybils = self.get_planted_sybils(request.asker)
        ranking = self.get_true_ranking(request.asker)
        return np.concatenate((sybils, ranking[~is_member(ranking, sybils)]))[: len(ranking)]

    def get_claimed_friends(self, attacker: int) -> PeerIds:
        victims, window_starts, position_by_sybil = self._victim_index
        position = position_by_sybil[attacker]
        start, end = window_starts.searchsorted((position - self._window_size, position), "right")
        return np.sort(victims[start:end]) if end > start else NO_PEERS

    def wrap_victim_access(self, world_access: WorldAccess) -> WorldAccess:
        return cast(WorldAccess, _SybilVictimAccess(world_access, self))

    @cached_property
    def _victim_index(self) -> _VictimIndex:
        victims = self.view.victims[~self.is_attacker[self.view.victims]]
        victims = victims[self._window_starts[victims].argsort(kind="stable")]
        starts, sybil_count = self._window_starts[victims], len(self.view.liars)
        return _VictimIndex(
            np.tile(victims, 2),
            np.concatenate((starts - sybil_count, starts)),
            {sybil: position for position, sybil in enumerate(self._cycle[:sybil_count].tolist())},
        )


class IndependentSybilAttack(SybilAttack):
    """Each sybil samples its own list, so that no two lists are copies."""

    def __init__(self, view: View, settings: IndependentSybilSettings) -> None:
        super().__init__(view, settings)
        self.require_distances("independent-sybil")
        self._settings = settings

    def forge_friends(self, request: Request) -> ForgedIds:
        """Return samples of the planted sybils, each with a draw of eq. 1 around the victim."""
        victim, settings = request.asker, self._settings
        sybils = self.get_planted_sybils(victim)
        ids = merge_sets(find_support(self, victim), sybils)
        probabilities = settings.socialness * compute_link_probability(
            self.truth.distances(victim, ids), self.truth.known.spread
        )
        probabilities[ids.searchsorted(sybils)] = settings.cohesion
        key = derive_key(self.view.key, victim, request.topic)
        return PerPeerReplies(sample_lists(ids, probabilities, key, request.attackers))


class _SybilVictimAccess:
    """A proxy for a victim's `WorldAccess` that adds the planted sybils to its poll results."""

    def __init__(self, world_access: WorldAccess, attack: SybilAttack) -> None:
        self._world_access, self._attack = world_access, attack

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world_access, name)

    def given(self, peer: int, draw: int) -> PeerIds:
        self._attack.has_acted = True
        return merge_sets(
            self._world_access.given(peer, draw), self._attack.get_planted_sybils(peer)
        )

    def filter_similar(self, peer: int, draw: int, polled: PeerIds) -> PeerIds:
        self._attack.has_acted = True
        friends = self._world_access.filter_similar(peer, draw, polled)
        sybils = self._attack.get_planted_sybils(peer)
        return merge_sets(friends, sybils[is_member(sybils, polled)])


class SybilSettings(SetAttackSettings, frozen=True, kw_only=True):
    """Some identities pass each victim's polls, and then vote for each other."""

    planted: Annotated[
        float,
        describe_key(
            "The number of sybils that pass a victim's polls, as a fraction of the set size.",
            gt=0,
            le=100,
        ),
    ] = 0.5

    def create_attack(self, view: View) -> Attack:
        return SybilAttack(view, self)


class IndependentSybilSettings(SybilSettings, frozen=True, kw_only=True):
    """Like `sybil`, but each identity reports an independent set drawn around the victim."""

    cohesion: Annotated[
        float, describe_key("The probability that a set contains a planted sybil.", ge=0, le=1)
    ] = 0.8
    socialness: Annotated[
        float, describe_key("The C with which a set contains other peers.", ge=0, le=1)
    ] = 0.45

    def create_attack(self, view: View) -> Attack:
        return IndependentSybilAttack(view, self)
