"""An append-only store of values, so that a reply is a row number instead of a copy."""

import struct
from itertools import repeat
from operator import is_
from typing import Any

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE
from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.ragged import ArraySchema, RaggedBuffer, get_id_list_schema
from whofriends.protocol.base.types import NEVER, Array
from whofriends.protocol.wire.codec import (
    ARRAY_CODES,
    ARRAY_TYPES,
    Payload,
    SizedPayload,
    decode_payload,
    freeze_value,
    get_array_size,
)

# The columns of a row. LINK is the row that a publication replaces, or a message's exchange number.
TIME_MS, LINK, SIZE, OWNER, _OFFSET, _LENGTH, _TYPE_CODE, _COLUMN_COUNT = range(8)
EMPTY_ROW = 0  # it holds None
NO_OWNER = -1
_NOT_AN_ARRAY = -1
_ROW = struct.Struct(f"={_COLUMN_COUNT}q")
_ROW_BYTES, _pack_row = _ROW.size, _ROW.pack_into
_OBJECT_OVERHEAD_BYTES = 64
_MIN_DATA_BYTES = 4096


def grow_array(array: Array, used_count: int, required_count: int, peer_fraction: float) -> Array:
    """Return a larger array with the same first `used_count` rows.

    The rows so far come from `peer_fraction` of the peers, and the others will probably follow.
    Pages that are not written take no memory.
    """
    factor = min(32, max(2, 1.25 / peer_fraction))
    larger = np.empty((int(required_count * factor) + 7 & -8, *array.shape[1:]), array.dtype)
    larger[:used_count] = array[:used_count]
    return larger


class ValidatedRows:
    """The first `row_count` rows of a store, as arrays of one schema."""

    __slots__ = ("buffer", "row_count", "schema")

    def __init__(self, schema: ArraySchema) -> None:
        self.schema = schema
        self.row_count = 0
        self.buffer = RaggedBuffer(np.empty(0, schema.dtype), *np.empty((2, 0), np.int64))


class _ValidatedBySchema(dict[ArraySchema, ValidatedRows]):
    def __missing__(self, schema: ArraySchema) -> ValidatedRows:
        return self.setdefault(schema, ValidatedRows(schema))


class ValueStore:
    """Rows never change. Compaction creates a new store, and earlier answers keep the old one."""

    def __init__(
        self, population: int, compaction_bytes: int, capacity: int = 64, data_bytes: int = 0
    ) -> None:
        self.population = population
        self.row_count = 0
        self.validated = _ValidatedBySchema()
        self.validated_id_lists = self.validated[get_id_list_schema(population)]
        self._set_table(np.empty((capacity, _COLUMN_COUNT), np.int64))
        self._data = np.empty(data_bytes + _MIN_DATA_BYTES, np.uint8)  # flat arrays' elements
        self._data_view = self._data.data
        self._used_bytes = 0
        self._objects: dict[int, Payload] = {}  # all other payloads but None, by row
        self._object_bytes = 0
        self._compaction_bytes = self._min_compaction_bytes = compaction_bytes
        self.add_value(None, -NEVER, EMPTY_ROW, NO_OWNER)

    def add_value(self, value: Any, time_ms: int, link: int, owner: int) -> int:
        """Store `value` as it is now, and return its row."""
        if type(value) is np.ndarray and value.ndim == 1 and value.dtype in ARRAY_CODES:
            return self.add_payload(value, get_array_size(value.nbytes), time_ms, link, owner)
        return self.add_payload(*freeze_value(value), time_ms, link, owner)

    def add_payload(self, payload: Payload, size: int, time_ms: int, link: int, owner: int) -> int:
        row = self.row_count
        if type(payload) is np.ndarray:
            length, type_code = payload.nbytes, ARRAY_CODES[payload.dtype]
            offset = self._append_data(payload.tobytes())
        else:
            offset, length, type_code = 0, 0, _NOT_AN_ARRAY
            if payload is not None:
                self._objects[row] = payload
                self._object_bytes += size + _OBJECT_OVERHEAD_BYTES
        if row == self._capacity:
            self._reserve_rows(1)
        _pack_row(
            self._table_bytes,
            row * _ROW_BYTES,
            time_ms,
            link,
            size,
            owner,
            offset,
            length,
            type_code,
        )
        self.row_count = row + 1
        return row

    def add_payloads(
        self, payloads: list[Payload], sizes: Array, times_ms: Array, links: Array, owners: Array
    ) -> None:
        """Store `payloads` in consecutive rows."""
        if not all(map(is_, payloads, repeat(None))):
            columns = (column.tolist() for column in (sizes, times_ms, links, owners))
            for fields in zip(payloads, *columns, strict=True):
                self.add_payload(*fields)
            return
        self._reserve_rows(len(payloads))
        rows = self.table[self.row_count : self.row_count + len(payloads)]
        rows[:] = self.table[EMPTY_ROW]
        rows[:, TIME_MS], rows[:, LINK], rows[:, OWNER] = times_ms, links, owners
        self.row_count += len(payloads)

    def get_payloads(self, rows: Array) -> list[Payload]:
        data, objects = self._data_view.toreadonly(), self._objects
        locations = self.table[rows, _OFFSET:].tolist()
        return [
            objects.get(row)
            if type_code == _NOT_AN_ARRAY
            else np.frombuffer(data[offset : offset + length], ARRAY_TYPES[type_code])
            for row, (offset, length, type_code) in zip(rows.tolist(), locations, strict=True)
        ]

    def find_version(self, row: int, time_ms: int) -> SizedPayload:
        """Return the first value in the chain from `row` that was stored before `time_ms`."""
        while True:
            fields = _ROW.unpack_from(self._table_bytes, row * _ROW_BYTES)
            stored_ms, link, size, _, offset, length, type_code = fields
            if stored_ms < time_ms:
                break
            row = link
        if type_code == _NOT_AN_ARRAY:
            return self._objects.get(row), size
        data = self._data_view[offset : offset + length].toreadonly()
        return np.frombuffer(data, ARRAY_TYPES[type_code]), size

    def validate_rows(self, validated: ValidatedRows) -> None:
        """Extend `validated` to all rows. Each is validated once, however many peers read it."""
        schema, first, buffer = validated.schema, validated.row_count, validated.buffer
        starts, ends = self._locate_arrays(schema, first)
        if buffer.data.nbytes != len(self._data) or len(buffer.ends) < self.row_count:
            data = np.frombuffer(self._data_view.toreadonly(), schema.dtype)
            bounds = np.empty((2, len(self.table)), np.int64)
            bounds[:, :first] = buffer.starts[:first], buffer.ends[:first]
            buffer = RaggedBuffer(data, *bounds)
        is_valid = schema.is_valid(buffer.data, starts, ends)
        buffer.starts[first : self.row_count] = starts
        buffer.ends[first : self.row_count] = np.where(is_valid, ends, starts)
        validated.row_count, validated.buffer = self.row_count, buffer

    def needs_compaction(self) -> bool:
        is_long = self.row_count > 2 * self.population
        return is_long and self._get_total_bytes() > self._compaction_bytes

    def compact_rows(self, is_live: Array) -> tuple[ValueStore, Array] | None:
        """Return (a store of the live rows, each old row's new number), unless most are live."""
        is_live[EMPTY_ROW] = True
        if 4 * np.count_nonzero(is_live) > 3 * self.row_count:
            self._compaction_bytes = 2 * self._get_total_bytes()
            return None
        table = self.table[: self.row_count][is_live]
        new_rows = np.where(is_live, is_live.cumsum() - 1, EMPTY_ROW).astype(ID_DTYPE)
        used_bytes = int(((table[:, _LENGTH] + 7) & -8).sum())
        store = ValueStore(
            self.population, self._min_compaction_bytes, 2 * len(table), 2 * used_bytes
        )
        _move_data(table, self._data, store._data)
        store.table[: len(table)], store.row_count, store._used_bytes = (
            table,
            len(table),
            used_bytes,
        )
        store._objects = {
            int(new_rows[row]): payload for row, payload in self._objects.items() if is_live[row]
        }
        object_sizes = table[list(store._objects), SIZE] + _OBJECT_OVERHEAD_BYTES
        store._object_bytes = int(object_sizes.sum())
        store._compaction_bytes = max(2 * store._get_total_bytes(), self._min_compaction_bytes)
        return store, new_rows

    def _set_table(self, table: Array) -> None:
        self.table, self._table_bytes, self._capacity = table, table.data.cast("B"), len(table)

    def _reserve_rows(self, count: int) -> None:
        required = self.row_count + count
        if required > self._capacity:
            self._set_table(
                grow_array(self.table, self.row_count, required, required / self.population)
            )

    def _append_data(self, data: bytes) -> int:
        offset = self._used_bytes
        end = offset + len(data)
        self._used_bytes = (end + 7) & -8
        if self._used_bytes > len(self._data_view):
            peer_fraction = (self.row_count + 1) / self.population
            self._data = grow_array(self._data, offset, self._used_bytes, peer_fraction)
            self._data_view = self._data.data
        self._data_view[offset:end] = data
        return offset

    def _locate_arrays(self, schema: ArraySchema, first_row: int) -> tuple[Array, Array]:
        """Return element (starts, ends) from `first_row`, converting values of other types."""
        offsets, lengths, type_codes = self.table[first_row : self.row_count, _OFFSET:].T.copy()
        others = np.flatnonzero(type_codes != ARRAY_CODES[schema.dtype])
        for index, payload in zip(
            others.tolist(), self.get_payloads(others + first_row), strict=True
        ):
            data = b"" if payload is None else schema.convert(decode_payload(payload)).tobytes()
            offsets[index], lengths[index] = self._append_data(data), len(data)
        return offsets // schema.dtype.itemsize, (offsets + lengths) // schema.dtype.itemsize

    def _get_total_bytes(self) -> int:
        return self._used_bytes + self._object_bytes + self.row_count * _ROW_BYTES


@jit_no_alloc
def _move_data(table: Array, old_data: Array, new_data: Array) -> None:
    offset = 0
    for row in range(len(table)):
        source, destination = old_data[table[row, _OFFSET] :], new_data[offset:]
        for index in range(table[row, _LENGTH]):
            destination[index] = source[index]
        table[row, _OFFSET] = offset
        offset += (table[row, _LENGTH] + 7) & -8
