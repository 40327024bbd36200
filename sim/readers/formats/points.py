"""Reads coordinates: a row per peer, with an optional id."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.sim.readers.options import TableOptions
from whofriends.sim.readers.tables.headers import find_role_columns, match_columns
from whofriends.sim.readers.tables.ids import check_row_ids, parse_ids
from whofriends.sim.readers.tables.matrix import has_label_column, is_enumeration, is_label
from whofriends.sim.readers.tables.numbers import NumberParser, is_number
from whofriends.sim.readers.tables.table import Table, open_table

_ID_NAMES = ("id peer node host user point", "name label")
_AXIS_NAMES = ("x", "y", "z")


class Points(NamedTuple):
    ids: list[str] | None
    coordinates: Array


def read_points(source: object, options: TableOptions | None = None) -> Points:
    """Return the ids, if any, and every other numeric column as a coordinate.

    Raises `BadInput` for a missing coordinate, a repeated id or an ambiguous first row or column.
    """
    table = open_table(source, options or TableOptions())
    table.find_header(_is_header)
    id_column = _find_id_column(table)
    axes = _find_coordinate_columns(table, id_column)
    parser = NumberParser(table.separator)
    blocks, line_numbers = [], []
    ids: list[str] = []
    for rows in table.iter_rows():
        columns = [parser.parse_required(rows.get_column(axis), "a coordinate") for axis in axes]
        blocks.append(np.column_stack(columns))
        line_numbers.append(rows.line_numbers)
        if id_column is not None:
            ids += parse_ids(rows.get_column(id_column), "id").to_list()
    if ids:
        check_row_ids(ids, np.concatenate(line_numbers), table.origin)
    elif table.row_labels is not None:
        ids = table.row_labels.to_list()
    coordinates = np.concatenate(blocks)
    if table.is_header_unknown and table.sample[0] == [str(len(coordinates) - 1), "2"]:
        skip_key, header_key = map(table.origin.qualify_key, ["skip_lines", "header"])
        cause = (
            "this line may hold the counts of points and dimensions; "
            f"if so, set {skip_key} = {table.line_number}, and otherwise {header_key} = false"
        )
        raise table.origin.create_error(cause, table.line_number)
    return Points(ids or None, coordinates)


def _is_header(cells: Sequence[str]) -> bool:
    starts_with_id = not cells[0] or bool(match_columns(cells[:1], _ID_NAMES))
    return (starts_with_id and is_enumeration(cells[1:])) or all(map(is_label, filter(None, cells)))


def _find_id_column(table: Table) -> int | None:
    header = table.header or []
    columns = find_role_columns(header, {"id": _ID_NAMES}, table.origin, table.line_number)
    if columns:
        return columns["id"]
    if header and header[0].lower() in _AXIS_NAMES and table.index_column_count:
        return None
    if has_label_column(table) or (header and not header[0]):
        return 0
    first_cells = [row[0] for row in table.sample]
    is_counter = len(first_cells) > 2 and is_enumeration(first_cells)
    if is_counter and not header and table.separator and table.width > 1:
        cause = (
            "the first column may hold ids or coordinates; add a header such as id,x,y or "
            f"x,y,z, or set {table.origin.qualify_key('skip')} = [1]"
        )
        raise table.origin.create_error(cause, table.line_number)
    return None


def _find_coordinate_columns(table: Table, id_column: int | None) -> list[int]:
    """Return x, y and z first, and then the other columns, except index and named text columns."""
    axes = [column for column in range(table.width) if column != id_column]
    if header := table.header:
        named_axes = [column for name in _AXIS_NAMES for column in match_columns(header, [name])]
        axes = named_axes + [
            column
            for column in axes
            if column >= table.index_column_count
            and column not in named_axes
            and header[column]
            and not _is_text_column(table, column)
        ]
    if not axes:
        raise table.origin.create_error("found ids but no coordinates", table.line_number)
    return axes


def _is_text_column(table: Table, column: int) -> bool:
    cells = [row[column] for row in table.sample]
    return any(map(is_label, cells)) and not any(map(is_number, cells))
