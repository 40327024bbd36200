"""Reads a 0/1 matrix with a row per user and a column per object."""

import re
from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.sim.readers.options import TableOptions
from whofriends.sim.readers.tables.cells import Cells, quote_value
from whofriends.sim.readers.tables.headers import match_columns
from whofriends.sim.readers.tables.matrix import (
    find_named_label_column,
    has_label_column,
    is_enumeration,
    is_label,
    is_matrix_header,
    read_matrix,
)
from whofriends.sim.readers.tables.numbers import NumberParser, is_number
from whofriends.sim.readers.tables.table import Table, open_table

_USER_NAMES = ["user player peer person name id"]


class GradeMatrix(NamedTuple):
    matrix: Array
    users: list[str] | None
    objects: list[str] | None


def read_grades(source: object, options: TableOptions | None = None) -> GradeMatrix:
    """Return the grades as uint8, with any labels. Raise `BadInput` for a cell not 0 or 1."""
    table = open_table(source, options or TableOptions())
    table.find_header(lambda cells: is_matrix_header(cells, table))
    if _has_bit_strings(table):
        return _read_bit_strings(table)
    if table.is_header_unknown and _has_numeric_header(table):
        table.consume_header()
    parser = NumberParser(table.separator)

    def parse_grades(cells: Cells) -> Array:
        values = parser.parse_lenient(cells)
        cells.reject_where((values != 0) & (values != 1), "expected 0 or 1, found {}")
        return values.astype(np.uint8)

    user_column = 0 if _has_user_column(table) else find_named_label_column(table, _USER_NAMES)
    matrix = read_matrix(table, user_column, parse_grades, "user")
    return GradeMatrix(matrix.values, matrix.row_labels, matrix.column_labels)


def _has_numeric_header(table: Table) -> bool:
    """Return whether the first row holds numeric object ids, which unlike grades are distinct."""
    corner, *objects = first_row = table.sample[0]
    if len(first_row) > 3 and is_enumeration(first_row):  # 0,1,2 may be a row with a typo
        return True
    are_distinct = len(set(objects)) == len(objects) and not set(objects) <= {"0", "1"}
    return are_distinct and (not corner or bool(match_columns([corner], _USER_NAMES)))


def _has_user_column(table: Table) -> bool:
    if table.header and (not table.header[0] or match_columns(table.header[:1], _USER_NAMES)):
        return True
    cells = [row[0] for row in table.sample]
    are_numeric_ids = all(map(str.isdigit, cells)) and len(set(cells)) == len(cells) > 3
    return are_numeric_ids or has_label_column(table)


def _has_bit_strings(table: Table) -> bool:
    """Return whether each row is written as one cell such as 0101, after an optional label."""
    cells = [row[-1] for row in table.sample]
    bit_string_count = sum(re.fullmatch(r"[01]{2}\w*", cell) is not None for cell in cells)
    return table.width <= 2 and 2 * bit_string_count > len(cells)


def _read_bit_strings(table: Table) -> GradeMatrix:
    first_cell = table.sample[0][-1]
    if table.is_header_unknown and is_label(first_cell) and not is_number(first_cell[0]):
        table.consume_header()
    object_count = len(table.sample[0][-1])

    def parse_grades(cells: Cells) -> Array:
        text = cells.to_text()
        for row in (text.str.len_chars() != object_count).arg_true()[:1]:
            raise cells.create_error(row, f"expected {object_count} grades, found {len(text[row])}")
        for row in text.str.contains("[^01]").arg_true()[:1]:
            index = object_count - len(text[row].lstrip("01"))
            cause = f"expected 0 or 1, found {quote_value(text[row][index])} as grade {index + 1}"
            raise table.origin.create_error(cause, int(cells.line_numbers[row]))
        return np.frombuffer(text.str.join().item().encode(), np.uint8) - ord("0")

    matrix = read_matrix(table, 0 if table.width == 2 else None, parse_grades, "user")
    return GradeMatrix(matrix.values, matrix.row_labels, None)
