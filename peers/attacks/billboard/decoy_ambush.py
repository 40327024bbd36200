"""A stronger ambush on `vote`: large disputes on decoy objects divert checks from the targets."""

from typing import Annotated

import numpy as np

from whofriends.peers.api.attack import Attack, AttackSettings, View
from whofriends.peers.attacks.billboard.ambush import AmbushAttack
from whofriends.protocol.base.settings import describe_key
from whofriends.protocol.base.types import Array


class DecoyAmbushAttack(AmbushAttack):
    """All Byzantine users invert the objects with fewer than `group_size` − 1 honest voters.

    `vote` checks the largest minorities first, and on those objects the minority is the few honest
    voters. Disjoint groups of `group_size` users create larger minorities on other objects.
    """

    def __init__(self, view: View, group_size: int) -> None:
        super().__init__(view, max_false_grades=1)
        self._group_size = group_size

    def forge_post(self, user: int, objects: Array, last_draw: object) -> tuple[Array, Array]:
        """Return a complete post: true grades elsewhere keep the decoys' groups a minority."""
        targets, _ = super().forge_post(user, objects, last_draw)
        return objects, self.centre[objects] ^ np.isin(objects, targets)

    def choose_targets(
        self, honest_votes: Array, users_by_object: list[list[int]]
    ) -> dict[int, list[int]]:
        group_sizes = np.where(honest_votes >= self._group_size, self._group_size, 0)
        targets = self.assign_groups(group_sizes, -honest_votes, users_by_object)
        for object_id in np.flatnonzero(honest_votes < self._group_size - 1).tolist():
            for user in users_by_object[object_id]:
                targets[user].append(object_id)
        return targets


class DecoyAmbushSettings(AttackSettings, frozen=True, kw_only=True):
    """Byzantine users invert thinly covered objects, and divert the checks of `vote` to decoys."""

    group_size: Annotated[
        int, describe_key("The number of Byzantine users who dispute one decoy.", ge=2, le=2**30)
    ] = 11

    def create_attack(self, view: View) -> Attack:
        return DecoyAmbushAttack(view, self.group_size)
