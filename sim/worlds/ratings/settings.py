"""The `[world]` tables for ratings from a file and for synthetic ratings."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

import msgspec
import numpy as np

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.set_operations import is_member
from whofriends.protocol.base.settings import DataSource, describe_key
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.profiles import RATING_DTYPE, Catalogue
from whofriends.sim.readers.options import RatingsOptions
from whofriends.sim.worlds.base import World, WorldSettings
from whofriends.sim.worlds.noise import NoiseSettings
from whofriends.sim.worlds.ratings import splits, synthetic
from whofriends.sim.worlds.ratings.dataset import Dataset
from whofriends.sim.worlds.ratings.splits import RatingRows
from whofriends.sim.worlds.ratings.world import EvaluationConfig, LikesWorld, RatingsWorld
lazy from whofriends.sim.readers.formats.ratings import read_ratings, read_ratings_with_shared_ids

DEFAULT_HOLDOUT = 0.2
DEFAULT_NEGATIVES_FOR_LIKES = 100
# Ratings are float32, and kernels sum their squares.
MAX_ABS_RATING = 1e12
MAX_PREDICTIONS = 200_000_000
BYTES_PER_RATING = 100


class _RatingsWorldSettings(WorldSettings, frozen=True, kw_only=True):
    family: ClassVar[str] = "ratings"
    noise_keys: ClassVar[tuple[str, ...]] = ("ratings",)

    holdout: Annotated[
        Annotated[float, describe_key("A fraction of the ratings.", gt=0, lt=1)] | None,
        describe_key(f"The fraction of the ratings to test on. By default {DEFAULT_HOLDOUT}."),
    ] = None
    folds: Annotated[
        Annotated[int, describe_key("A number of folds.", ge=2, le=1_000_000)] | None,
        describe_key("Divide the ratings into this many folds, instead of a holdout."),
    ] = None
    fold: Annotated[
        int | None, describe_key("The fold to test on, from 1. By default the first.")
    ] = None
    top: Annotated[
        int, describe_key("The k of precision, recall and nDCG at k.", ge=1, le=10**9)
    ] = 10
    relevant: Annotated[
        float | None,
        describe_key("The lowest rating of a relevant item. By default 75% of the scale."),
    ] = None
    negatives: Annotated[
        Annotated[int, describe_key("A number of items.", ge=0, le=10**9)] | None,
        describe_key(
            "Unrated items that a user ranks with its test items. By default 0; 100 for likes."
        ),
    ] = None
    watch: Annotated[
        Annotated[int, describe_key("A number of items.", ge=0)] | tuple[str | int, ...],
        describe_key("Items that every user predicts: their ids, or how many to select."),
    ] = 0

    def validate_keys(self) -> None:
        if self.folds is not None and self.holdout is not None:
            raise BadSetting("world.holdout", "set holdout or folds, not both")
        if self.fold is not None and self.folds is None:
            raise BadSetting("world.fold", "has no effect without world.folds")
        if self.fold is not None and not 1 <= self.fold <= (self.folds or 0):
            raise BadSetting("world.fold", f"expected 1 to {self.folds}, got {self.fold}")

    def build_world(self, seed: int, noise: NoiseSettings) -> World:
        dataset = self._load_dataset(seed)
        if not dataset.catalogue.likes_only:
            return RatingsWorld(
                dataset, self._create_evaluation_config(dataset, 0, seed), seed, noise
            )
        if noise.ratings:
            raise BadSetting("noise.ratings", "has no effect on likes, which have no rating")
        if self.negatives == 0:
            raise BadSetting("world.negatives", "likes can only be ranked against unrated items")
        return LikesWorld(
            dataset,
            self._create_evaluation_config(dataset, DEFAULT_NEGATIVES_FOR_LIKES, seed),
            seed,
            noise,
        )

    @abstractmethod
    def _load_dataset(self, seed: int) -> Dataset:
        """Return the ratings, split into training and test sets."""

    def _create_evaluation_config(
        self, dataset: Dataset, negatives: int, seed: int
    ) -> EvaluationConfig:
        item_count, low, high = dataset.catalogue
        relevant = low + 0.75 * (high - low) if self.relevant is None else self.relevant
        if self.relevant is not None and not low < relevant <= high:
            raise BadSetting(
                "world.relevant", f"{relevant:g} does not divide ratings from {low:g} to {high:g}"
            )
        negatives = negatives if self.negatives is None else self.negatives
        watched = dataset.select_items("world.watch", self.watch, seed)
        for key, count in (("negatives", min(negatives, item_count)), ("watch", len(watched))):
            if count * len(dataset.user_ids) > MAX_PREDICTIONS:
                raise BadSetting(
                    f"world.{key}", f"needs more than {MAX_PREDICTIONS:,} predictions in total"
                )
        return EvaluationConfig(self.top, relevant, negatives, watched)

    def _sample_test_mask(self, rating_count: int, seed: int) -> Array:
        rng = create_rng(seed, "split")
        if self.folds is not None:
            return splits.hold_out_fold(rating_count, self.folds, self.fold or 1, rng)
        return splits.hold_out_random(rating_count, self.holdout or DEFAULT_HOLDOUT, rng)

    def _split_rows(self, rows: RatingRows, is_test: Array) -> tuple[RatingRows, RatingRows]:
        if is_test.all() or not is_test.any():
            empty_set = "train" if is_test.all() else "test"
            key = "world.folds" if self.folds else "world.holdout"
            raise BadSetting(key, f"leaves none of the {len(is_test)} ratings to {empty_set} on")
        return rows.split_by_mask(is_test)


class RatingsSettings(_RatingsWorldSettings, frozen=True, kw_only=True):
    """Your own ratings. Each user is a peer."""

    path: Annotated[DataSource | None, describe_key("All the ratings, to be split.")] = None
    train: Annotated[DataSource | None, describe_key("The training ratings, instead of path.")] = (
        None
    )
    test: Annotated[DataSource | None, describe_key("The ratings to predict, with train.")] = None
    split: Annotated[
        Literal["random", "time", "user-time"] | None,
        describe_key(
            "Hold out ratings at random (the default), the latest, or each user's latest."
        ),
    ] = None
    scale: Annotated[
        Annotated[tuple[float, ...], describe_key("Two ratings.", min_length=2, max_length=2)]
        | None,
        describe_key(
            "The lowest and highest possible rating. By default, those of the training ratings."
        ),
    ] = None
    columns: Annotated[RatingsOptions | None, describe_key("How to parse the files.")] = None

    def validate_keys(self) -> None:
        super().validate_keys()
        if self.path is None:
            self._check_train_and_test()
        elif self.train is not None or self.test is not None:
            raise BadSetting("world.path", "set path, or train and test, but not both")
        if self.folds is not None and self.split not in (None, "random"):
            raise BadSetting("world.split", "folds are always random; use holdout instead")
        if self.scale and not -MAX_ABS_RATING <= self.scale[0] < self.scale[1] <= MAX_ABS_RATING:
            raise BadSetting("world.scale", f"expected [lowest, highest], got {list(self.scale)}")

    def _check_train_and_test(self) -> None:
        if self.train is None and self.test is None:
            raise BadSetting("world.path", "is missing; set path, or train and test")
        for key in ("train", "test"):
            if getattr(self, key) is None:
                raise BadSetting(f"world.{key}", "is missing; set both train and test, or path")
        for key in ("holdout", "folds", "split"):
            if getattr(self, key) is not None:
                raise BadSetting(f"world.{key}", "has no effect with train and test; use path")

    def _load_dataset(self, seed: int) -> Dataset:
        options = self.columns or RatingsOptions()
        if self.scale and options.unrated is None:
            # A stated scale says which values are ratings, so the reader need not suspect any.
            options = msgspec.structs.replace(options, unrated="none")
        if self.path is None:
            table, test_table = read_ratings_with_shared_ids([self.train, self.test], options)
            train, test = (RatingRows(t.users, t.items, t.values) for t in (table, test_table))
            _check_common_ids("user", train.users, test.users, table.user_ids)
            _check_common_ids("item", train.items, test.items, table.item_ids)
            item_count = len(table.item_ids)
            is_leaked = is_member(train.encode_pairs(item_count), test.encode_pairs(item_count))
            if is_leaked.all():
                raise BadSetting("world.train", "all of its ratings are test ratings too")
            train = train.select_rows(~is_leaked)
            duplicate_count = table.duplicate_count + test_table.duplicate_count
            statistics = {"repeated": duplicate_count, "leaked": int(is_leaked.sum())}
        else:
            is_by_time = self.split in ("time", "user-time")
            table = read_ratings(self.path, options, need_time=is_by_time)
            rows = RatingRows(table.users, table.items, table.values)
            statistics = {"repeated": table.duplicate_count}
            if is_by_time:
                is_test = self._select_latest(rows, table.times, seed)
            else:
                is_test = self._sample_test_mask(len(rows.users), seed)
            train, test = self._split_rows(rows, is_test)
        if len(table.user_ids) < 2:
            raise BadSetting(self._get_source_key("train"), "has one user; expected at least two")
        catalogue = Catalogue(len(table.item_ids), *self._resolve_scale(train, test))
        return Dataset(table.user_ids, table.item_ids, train, test, catalogue, statistics)

    def _select_latest(self, rows: RatingRows, times: Array | None, seed: int) -> Array:
        assert times is not None
        groups = rows.users if self.split == "user-time" else np.zeros_like(rows.users)
        return splits.hold_out_latest(
            times, groups, self.holdout or DEFAULT_HOLDOUT, create_rng(seed, "split")
        )

    def _resolve_scale(self, train: RatingRows, test: RatingRows) -> tuple[float, float]:
        """Return the rating scale. Peers know it, so it must not depend on the test ratings."""
        low, high = (
            float(RATING_DTYPE.type(bound))
            for bound in self.scale or (-MAX_ABS_RATING, MAX_ABS_RATING)
        )
        for name, rows in (("train", train), ("test", test)):
            outside = rows.values[(rows.values < low) | (rows.values > high)]
            if len(outside):
                key = "world.scale" if self.scale else self._get_source_key(name)
                cause = f"the rating {outside[0]:g} is outside {low:g} to {high:g}"
                raise BadSetting(key, f"{cause}; if it marks a missing rating, set columns.unrated")
        if self.scale:
            return low, high
        low, high = float(train.values.min()), float(train.values.max())
        if low == high and (test.values != low).any():
            raise BadSetting("world.scale", f"every training rating is {low:g}, so set the scale")
        return low, high

    def _get_source_key(self, part: str) -> str:
        return f"world.{part}" if self.path is None else "world.path"


class SyntheticSettings(_RatingsWorldSettings, frozen=True, kw_only=True):
    """Synthetic ratings from 1 to 5 stars."""

    users: Annotated[int, describe_key("The number of users. Each is a peer.", ge=2, le=10**8)] = (
        500
    )
    items: Annotated[int, describe_key("The number of items.", ge=2, le=10**8)] = 1000
    ratings: Annotated[
        int | None,
        describe_key("The total. By default 60 per user, or fewer if items are few."),
    ] = None
    tastes: Annotated[int, describe_key("The number of latent dimensions.", ge=1, le=1000)] = 8

    @property
    def _rating_count(self) -> int:
        default_count = self.users * min(60, math.ceil(self.items / 4))
        return default_count if self.ratings is None else self.ratings

    def validate_keys(self) -> None:
        super().validate_keys()
        max_count = self.users * (self.items // 2)
        if not self.users <= self._rating_count <= max_count:
            raise BadSetting(
                "world.ratings",
                f"a user rates at least one item and at most half of them, so expected "
                f"{self.users} to {max_count}, got {self.ratings}",
            )

    def estimate_size(self) -> tuple[int, float, float]:
        factor_bytes = 16 * self.tastes * (self.users + self.items)
        return (
            self.users,
            self._rating_count / self.users,
            self._rating_count * BYTES_PER_RATING + factor_bytes,
        )

    def _load_dataset(self, seed: int) -> Dataset:
        rows = synthetic.generate_ratings(
            self.users, self.items, self._rating_count, self.tastes, seed
        )
        train, test = self._split_rows(rows, self._sample_test_mask(self._rating_count, seed))
        catalogue = Catalogue(self.items, synthetic.MIN_RATING, synthetic.MAX_RATING)
        return Dataset(_create_ids(self.users), _create_ids(self.items), train, test, catalogue)


def _create_ids(count: int) -> Array:
    return np.array([str(index) for index in range(count)], object)


def _check_common_ids(role: str, train_codes: Array, test_codes: Array, ids: Array) -> None:
    """Raise `BadSetting` if no test id is a training id, as when files format ids differently."""
    if not np.isin(test_codes, train_codes).any():
        cause = (
            f"none of its {role}s is in world.train, so nothing can be predicted; it has ids such "
            f"as {ids[test_codes[0]]!r}, and world.train has ids such as {ids[train_codes[0]]!r}"
        )
        raise BadSetting("world.test", cause)
