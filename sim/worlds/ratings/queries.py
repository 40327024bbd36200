"""The (user, item) pairs that peers must predict. A peer is not told why a pair is included."""

from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.set_operations import is_member
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.profiles import ITEM_DTYPE, RATING_DTYPE
from whofriends.sim.worlds.ratings.splits import RatingRows


class Queries(NamedTuple):
    """`rows.values` holds the test rating of each pair, or NaN if it has none."""

    rows: RatingRows
    is_ranked: Array  # test items and negatives, which enter the ranking metrics
    is_watched: Array


def build_queries(
    train: RatingRows,
    test: RatingRows,
    shape: tuple[int, int],
    negative_count: int,
    watched_items: Array,
    rng: np.random.Generator,
) -> Queries:
    """Return the test pairs, `negative_count` unrated items per tested user, and watched items.

    `shape` is (user count, item count).
    """
    user_count, item_count = shape
    if not negative_count and not len(watched_items):
        rows = test._replace(items=test.items.astype(ITEM_DTYPE))
        return Queries(rows, np.ones(len(test.values), bool), np.zeros(len(test.values), bool))
    train_keys, test_keys = train.encode_pairs(item_count), test.encode_pairs(item_count)
    rated_keys = np.sort(np.concatenate((train_keys, test_keys)))
    tested_users = np.flatnonzero(np.bincount(test.users))
    negative_keys = _sample_negatives(rated_keys, tested_users, item_count, negative_count, rng)
    watched_keys = (np.arange(user_count)[:, None] * item_count + watched_items).ravel()
    watched_keys = watched_keys[~is_member(watched_keys, train_keys)]
    keys = np.sort(np.concatenate((test_keys, negative_keys, watched_keys)))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    values = np.full(len(keys), np.nan, RATING_DTYPE)
    values[keys.searchsorted(test_keys)] = test.values
    rows = RatingRows(
        (keys // item_count).astype(np.int32), (keys % item_count).astype(ITEM_DTYPE), values
    )
    return Queries(
        rows, is_member(keys, negative_keys) | ~np.isnan(values), is_member(keys, watched_keys)
    )


def _sample_negatives(
    rated_keys: Array, users: Array, item_count: int, count: int, rng: np.random.Generator
) -> Array:
    """Return the pair keys of up to `count` unrated items for each of `users`."""
    samples = [np.empty(0, np.int64)]
    first_keys = users * item_count
    starts = rated_keys.searchsorted(first_keys)
    ends = rated_keys.searchsorted(first_keys + item_count)
    for first_key, start, end in zip(first_keys, starts, ends, strict=True) if count else ():
        unrated_count = item_count - (end - start)
        ranks = np.sort(rng.choice(unrated_count, min(count, unrated_count), replace=False))
        unrated_below = rated_keys[start:end] - first_key - np.arange(end - start)
        samples.append(first_key + ranks + unrated_below.searchsorted(ranks, "right"))
    return np.concatenate(samples)
