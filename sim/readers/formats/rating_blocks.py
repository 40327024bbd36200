"""Accumulates parsed ratings block by block, and validates their values."""

import re
from dataclasses import dataclass, field

import numpy as np

from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.base.types import Array
from whofriends.sim.readers.tables.cells import Cells, Origin
from whofriends.sim.readers.tables.ids import EncodedIds

MAX_RATING_COUNT = 200_000_000
MAX_RATING = 2**24  # larger integers do not fit in float32, and are usually timestamps
_TOO_LARGE_MESSAGE = (
    '{} is too large for a rating; if it is a time, set the columns, with columns.rating = "none"'
)
_SENTINEL_MESSAGE = (
    "{{}} may mark a missing rating; if so, set columns.unrated = {:g}, "
    'and otherwise columns.unrated = "none"'
)


@dataclass
class RatingBlocks:
    """One source's ratings in its own order, as one array per block.

    `unrated` is the sentinel that marks a missing rating: a number, "none", or None if unknown.
    """

    origin: Origin
    unrated: float | str | None
    likes_only: bool = False
    users: list[EncodedIds] = field(default_factory=list)
    items: list[EncodedIds] = field(default_factory=list)
    values: list[Array] = field(default_factory=list)
    times: list[Array] = field(default_factory=list)
    rating_count: int = 0
    # For each block's lowest and highest value, the error to raise if it proves to be a sentinel.
    _sentinel_errors: dict[float, BadInput] = field(default_factory=dict)

    def select_ratings(self, values: Array, cells: Cells) -> Array:
        """Return a mask of the `values` that are ratings. Raise `BadInput` if one is too large."""
        is_rating = ~np.isnan(values)
        if isinstance(self.unrated, int | float):
            is_rating &= values != self.unrated
        cells.reject_where(is_rating & (np.abs(values) > MAX_RATING), _TOO_LARGE_MESSAGE)
        if self.unrated is None and is_rating.any():
            for index in (int(np.nanargmin(values)), int(np.nanargmax(values))):
                value = float(np.float32(values[index]))
                error = cells.create_error(index, _SENTINEL_MESSAGE.format(value))
                self._sentinel_errors.setdefault(value, error)
        return is_rating

    def append_block(self, users: EncodedIds, items: EncodedIds, values: Array) -> None:
        """Add ratings. Raise `BadInput` if the total exceeds `MAX_RATING_COUNT`."""
        self.rating_count += len(values)
        if self.rating_count > MAX_RATING_COUNT:
            raise self.origin.create_error(f"files are limited to {MAX_RATING_COUNT:,} ratings")
        self.users.append(users)
        self.items.append(items)
        self.values.append(values.astype(np.float32))

    def reject_sentinels(self, is_dense_matrix: bool = False) -> None:
        """Raise `BadInput` if the lowest or highest value looks like a marker for "not rated".

        In a matrix without empty cells, a value that fills a quarter of it is suspect too.
        """
        errors = self._sentinel_errors
        for value in (max(errors), min(errors)) if errors else ():
            # Block by block, to avoid a copy of all values.
            other_blocks = (block[block != value] for block in self.values)
            summaries = [(b.min(), b.max(), len(b)) for b in other_blocks if len(b)]
            if not summaries:
                return
            minima, maxima, sizes = zip(*summaries, strict=True)
            low, high, count = min(minima), max(maxima), self.rating_count - sum(sizes)
            distance, spread = max(value - high, low - value), high - low
            is_nines = re.fullmatch(r"-9+|99+", f"{value:.9g}") is not None
            is_frequent = is_dense_matrix and spread > 0 and 4 * count > self.rating_count
            if (
                (is_nines and distance > max(spread, 5))
                or (count > 1 and distance > 5 * spread > 0)
                or (value == -1 and low >= 0 and high >= 4)
                or (is_frequent and (distance >= spread > 1 or value == 0 < low))
            ):
                raise errors[value]
