"""Ratings split into training and test sets, with their original ids."""

from dataclasses import dataclass, field

import numpy as np

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.profiles import Catalogue
from whofriends.sim.worlds.ratings.splits import RatingRows


@dataclass(frozen=True, eq=False)
class Dataset:
    """`train` and `test` index `user_ids` and `item_ids`. `statistics` go into the summary."""

    user_ids: Array
    item_ids: Array
    train: RatingRows
    test: RatingRows
    catalogue: Catalogue
    statistics: dict[str, int] = field(default_factory=dict)

    def select_items(self, key: str, items: int | tuple[str | int, ...], seed: int) -> Array:
        """Return the sorted indices of the ids `items`, or of that many frequently rated items.

        One count and seed always select the same items, so a run can watch the items that another
        attacks. Raises `BadSetting` for `key` if an id is unknown or too few items qualify.
        """
        if isinstance(items, int):
            counts = np.bincount(self.train.items)
            candidates = np.flatnonzero(counts >= counts[counts > 0].mean())
            if items > len(candidates):
                cause = f"only {len(candidates)} items are rated often enough to select"
                raise BadSetting(key, f"{cause}, got {items}")
            return np.sort(create_rng(seed, "picked items").permutation(candidates)[:items])
        index_by_id = {item_id: index for index, item_id in enumerate(self.item_ids.tolist())}
        indices = set()
        for item_id in map(str, items):
            # The readers store an id written as 7.0 as "7".
            index = index_by_id.get(item_id, index_by_id.get(item_id.removesuffix(".0")))
            if index is None:
                raise BadSetting(key, f"no rated item has the id {item_id!r}")
            indices.add(index)
        return np.array(sorted(indices), np.int64)
