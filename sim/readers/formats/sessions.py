"""Reads a churn trace: the intervals in which each host was up."""

from typing import NamedTuple

import msgspec
import numpy as np

from whofriends.protocol.base.settings import MAX_DURATION_MS
from whofriends.protocol.base.types import NEVER, Array
from whofriends.sim.readers.options import TableOptions
from whofriends.sim.readers.tables.cells import Cells, Origin, quote_value
from whofriends.sim.readers.tables.headers import count_roles, find_role_columns, format_names
from whofriends.sim.readers.tables.ids import (
    EncodedIds,
    check_row_ids,
    encode_ids,
    merge_ids,
    parse_ids,
    reject_aggregate,
)
from whofriends.sim.readers.tables.numbers import NumberParser, is_number
from whofriends.sim.readers.tables.separators import WHITESPACE
from whofriends.sim.readers.tables.table import Table, open_table, reject_options, unwrap_source
from whofriends.sim.readers.tables.text_rows import TextRows
from whofriends.sim.readers.tables.text_table import TextTable
from whofriends.sim.readers.tables.times import TimeParser, parse_time_unit, strip_time_units

_OPEN_ENDED_WORDS = ("never", "inf", "infinity")
_ROLE_NAMES = {
    "peer": ("peer host node", "id name user client machine"),
    "up": ("up upat start starttime join joined jointime begin", "from online login arrival"),
    "down": ("down downat end endtime leave left leavetime stop", "to offline logout departure"),
}
# The years 2000 and 2050 as a spreadsheet's serial day numbers.
_MIN_SERIAL_DAY, _MAX_SERIAL_DAY = 36_526, 54_789


class Sessions(NamedTuple):
    """Host `hosts[host_indices[i]]` is up from `up_ms[i]` until `down_ms[i]`, which may be `NEVER`.

    Sessions are sorted by host and time, and neither overlap nor touch.
    """

    hosts: list[str]
    host_indices: Array
    up_ms: Array
    down_ms: Array


class _SessionBlocks(NamedTuple):
    """Sessions in the file's order, as one array per block. NaN in `down_ms` means never."""

    hosts: list[EncodedIds]
    up_ms: list[Array]
    down_ms: list[Array]
    line_numbers: list[Array]
    has_dates: bool = False


def read_sessions(source: object, options: TableOptions | None = None) -> Sessions:
    """Return the sessions of a table or an .avt file. Raise `BadInput` for invalid ones."""
    source, options = unwrap_source(source), options or TableOptions()
    is_avt = isinstance(source, str) and source.lower().endswith((".avt", ".avt.gz"))
    if is_avt and options.separator is None:
        options = msgspec.structs.replace(options, separator=WHITESPACE)
    table = open_table(source, options)
    if is_avt and isinstance(table, TextTable):
        reject_options(options, ["header"], table.origin, "an .avt file")
        return _normalize_sessions(_read_avt(table), table.origin)
    return _normalize_sessions(_read_columns(table), table.origin)


def _read_columns(table: Table) -> _SessionBlocks:
    table.find_header(lambda cells: count_roles(strip_time_units(cells), _ROLE_NAMES) >= 2)
    peer, up, down = _find_columns(table)
    header = table.header or [""] * table.width
    up_unit_ms, down_unit_ms = parse_time_unit(header[up]), parse_time_unit(header[down])
    parser = TimeParser(table.separator, 1, None, "write dates as 2024-02-01")
    hosts, line_numbers = [], []
    for rows in table.iter_rows(min_width=max(peer, up) + 1):
        ids = parse_ids(rows.get_column(peer), "peer")
        hosts.append(encode_ids(ids))
        parser.add_cells(rows.get_column(up), unit_ms=up_unit_ms or 1000)
        parser.add_cells(
            rows.get_column(down), unit_ms=down_unit_ms or 1000, missing_words=_OPEN_ENDED_WORDS
        )
        line_numbers.append(rows.line_numbers)
    reject_aggregate(ids[-1], line_numbers[-1][-1], table.origin)
    blocks = parser.get_blocks()
    if not parser.has_dates and not up_unit_ms and _are_serial_days(np.concatenate(blocks) / 1000):
        cause = (
            "the times look like a spreadsheet's days; save them as dates, or name a unit: up (s)"
        )
        raise table.origin.create_error(cause, line_numbers[0][0])
    return _SessionBlocks(hosts, blocks[0::2], blocks[1::2], line_numbers, bool(parser.has_dates))


def _are_serial_days(numbers: Array) -> bool:
    return bool(np.nanmin(numbers) >= _MIN_SERIAL_DAY and np.nanmax(numbers) < _MAX_SERIAL_DAY)


def _find_columns(table: Table) -> tuple[int, int, int]:
    """Return the indices of the columns peer, up and down."""
    origin = table.origin
    if table.header is None:
        if isinstance(table, TextTable) and table.width == 2 and table.max_width > 2:
            table.width = 3  # most sampled rows omit the down time
        if table.width != 3:
            cause = f"expected the three columns peer, up and down, found {table.width}"
            hint = f"; list the others in {origin.qualify_key('skip')}" * (table.width > 3)
            raise origin.create_error(cause + hint, table.line_number)
        return 0, 1, 2
    names = strip_time_units(table.header)
    columns = find_role_columns(names, _ROLE_NAMES, origin, table.line_number)
    if set(columns) == {"up", "down"} and table.width == 3:
        (columns["peer"],) = {0, 1, 2} - set(columns.values())
    if len(columns) < 3:
        cause = f"expected columns named peer, up and down, found {format_names(table.header)}"
        raise origin.create_error(cause, table.line_number)
    return columns["peer"], columns["up"], columns["down"]


def _read_avt(table: TextTable) -> _SessionBlocks:
    """Read a line per host: its id, a count, and that many start and end times in seconds."""
    table.skip_to_row(lambda cells: any(map(is_number, cells[1:2])), "an id and a session count")
    parser, sessions = NumberParser(WHITESPACE), _SessionBlocks([], [], [], [])
    host_ids: list[str] = []
    host_line_numbers = []
    for rows in table.iter_ragged_rows():
        ids = parse_ids(rows.get_column(0), "host")
        counts = _parse_session_counts(rows, parser)
        host_ids += ids.to_list()
        host_line_numbers.append(rows.line_numbers)
        row_indices = np.repeat(np.arange(len(rows)), counts)
        line_numbers = rows.line_numbers[row_indices]
        session_indices = np.arange(len(row_indices)) - (counts.cumsum() - counts)[row_indices]
        up_cells = rows.starts[row_indices] + 2 + 2 * session_indices
        for offset, blocks in enumerate((sessions.up_ms, sessions.down_ms)):
            cells = Cells(rows.values.gather(up_cells + offset), table.origin, line_numbers, None)
            blocks.append(1000 * parser.parse_required(cells, "a time in seconds"))
        categories, codes = encode_ids(ids)
        sessions.hosts.append(EncodedIds(categories, codes[row_indices]))
        sessions.line_numbers.append(line_numbers)
    check_row_ids(host_ids, np.concatenate(host_line_numbers), table.origin)
    return sessions


def _parse_session_counts(rows: TextRows, parser: NumberParser) -> Array:
    counts = parser.parse_required(rows.get_column(1), "the number of sessions")
    time_counts = rows.trimmed_widths - 2
    for row in np.flatnonzero((2 * counts != time_counts) | (counts % 1 != 0))[:1]:
        cause = f"{counts[row]:g} sessions need {2 * counts[row]:g} times, found {time_counts[row]}"
        raise rows.origin.create_error(cause, int(rows.line_numbers[row]))
    return counts.astype(np.int64)


def _normalize_sessions(blocks: _SessionBlocks, origin: Origin) -> Sessions:
    """Validate, shift to the trace's start, sort, and merge adjacent sessions."""
    ids, codes = merge_ids(blocks.hosts)
    hosts, line_numbers = np.concatenate(codes), np.concatenate(blocks.line_numbers)
    up_ms, down_ms = np.concatenate(blocks.up_ms), np.concatenate(blocks.down_ms)
    if (up_ms == down_ms).all():
        raise origin.create_error("no host is ever up")
    is_absolute = blocks.has_dates or up_ms.min() > MAX_DURATION_MS  # dates or Unix times
    start_ms = up_ms.min() if is_absolute else 0
    up_ms, down_ms = np.round(up_ms - start_ms), np.round(down_ms - start_ms)
    for is_invalid, cause in (
        (up_ms < 0, "the session starts before time 0"),
        (down_ms < up_ms, "the session ends before it starts"),
        (np.fmax(up_ms, down_ms) > MAX_DURATION_MS, "a trace is limited to ten years"),
    ):
        if is_invalid.any():
            raise origin.create_error(cause, int(line_numbers[np.argmax(is_invalid)]))
    down_ms = np.nan_to_num(down_ms, nan=NEVER)
    order = np.lexsort((down_ms, up_ms, hosts))
    hosts, line_numbers = hosts[order], line_numbers[order]
    up_ms, down_ms = up_ms[order].astype(np.int64), down_ms[order].astype(np.int64)
    is_same_host = hosts[1:] == hosts[:-1]
    for index in np.flatnonzero(is_same_host & (up_ms[1:] < down_ms[:-1]))[:1]:
        host, location = quote_value(ids[hosts[index]]), f"{origin.unit} {line_numbers[index]}"
        cause = f"a session of {host} overlaps one on {location}"
        raise origin.create_error(cause, int(line_numbers[index + 1]))
    has_gap = ~is_same_host | (up_ms[1:] > down_ms[:-1])
    is_first, is_last = np.r_[True, has_gap], np.r_[has_gap, True]
    hosts, up_ms, down_ms = hosts[is_first], up_ms[is_first], down_ms[is_last]
    has_length = down_ms > up_ms
    return Sessions(ids.tolist(), hosts[has_length], up_ms[has_length], down_ms[has_length])
