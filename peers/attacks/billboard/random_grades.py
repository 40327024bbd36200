"""Byzantine users who post random grades."""

from typing import Any

import numpy as np

from whofriends.peers.api.attack import Attack, AttackSettings, View
from whofriends.peers.api.host import WorldAccess
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import GRADE_DTYPE

_STREAM_NAME = "babble"  # data: changing it changes the results of every seed


class RandomGradesAttack(Attack):
    """Run the honest program with probes that return uniformly random grades."""

    def wrap_byzantine_access(self, world_access: WorldAccess) -> Any:
        self.has_acted = True
        return _RandomProbeAccess(self.view, world_access)


class _RandomProbeAccess:
    """A `WorldAccess` proxy that overrides `probe`."""

    def __init__(self, view: View, world_access: WorldAccess) -> None:
        self._view = view
        self._world_access = world_access
        self._rngs: dict[int, np.random.Generator] = {}

    def probe(self, peer: int, objects: Array) -> Array:
        if peer not in self._rngs:
            self._rngs[peer] = create_rng(self._view.key, _STREAM_NAME, peer)
        self._view.truth.fault_counts["lies"] += len(objects)
        return self._rngs[peer].integers(2, size=len(objects), dtype=GRADE_DTYPE)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world_access, name)


class RandomGradesSettings(AttackSettings, frozen=True, kw_only=True):
    """Byzantine users post random grades."""

    def create_attack(self, view: View) -> Attack:
        if self.victims is not None:
            raise BadSetting(
                "byzantine.victims", "has no effect: every user reads this attack's posts"
            )
        return RandomGradesAttack(view)
