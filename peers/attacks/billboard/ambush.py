"""An attack on `vote`, whose defence relies on one probe exposing many false grades."""

from functools import lru_cache
from typing import Annotated

import numpy as np

from whofriends.peers.api.attack import Attack, AttackSettings, View
from whofriends.peers.attacks.billboard.imitation import ImitationAttack
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.settings import describe_key
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.assignment import ProbeAssignment
from whofriends.protocol.billboard.bits import OBJECT_DTYPE


class AmbushAttack(ImitationAttack):
    """Each Byzantine user posts at most `max_false_grades` false grades per step.

    The public assignment shows which objects have the fewest honest voters. The attack wins those
    first, each with the minimum number of users, so a check exposes as few of them as possible.
    """

    def __init__(self, view: View, max_false_grades: int) -> None:
        super().__init__(view)
        self._max_false_grades = max_false_grades
        self._get_targets = lru_cache(maxsize=8)(self._plan_targets)
        self._object_ranks = create_rng(view.key, "targets").permutation(view.truth.known.objects)

    def forge_post(self, user: int, objects: Array, last_draw: object) -> tuple[Array, Array]:
        """Return false grades only: a true one could outvote another Byzantine user."""
        if isinstance(last_draw, ProbeAssignment):
            targets = np.array(self._get_targets(last_draw)[user], OBJECT_DTYPE)
        else:  # Without an assignment, only a common ranking concentrates the false grades.
            targets = objects[self._object_ranks[objects].argsort()[: self._max_false_grades]]
        return targets, self.centre[targets] ^ 1

    def choose_targets(
        self, honest_votes: Array, users_by_object: list[list[int]]
    ) -> dict[int, list[int]]:
        """Return the objects that each Byzantine user inverts.

        Both arguments are indexed by object: the number of the target cluster's users, and the
        Byzantine users, to whom it is assigned.
        """
        required_votes = honest_votes + (self.centre == 0)  # A tie is 0.
        return self.assign_groups(required_votes, required_votes, users_by_object)

    def assign_groups(
        self, group_sizes: Array, priorities: Array, users_by_object: list[list[int]]
    ) -> dict[int, list[int]]:
        """Return each Byzantine user's objects, so that `group_sizes[j]` users or none have j.

        Objects are served in ascending order of `priorities`, while users are available.
        """
        targets: dict[int, list[int]] = {user: [] for user in self.view.liars.tolist()}
        for object_id in np.lexsort((self._object_ranks, priorities)).tolist():
            available_users = [
                user
                for user in users_by_object[object_id]
                if len(targets[user]) < self._max_false_grades
            ]
            if len(available_users) >= group_sizes[object_id]:
                available_users.sort(key=lambda user: len(targets[user]))
                for user in available_users[: group_sizes[object_id]]:
                    targets[user].append(object_id)
        return targets

    def _plan_targets(self, assignment: ProbeAssignment) -> dict[int, list[int]]:
        object_count = len(self.centre)
        honest_objects = [assignment.get_objects(user) for user in self.target_cluster.tolist()]
        honest_votes = np.bincount(np.concatenate(honest_objects), minlength=object_count)
        users_by_object: list[list[int]] = [[] for _ in range(object_count)]
        for user in self.view.liars.tolist():
            for object_id in assignment.get_objects(user).tolist():
                users_by_object[object_id].append(user)
        return self.choose_targets(honest_votes, users_by_object)


class AmbushSettings(AttackSettings, frozen=True, kw_only=True):
    """Byzantine users post few false grades each, to exhaust the check budget of `vote`."""

    lies: Annotated[
        int, describe_key("The maximum number of false grades in one user's post.", ge=1)
    ] = 1

    def create_attack(self, view: View) -> Attack:
        return AmbushAttack(view, self.lies)
