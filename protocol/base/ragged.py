"""Ragged arrays: variable-length arrays in one validated buffer that kernels can read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, repeat
from operator import attrgetter, is_
from typing import Any, NamedTuple

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE
from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import Array

_get_buffer = attrgetter("buffer")


@dataclass(frozen=True, eq=False)
class ArraySchema:
    """The dtype and validity rule of a reply. Reuse instances: validation is cached by identity.

    `is_valid(data, starts, ends)` returns a bool for each array `data[starts[i]:ends[i]]`.
    """

    dtype: np.dtype[Any]
    is_valid: Callable[[Array, Array, Array], Array]

    def convert(self, value: Any) -> Array:
        """Return `value` as a 1-D array of `dtype`, or an empty array if that would lose data."""
        if type(value) is list and all(type(item) is int for item in value):
            value = np.array(value)
        if type(value) is np.ndarray and value.ndim == 1:
            if value.dtype == self.dtype:
                return value
            if value.dtype.kind in "iu" and self.dtype.kind in "iu":
                narrowed = value.astype(self.dtype)
                if np.array_equal(narrowed, value):
                    return narrowed
        return np.empty(0, self.dtype)


class RaggedBuffer(NamedTuple):
    """Row r is `data[starts[r]:ends[r]]`."""

    data: Array
    starts: Array
    ends: Array


class RaggedArray:
    """A sequence of arrays: element i is row `rows[i]` of a buffer that many peers share.

    Buffers with the same `origin` are versions of one append-only store, so the smaller is a
    prefix of the larger.
    """

    __slots__ = ("buffer", "origin", "rows")

    def __init__(self, buffer: RaggedBuffer, rows: Array, origin: object = None) -> None:
        self.buffer = buffer
        self.rows = rows
        self.origin = origin

    @classmethod
    def from_values(cls, values: Sequence[Any], schema: ArraySchema) -> RaggedArray:
        """Copy `values` into a new buffer. A value that violates `schema` becomes an empty row."""
        data, starts, ends = _build_buffer(
            [schema.convert(value) for value in values], schema.dtype
        )
        ends = np.where(schema.is_valid(data, starts, ends), ends, starts)
        return cls(RaggedBuffer(data, starts, ends), np.arange(len(values), dtype=ID_DTYPE))

    @property
    def lengths(self) -> Array:
        """The length of each element."""
        return self.buffer.ends[self.rows] - self.buffer.starts[self.rows]

    def take(self, selector: Array) -> RaggedArray:
        """Return the elements that `selector`, a boolean mask or an index array, selects."""
        return RaggedArray(self.buffer, self.rows[selector], self.origin)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Array:
        data, starts, ends = self.buffer
        row = self.rows[index]
        return data[starts[row] : ends[row]]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self.rows)))


def stack_ragged(inputs: Sequence[RaggedArray]) -> tuple[RaggedBuffer, Array, Array]:
    """Return (buffer, rows, bounds), where input i has the rows `rows[bounds[i]:bounds[i + 1]]`."""
    buffer = inputs[0].buffer
    rows, bounds = concatenate_arrays([ragged.rows for ragged in inputs], ID_DTYPE)
    if all(map(is_, map(_get_buffer, inputs), repeat(buffer))):
        return buffer, rows, bounds
    origin = inputs[0].origin
    if origin is not None and all(ragged.origin is origin for ragged in inputs):
        buffers = (ragged.buffer for ragged in inputs)
        return (
            max(buffers, key=lambda version: (len(version.data), len(version.ends))),
            rows,
            bounds,
        )
    arrays = [array for ragged in inputs for array in ragged]
    return _build_buffer(arrays, buffer.data.dtype), np.arange(len(arrays), dtype=ID_DTYPE), bounds


def concatenate_arrays(arrays: Sequence[Array], dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Return read-only data and bounds, where `arrays[i]` is `data[bounds[i]:bounds[i + 1]]`.

    Raises TypeError if an array is not 1-D or its item size differs from that of `dtype`.
    """
    bounds = np.zeros(len(arrays) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, arrays), np.int64, len(arrays)), out=bounds[1:])
    # Several times faster than np.concatenate on many short arrays.
    data = np.frombuffer(b"".join(map(np.ndarray.tobytes, arrays)), dtype)
    if data.nbytes != bounds[-1] * dtype.itemsize:
        raise TypeError(f"expected 1-D arrays of {dtype}")
    return data, bounds


def split_array(data: Array, bounds: Array) -> list[Array]:
    """Return read-only views of `data` between consecutive `bounds`."""
    data.flags.writeable = False
    return [data[start:end] for start, end in pairwise(bounds.tolist())]


def concatenate_ranges(starts: Array, sizes: Array) -> Array:
    """Return `sizes[i]` consecutive integers from `starts[i]`, for each i in order."""
    return np.arange(sizes.sum()) + np.repeat(starts - sizes.cumsum() + sizes, sizes)


def _build_buffer(arrays: Sequence[Array], dtype: np.dtype[Any]) -> RaggedBuffer:
    data, bounds = concatenate_arrays(arrays, dtype)
    return RaggedBuffer(data, bounds[:-1], bounds[1:])


@lru_cache(maxsize=16)
def get_id_list_schema(population: int) -> ArraySchema:
    """Return the schema of lists of distinct peer ids below `population`, in any order."""

    def is_valid(data: Array, starts: Array, ends: Array) -> Array:
        valid_mask = np.empty(len(starts), bool)
        max_length = min(population, int((ends - starts).max(initial=0)))
        _validate_id_lists(
            data, starts, ends, population, np.empty(2 * max_length + 1, ID_DTYPE), valid_mask
        )
        return valid_mask

    return ArraySchema(ID_DTYPE, is_valid)


@jit_no_alloc
def _validate_id_lists(
    data: Array, starts: Array, ends: Array, population: int, scratch: Array, valid_mask: Array
) -> None:
    for row in range(len(starts)):
        ids = data[starts[row] : ends[row]]
        is_increasing = len(ids) == 0 or (ids[0] >= 0 and ids[-1] < population)
        for index in range(1, len(ids)):
            is_increasing &= ids[index - 1] < ids[index]
        valid_mask[row] = is_increasing or _are_distinct_ids(ids, population, scratch)


@jit_no_alloc
def _are_distinct_ids(ids: Array, population: int, scratch: Array) -> bool:
    if len(ids) > population:
        return False
    table = scratch[: 2 * len(ids) + 1]  # open addressing, at most half full
    for slot in range(len(table)):
        table[slot] = -1
    for peer in ids:
        if peer < 0 or peer >= population:
            return False
        slot = ((peer * 2654435761 & 0xFFFFFFFF) * len(table)) >> 32
        while table[slot] >= 0:
            if table[slot] == peer:
                return False
            slot = slot + 1 if slot + 1 < len(table) else 0
        table[slot] = peer
    return True
