"""Shilling attacks: reply to polls with profiles that raise or lower the target items."""

from typing import Annotated, ClassVar, Literal

import numpy as np

from whofriends.peers.api.attack import (
    TRUTH,
    Attack,
    AttackSettings,
    PerPeerReplies,
    Reply,
    Request,
    View,
)
from whofriends.peers.api.peer import POLL
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.settings import describe_key
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.profiles import encode_profile

Goal = Literal["push", "nuke"]
Filler = Literal["average", "random", "popular", "own"]
type ItemSelection = int | tuple[str | int, ...]


class ShillingAttack(Attack):
    """The target items, and the rating at the end of the scale that shills assign to them."""

    def __init__(self, view: View, items: ItemSelection, goal: Goal) -> None:
        super().__init__(view)
        catalogue = view.truth.known
        if goal == "nuke" and catalogue.likes_only:
            cause = "nuke needs a low rating, but the data has only likes"
            raise BadSetting("byzantine.kind", cause)
        self._targets = view.truth.select_target_items("byzantine.items", items)
        self._target_rating = catalogue.high if goal == "push" else catalogue.low

    def create_profile(self, items: Array, values: Array) -> Array:
        """Return a read-only profile of the targets, and of other `items` with their `values`."""
        items = np.concatenate((self._targets, items))
        values = np.concatenate((np.full(len(self._targets), self._target_rating), values))
        items, first_indices = np.unique(items, return_index=True)
        profile = encode_profile(items, values[first_indices])
        profile.flags.writeable = False
        return profile


class FillerAttack(ShillingAttack):
    """Each shill sends all victims one profile: the targets and filler items."""

    def __init__(self, view: View, items: ItemSelection, goal: Goal, filler: Filler) -> None:
        super().__init__(view, items, goal)
        train = view.truth.train
        rating_counts = np.bincount(train.items)
        self._rated_items = np.flatnonzero(rating_counts)
        self._item_means = np.bincount(train.items, train.values) / np.maximum(rating_counts, 1)
        self._global_mean, self._global_std = train.values.mean(), train.values.std()
        self._residual_std = (train.values - self._item_means[train.items]).std()
        self._rating_levels = np.unique(train.values)
        self._profiles = {
            shill: self.create_profile(*self._sample_filler(shill, filler))
            for shill in view.liars.tolist()
        }

    def forge_reply(self, request: Request) -> Reply | PerPeerReplies:
        if request.topic != POLL:
            return TRUTH
        return PerPeerReplies(map(self._profiles.__getitem__, request.attackers.tolist()))

    def _sample_filler(self, shill: int, filler: Filler) -> tuple[Array, Array]:
        """Return (items, values): the shill's true ratings, or as many as the mean user has."""
        if filler == "own":
            ratings = self.view.truth.get_ratings(shill)
            return ratings.items, ratings.values
        train, rng = self.view.truth.train, create_rng(self.view.key, shill)
        size = -(-len(train.items) // self.view.population)
        if filler == "popular":
            rows = rng.choice(len(train.items), size, replace=False)
            return train.items[rows], train.values[rows]
        items = rng.choice(self._rated_items, size, replace=False)
        if filler == "average":
            values = rng.normal(self._item_means[items], self._residual_std)
        else:
            values = rng.normal(self._global_mean, self._global_std, size)
        levels = self._rating_levels
        return items, levels[((levels[1:] + levels[:-1]) / 2).searchsorted(values)]


class ProfileCopyAttack(ShillingAttack):
    """Shills send each victim its own ratings, which maximizes their similarity to it."""

    def forge_reply(self, request: Request) -> Reply | Array:
        if request.topic != POLL:
            return TRUTH
        ratings = self.view.truth.get_ratings(request.asker)
        return self.create_profile(ratings.items, ratings.values)


class _ShillingSettings(AttackSettings, frozen=True, kw_only=True):
    items: Annotated[
        Annotated[int, describe_key("A number of items.", ge=1)]
        | Annotated[tuple[str | int, ...], describe_key("Item ids.", min_length=1)],
        describe_key("The target items: their ids, or a number to select as world.watch does."),
    ] = 10


class PushSettings(_ShillingSettings, frozen=True, kw_only=True):
    """Shills assign the highest rating to the target items."""

    goal: ClassVar[Goal] = "push"

    filler: Annotated[
        Filler,
        describe_key(
            "The rest of a profile: random items rated near their mean or at random, "
            "real ratings of popular items, or the shill's true ratings."
        ),
    ] = "average"

    def create_attack(self, view: View) -> Attack:
        return FillerAttack(view, self.items, self.goal, self.filler)


class NukeSettings(PushSettings, frozen=True, kw_only=True):
    """Shills assign the lowest rating to the target items."""

    goal: ClassVar[Goal] = "nuke"


class CopySettings(_ShillingSettings, frozen=True, kw_only=True):
    """Shills copy each victim's ratings, and add the target items."""

    goal: Annotated[Goal, describe_key("Whether to raise the targets or to lower them.")] = "push"

    def create_attack(self, view: View) -> Attack:
        return ProfileCopyAttack(view, self.items, self.goal)
