"""Attacks that need no knowledge of the victim: `random`, `empty` and `everyone`."""

import numpy as np

from whofriends.peers.api.attack import Attack, PerPeerReplies, Request, View
from whofriends.peers.attacks.friends.base import (
    FORGED_VIEW_SIZE,
    FalseLinkAttack,
    ForgedIds,
    SetAttackSettings,
    freeze_ids,
)
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.ids import NO_PEERS, PeerIds
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.types import Array

_MAX_TOTAL_ID_COUNT = 500_000_000


class RandomSetAttack(FalseLinkAttack):
    """Each attacker draws one random set and one random ranking, and always reports those."""

    def __init__(self, view: View, settings: SetAttackSettings) -> None:
        super().__init__(view, settings)
        self._sets: dict[int, PeerIds] = {}
        self._rankings: dict[int, PeerIds] = {}

    def get_claimed_friends(self, attacker: int) -> PeerIds:
        if attacker not in self._sets:
            ids = self._sample_peers(attacker, len(self.truth.initial(attacker)))
            self._sets[attacker] = freeze_ids(np.sort(ids))
        return self._sets[attacker]

    def forge_friends(self, request: Request) -> ForgedIds:
        return PerPeerReplies(map(self.get_claimed_friends, request.attackers.tolist()))

    def forge_ranking(self, request: Request) -> ForgedIds:
        return PerPeerReplies(map(self._get_ranking, request.attackers.tolist()))

    def forge_view(self, request: Request) -> ForgedIds:
        rankings = map(self._get_ranking, request.attackers.tolist())
        return PerPeerReplies(np.sort(ranking[:FORGED_VIEW_SIZE]) for ranking in rankings)

    def _get_ranking(self, attacker: int) -> PeerIds:
        if attacker not in self._rankings:
            ids = self._sample_peers(attacker, self.model.get_ranking_length())
            self._rankings[attacker] = freeze_ids(ids)
        return self._rankings[attacker]

    def _sample_peers(self, attacker: int, count: int) -> Array:
        other_count = self.view.population - 1
        rng = create_rng(self.view.key, attacker, count)
        ids = rng.choice(other_count, min(count, other_count), replace=False)
        return ids + (ids >= attacker)


class ConstantSetAttack(FalseLinkAttack):
    """Every attacker reports `ids` on every topic, and claims them as its friends."""

    def __init__(self, view: View, settings: SetAttackSettings, ids: PeerIds) -> None:
        super().__init__(view, settings)
        self._ids = ids

    def get_claimed_friends(self, attacker: int) -> PeerIds:
        return self._ids

    def forge_friends(self, request: Request) -> ForgedIds:
        return self._ids

    forge_ranking = forge_view = forge_friends


def list_all_peers(view: View) -> PeerIds:
    """Return all ids. Raise `BadSetting` if sending them to every victim would exhaust memory."""
    if len(view.victims) * view.population > _MAX_TOTAL_ID_COUNT:
        max_victim_count = max(1, _MAX_TOTAL_ID_COUNT // view.population)
        cause = (
            f"naming all {view.population:,} peers needs `victims` to select at most "
            f"{max_victim_count:,} peers, got {len(view.victims):,}"
        )
        raise BadSetting("byzantine", cause)
    return freeze_ids(np.arange(view.population))


class RandomSetSettings(SetAttackSettings, frozen=True, kw_only=True):
    """Report a random set of the true set's size, and notify its members."""

    def create_attack(self, view: View) -> Attack:
        return RandomSetAttack(view, self)


class EmptySettings(SetAttackSettings, frozen=True, kw_only=True):
    """Report the empty set, and notify no peer."""

    def create_attack(self, view: View) -> Attack:
        return ConstantSetAttack(view, self, NO_PEERS)


class EveryoneSettings(SetAttackSettings, frozen=True, kw_only=True):
    """Report the set of all peers, and notify all of them."""

    def create_attack(self, view: View) -> Attack:
        return ConstantSetAttack(view, self, list_all_peers(view))
