"""Reads latencies between hosts, from a square matrix or from rows of source, target and value."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.sim.readers.options import LatencyOptions
from whofriends.sim.readers.tables.cells import MISSING_VALUES, Cells
from whofriends.sim.readers.tables.frame_table import FrameTable, check_cell_count
from whofriends.sim.readers.tables.headers import (
    count_roles,
    find_role_columns,
    format_names,
    match_columns,
)
from whofriends.sim.readers.tables.ids import encode_ids, merge_ids, parse_ids
from whofriends.sim.readers.tables.matrix import (
    LabelledMatrix,
    find_named_label_column,
    has_label_column,
    is_enumeration,
    is_label,
    is_matrix_header,
    read_matrix,
)
from whofriends.sim.readers.tables.numbers import NumberParser, is_number
from whofriends.sim.readers.tables.table import Table, open_table
from whofriends.sim.readers.tables.times import strip_time_units

_HOST_NAMES = {
    "source": ("source src from origin sender sourcehost srchost srcip",),
    "target": ("target dst dest destination to receiver targethost dsthost dstip",),
}
_VALUE_NAMES = (
    "latency rtt delay ping value",
    "avg average mean avgrtt meanrtt rttavg rttmean avglatency meanlatency",
    "median medianrtt medianlatency",
)
_LABEL_NAMES = ["host site node peer name id"]
_NOT_MEASURED = -1


def read_latency_matrix(source: object, options: LatencyOptions | None = None) -> Array:
    """Return a square array in the source's unit, whose row i holds the latencies from host i.

    NaN marks a latency that was not measured: a missing value, -1, or 0 off the diagonal.
    Raises `BadInput` if the source is malformed or ambiguous.
    """
    options = options or LatencyOptions()
    table = open_table(source, options)
    table.find_header(partial(_is_header, table))
    layout = options.layout or _infer_layout(table)
    parser = NumberParser(table.separator)
    matrix = _read_pairs(table, parser) if layout == "pairs" else _read_square(table, parser)
    off_diagonal = ~np.eye(len(matrix), dtype=bool)
    matrix[(matrix == 0) & off_diagonal] = np.nan
    if np.isnan(matrix[off_diagonal]).all():
        raise table.origin.create_error("it holds no latency between two different hosts")
    return matrix


def _is_header(table: Table, cells: Sequence[str]) -> bool:
    is_unmeasured_pair = len(cells) > 1 and cells[-1].lower() in MISSING_VALUES
    is_matrix = is_matrix_header(cells, table) and not is_unmeasured_pair
    return is_matrix or count_roles(cells, _HOST_NAMES) == 2


def _infer_layout(table: Table) -> str:
    if count_roles(table.header or [], _HOST_NAMES) == 2:
        return "pairs"
    rows = table.sample
    if table.width != 3 or (isinstance(table, FrameTable) and table.is_sparse):
        return "matrix"
    hosts = [cell for row in rows for cell in row[:2]]
    has_value_name = match_columns(strip_time_units(table.header or [])[2:], _VALUE_NAMES)
    if has_value_name or all(map(is_label, hosts)):
        return "pairs"
    if not all(re.fullmatch(r"\d+(\.0+)?", host) for host in hosts):
        return "matrix"
    if len(rows) > 4 or (len(rows) == 4 and not is_enumeration(rows[0])):
        return "pairs"
    pairs = {(row[0], row[1]) for row in rows if row[0] != row[1]}
    offset = int(len(rows) == 2 and is_enumeration([row[0] for row in rows]))  # of the row labels
    has_zero_diagonal = all(
        re.fullmatch(r"[0.]*", row[i + offset]) for i, row in enumerate(rows[:3])
    )
    if len(rows) == len(pairs) == 3 - offset and not has_zero_diagonal:
        key = table.origin.qualify_key("layout")
        cause = f'these rows may be a matrix or pairs; set {key} = "matrix" or "pairs"'
        raise table.origin.create_error(cause, table.line_number)
    return "matrix"


def _parse_latencies(parser: NumberParser, cells: Cells) -> Array:
    values = parser.parse_optional(cells, "a latency")
    values[values == _NOT_MEASURED] = np.nan
    cells.reject_where(values < 0, "{} is negative; only -1 marks a missing latency")
    return values


def _read_pairs(table: Table, parser: NumberParser) -> Array:
    """Return the matrix of each pair's mean measurement, with hosts in the order of their ids."""
    columns = _find_pair_columns(table)
    hosts, value_blocks = [], []
    for rows in table.iter_rows():
        hosts += [encode_ids(parse_ids(rows.get_column(columns[r]), r)) for r in _HOST_NAMES]
        value_blocks.append(_parse_latencies(parser, rows.get_column(columns["value"])))
    ids, codes = merge_ids(hosts)
    host_count, values = len(ids), np.concatenate(value_blocks)
    check_cell_count(host_count, host_count, table.origin)
    cells = np.concatenate(codes[0::2]).astype(np.int64) * host_count + np.concatenate(codes[1::2])
    cells, values = cells[values > 0], values[values > 0]
    totals = np.bincount(cells, values, host_count**2)
    counts = np.bincount(cells, minlength=host_count**2)
    return np.where(counts, totals / np.maximum(counts, 1), np.nan).reshape(host_count, -1)


def _find_pair_columns(table: Table) -> dict[str, int]:
    origin, header = table.origin, table.header or []
    columns = find_role_columns(header, _HOST_NAMES, origin, table.line_number)
    if len(columns) < 2:
        columns = {"source": 0, "target": 1}
    candidates = [column for column in range(table.width) if column not in columns.values()]
    if len(candidates) > 1 and header:
        named = match_columns(strip_time_units(header), _VALUE_NAMES)
        candidates = named or [column for column in candidates if header[column]]
    if len(candidates) != 1:
        description = format_names(header) if header else f"{table.width} columns"
        cause = f"expected source, target and one column of latencies, found {description}"
        hint = f"; list any others in {origin.qualify_key('skip')}"
        raise origin.create_error(cause + hint, table.line_number)
    return columns | {"value": candidates[0]}


def _read_square(table: Table, parser: NumberParser) -> Array:
    if table.is_header_unknown and _has_numeric_header(table):
        table.consume_header()
    is_labelled = has_label_column(table) or (table.header is not None and _has_corner(table))
    label_column = 0 if is_labelled else find_named_label_column(table, _LABEL_NAMES)
    matrix = read_matrix(table, label_column, partial(_parse_latencies, parser), "host")
    values = matrix.values
    height, width = values.shape
    if height == width + 1 and matrix.column_labels is None and _is_index_vector(values[0]):
        return values[1:]
    if width == height + 1 and matrix.row_labels is None and _is_index_vector(values[:, 0]):
        return values[:, 1:].copy()
    if height != width:
        cause = (
            f"expected a square matrix, found {height} rows of {width} latencies; for rows of "
            f'source, target and value, set {table.origin.qualify_key("layout")} = "pairs"'
        )
        raise table.origin.create_error(cause, int(matrix.line_numbers[min(width, height - 1)]))
    return _align_columns(matrix, table)


def _has_numeric_header(table: Table) -> bool:
    """Return whether the first row repeats the first column, and so holds numeric host ids."""
    (corner, *hosts), *rows = table.sample
    if not rows or not hosts or is_number(corner):
        return False
    matches_column = all(row[0] == host for row, host in zip(rows, hosts, strict=False))
    if is_label(corner):
        return matches_column
    # So does the first row of a symmetric matrix with an empty diagonal.
    has_diagonal = rows[0][1].lower() not in MISSING_VALUES
    return matches_column and (has_diagonal or (len(hosts) > 1 and is_enumeration(hosts)))


def _has_corner(table: Table) -> bool:
    """Return whether the header's first cell is above numeric row labels."""
    corner, *hosts = table.header or [""]
    return not corner or (is_label(corner) and all(row[0] in hosts for row in table.sample))


def _align_columns(matrix: LabelledMatrix, table: Table) -> Array:
    """Return the values with the columns in the order of the row labels."""
    row_labels = matrix.row_labels or []
    column_labels = matrix.column_labels or []
    if not column_labels and table.row_labels is not None:
        column_labels = [str(column) for column in range(table.width)]  # pandas' default names
    column_of = {host: column for column, host in enumerate(column_labels)}
    unmatched_rows = [row for row, host in enumerate(row_labels) if host not in column_of]
    if len(unmatched_rows) == len(row_labels) or (unmatched_rows and is_enumeration(row_labels)):
        return matrix.values
    if unmatched_rows:
        line_number = int(matrix.line_numbers[unmatched_rows[0]])
        raise table.origin.create_error("this host has no column", line_number)
    return matrix.values[:, [column_of[host] for host in row_labels]]


def _is_index_vector(values: Array) -> bool:
    return is_enumeration([f"{value:g}" for value in values])
