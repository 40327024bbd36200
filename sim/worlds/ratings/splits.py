"""Train/test splits of ratings. Each function returns a mask of the test rows."""

from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.types import Array


class RatingRows(NamedTuple):
    """Ratings as columns, sorted by user and then by item, with no duplicate pair."""

    users: Array
    items: Array
    values: Array

    def select_rows(self, selector: Array) -> RatingRows:
        """Return the rows that `selector`, a mask or an array of indices, selects."""
        return RatingRows(self.users[selector], self.items[selector], self.values[selector])

    def split_by_mask(self, is_test: Array) -> tuple[RatingRows, RatingRows]:
        """Return (training rows, test rows)."""
        return self.select_rows(~is_test), self.select_rows(is_test)

    def encode_pairs(self, item_count: int) -> Array:
        """Return one integer key for each (user, item) pair, in ascending order."""
        return self.users.astype(np.int64) * item_count + self.items

    def find_user_bounds(self, user_count: int) -> Array:
        """Return `bounds`, such that user u has the rows `bounds[u]:bounds[u + 1]`."""
        return self.users.searchsorted(np.arange(user_count + 1, dtype=self.users.dtype))


def hold_out_random(row_count: int, fraction: float, rng: np.random.Generator) -> Array:
    """Hold out a random `fraction` of `row_count` rows."""
    return rng.permutation(row_count) < round(fraction * row_count)


def hold_out_fold(row_count: int, fold_count: int, fold: int, rng: np.random.Generator) -> Array:
    """Hold out `fold`, counted from 1. With equal `rng` states, the folds partition the rows."""
    return rng.permutation(row_count) % fold_count == fold - 1


def hold_out_latest(
    times: Array, groups: Array, fraction: float, rng: np.random.Generator
) -> Array:
    """Hold out the latest `fraction` of each group, but never its earliest row.

    `groups` is the sorted group index of each row. Ties in `times` are broken at random.
    """
    order = np.lexsort((rng.permutation(len(times)), times, groups))
    group_sizes = np.bincount(groups)
    train_sizes = np.maximum(group_sizes - np.rint(fraction * group_sizes), 1)
    test_starts = np.cumsum(group_sizes) - group_sizes + train_sizes
    is_test = np.empty(len(times), bool)
    is_test[order] = np.arange(len(times)) >= test_starts[groups]
    return is_test
