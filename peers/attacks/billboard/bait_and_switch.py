"""The paper's bait-and-switch attack, and a variant that floods the billboard."""

from typing import Annotated

import numpy as np

from whofriends.peers.api.attack import Attack, AttackSettings, View
from whofriends.peers.attacks.billboard.imitation import ImitationAttack
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.settings import describe_key
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import OBJECT_DTYPE
from whofriends.protocol.billboard.blocks import BlockLevel


class BaitAndSwitchAttack(ImitationAttack):
    """Match a cluster where users are compared, and invert it where grades are adopted.

    `inverted_count` random objects are inverted, or all if it is None.
    """

    def __init__(self, view: View, inverted_count: int | None) -> None:
        super().__init__(view)
        object_count = view.truth.known.objects
        inverted_count = inverted_count or object_count
        if inverted_count > object_count:
            raise BadSetting(
                "byzantine.objects", f"cannot invert {inverted_count} of {object_count} objects"
            )
        is_inverted = create_rng(view.key, "targets").permutation(object_count) < inverted_count
        self._false_grades = self.centre ^ is_inverted

    def get_probe_results(self, last_draw: object) -> Array:
        # E on all objects compares no users: the probe results are posted to be adopted.
        match last_draw:
            case [BlockLevel(parts=parts), *_] if parts.set_size == len(self.centre):
                return self._false_grades
        return self.centre

    def forge_post(self, user: int, objects: Array, last_draw: object) -> tuple[Array, Array]:
        return objects, self._false_grades[objects]


class FloodAttack(BaitAndSwitchAttack):
    """Bait and switch in which each Byzantine user posts on every object."""

    def forge_post(self, user: int, objects: Array, last_draw: object) -> tuple[Array, Array]:
        return super().forge_post(user, np.arange(len(self.centre), dtype=OBJECT_DTYPE), last_draw)


class BaitAndSwitchSettings(AttackSettings, frozen=True, kw_only=True):
    """Byzantine users copy one cluster's centre on shared samples, and invert it elsewhere."""

    objects: Annotated[
        Annotated[int, describe_key("A number of objects.", ge=1)] | None,
        describe_key("The number of randomly chosen objects to invert. The default is all."),
    ] = None

    def create_attack(self, view: View) -> Attack:
        return BaitAndSwitchAttack(view, self.objects)


class FloodSettings(BaitAndSwitchSettings, frozen=True, kw_only=True):
    """Bait and switch, with posts on every object instead of the assigned ones."""

    def create_attack(self, view: View) -> Attack:
        return FloodAttack(view, self.objects)
