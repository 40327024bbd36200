"""Reads users' ratings of items, in any layout, into one canonical table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.sim.readers.formats.rating_blocks import RatingBlocks
from whofriends.sim.readers.formats.rating_detection import read_rating_blocks
from whofriends.sim.readers.options import RatingsOptions
from whofriends.sim.readers.tables.ids import EncodedIds, merge_ids


@dataclass(frozen=True, eq=False)
class RatingsTable:
    """User `user_ids[users[i]]` rated item `item_ids[items[i]]` with `values[i]`.

    Ratings are sorted by user and then by item. A repeated pair has the mean of its ratings and the
    latest of its times; `duplicate_count` counts the rows merged away. `times` are the source's own
    numbers, or seconds since 1970 for dates. If `likes_only`, every value is 1.
    """

    user_ids: Array
    item_ids: Array
    users: Array
    items: Array
    values: Array
    times: Array | None
    duplicate_count: int
    likes_only: bool = False


def read_ratings(
    source: object, options: RatingsOptions | None = None, *, need_time: bool = False
) -> RatingsTable:
    """Return the ratings of `source`. Raise `BadInput` if it is malformed or ambiguous.

    Times are read if `need_time`, or if `options` refers to them.
    """
    return read_ratings_with_shared_ids([source], options, need_time=need_time)[0]


def read_ratings_with_shared_ids(
    sources: Sequence[object], options: RatingsOptions | None = None, *, need_time: bool = False
) -> list[RatingsTable]:
    """Like `read_ratings` for each source, but all tables share `user_ids` and `item_ids`."""
    options = options or RatingsOptions()
    files = [read_rating_blocks(source, options, need_time) for source in sources]
    for file in files:
        if file.likes_only and not all(other.likes_only for other in files):
            raise file.origin.create_error("it has no rating column, but the other file has one")
    user_ids, users = _merge_file_ids([file.users for file in files])
    item_ids, items = _merge_file_ids([file.items for file in files])
    return [_build_table(file, user_ids, item_ids, users.pop(0), items.pop(0)) for file in files]


def _merge_file_ids(files: list[list[EncodedIds]]) -> tuple[Array, list[Array]]:
    """Return all ids and each file's codes. The blocks are cleared, to limit peak memory."""
    ids, codes = merge_ids([block for blocks in files for block in blocks])
    code_blocks = iter(codes)
    file_codes = [np.concatenate(list(islice(code_blocks, len(blocks)))) for blocks in files]
    for blocks in files:
        blocks.clear()
    return ids, file_codes


def _build_table(
    file: RatingBlocks, user_ids: Array, item_ids: Array, users: Array, items: Array
) -> RatingsTable:
    values = np.concatenate(file.values)
    times = np.concatenate(file.times) if file.times else None
    file.values.clear()
    file.times.clear()
    row_count, keys = len(values), users.astype(np.int64) * len(item_ids) + items
    if not (keys[1:] > keys[:-1]).all():
        order = _sort_keys(keys)
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        del keys
        values, times = values[order], None if times is None else times[order]
        if len(starts) < row_count:
            sums = np.add.reduceat(values, starts, dtype=np.float64)
            values = (sums / np.diff(starts, append=row_count)).astype(np.float32)
            times = None if times is None else np.maximum.reduceat(times, starts)
            order = order[starts]
        users, items = users[order], items[order]
    duplicates = row_count - len(values)
    return RatingsTable(
        user_ids, item_ids, users, items, values, times, duplicates, file.likes_only
    )


def _sort_keys(keys: Array) -> Array:
    """Sort `keys` in place, stably, and return each key's original index."""
    index_bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + index_bits > 63:
        order = np.argsort(keys, kind="stable")
        keys.sort()
        return order
    # With its index in each key's low bits, one sort replaces the several times slower argsort.
    keys <<= index_bits
    keys |= np.arange(len(keys), dtype=np.int32)
    keys.sort()
    order = (keys & (2**index_bits - 1)).astype(np.int32)
    keys >>= index_bits
    return order
