"""Attacks that report the victim's own set: `mirror` and `collude`."""

from functools import lru_cache
from typing import Annotated

import numpy as np

from whofriends.peers.api.attack import Attack, Request, View
from whofriends.peers.attacks.friends.base import (
    FalseLinkAttack,
    ForgedIds,
    SetAttack,
    SetAttackSettings,
    freeze_ids,
    select_by_role,
)
from whofriends.peers.attacks.friends.oblivious import list_all_peers
from whofriends.peers.friends.topics import FRIENDS
from whofriends.protocol.base.ids import PeerIds
from whofriends.protocol.base.settings import describe_key


class MirrorAttack(SetAttack):
    """Report the requester's initial set."""

    def forge_friends(self, request: Request) -> ForgedIds:
        return self.truth.initial(request.asker)


class FalseLinkMirrorAttack(MirrorAttack, FalseLinkAttack):
    """Also notify every victim, so that witnesses confirm the mirrored sets."""

    def __init__(self, view: View, settings: SetAttackSettings) -> None:
        super().__init__(view, settings)
        self._all_peers = list_all_peers(view)

    def get_claimed_friends(self, attacker: int) -> PeerIds:
        return self._all_peers


class CollusionAttack(SetAttack):
    """As a candidate, mirror the victim. As a voter or witness, report far attackers."""

    def __init__(self, view: View, settings: SetAttackSettings) -> None:
        super().__init__(view, settings)
        self.require_distances("collude")
        self._get_far_attackers = lru_cache(maxsize=4096)(self._find_far_attackers)

    def forge_friends(self, request: Request) -> ForgedIds:
        attackers = np.sort(self._get_far_attackers(request.asker)[: round(self.model.set_size)])
        if request.topic != FRIENDS:
            return attackers
        friends = self.truth.initial(request.asker)
        return select_by_role(request.attackers, friends, attackers, friends)

    def forge_ranking(self, request: Request) -> ForgedIds:
        victim = request.asker
        return select_by_role(
            request.attackers,
            self.truth.initial(victim),
            voter_reply=self._get_far_attackers(victim),
            candidate_reply=self.get_true_ranking(victim),
        )

    def _find_far_attackers(self, victim: int) -> PeerIds:
        """Return enough attackers beyond Δ of `victim` to fill a ranking, nearest first."""
        attackers, count = self.view.liars, self.model.get_ranking_length()
        search_size = round(
            self.model.near_count + 1.5 * count * self.view.population / len(attackers)
        )
        if search_size < len(attackers):
            nearest = self.truth.nearest(victim, search_size)
            attackers = nearest[self.is_attacker[nearest]]
        distances = self.truth.distances(victim, attackers)
        order = distances.argsort(kind="stable")
        return freeze_ids(attackers[order[distances[order] > self.truth.known.resolution][:count]])


class MirrorSettings(SetAttackSettings, frozen=True, kw_only=True):
    """Reply to each victim with the victim's own set."""

    naming: Annotated[
        bool, describe_key("Whether the attackers also send `named` and `met` to every victim.")
    ] = False

    def create_attack(self, view: View) -> Attack:
        return FalseLinkMirrorAttack(view, self) if self.naming else MirrorAttack(view, self)


class ColludeSettings(SetAttackSettings, frozen=True, kw_only=True):
    """As candidates, mirror the victim. As witnesses, report the nearest attackers beyond Δ."""

    def create_attack(self, view: View) -> Attack:
        return CollusionAttack(view, self)
