"""Reads a dense matrix whose rows and columns may have labels."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
lazy import polars as pl

from whofriends.protocol.base.types import Array
from whofriends.sim.readers.tables.cells import Cells, quote_value
from whofriends.sim.readers.tables.frame_table import check_cell_count
from whofriends.sim.readers.tables.headers import match_columns
from whofriends.sim.readers.tables.ids import (
    check_row_ids,
    normalize_ids,
    parse_ids,
    reject_aggregate,
)
from whofriends.sim.readers.tables.numbers import is_number, is_word
from whofriends.sim.readers.tables.table import Table


class LabelledMatrix(NamedTuple):
    values: Array
    row_labels: list[str] | None
    column_labels: list[str] | None
    line_numbers: Array


def is_label(cell: str) -> bool:
    """Return whether `cell` is a word or an IPv4 address."""
    return is_word(cell) or cell.count(".") == 3


def are_mostly_labels(cells: Sequence[str]) -> bool:
    """Return whether labels outnumber numbers, so that one typo does not make a row a header."""
    number_count = sum(is_number(cell) and not is_label(cell) for cell in cells)
    return sum(map(is_label, cells)) > number_count


def is_matrix_header(cells: Sequence[str], table: Table) -> bool:
    """Return whether `cells` are column labels. Only between blanks may the corner be omitted."""
    min_width = max(table.width - table.separator.isspace(), 2)
    return len(cells) >= min_width and are_mostly_labels(cells[1:])


def has_label_column(table: Table) -> bool:
    """Return whether the first column is a pandas index or holds mostly labels."""
    return table.index_column_count > 0 or are_mostly_labels([row[0] for row in table.sample])


def is_enumeration(cells: Sequence[str]) -> bool:
    """Return whether `cells` are 0, 1, 2… or 1, 2, 3…, as programs label rows and columns."""
    return any(list(cells) == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def find_named_label_column(table: Table, name_groups: Sequence[str]) -> int | None:
    """Return the one column, in any position, that has one of these names and distinct cells."""
    columns = match_columns(table.header or [], name_groups)
    if len(columns) != 1 or table.index_column_count:
        return None
    cells = [row[columns[0]] for row in table.sample]
    return columns[0] if len(set(cells)) == len(cells) and not set(cells) <= {"0", "1"} else None


def read_matrix(
    table: Table, label_column: int | None, parse_cells: Callable[[Cells], Array], row_role: str
) -> LabelledMatrix:
    """Return the values of `table`, whose `label_column` holds the id of each `row_role`.

    Raises `BadInput` for repeated labels, ragged rows or too many cells.
    """
    split = -1 if label_column is None else label_column
    ranges = [columns for columns in (range(split), range(split + 1, table.width)) if columns]
    if not ranges:
        raise table.origin.create_error("found labels but no values", table.line_number)
    value_blocks, line_number_blocks, row_count = [], [], 0
    labels: list[str] = []
    for rows in table.iter_rows():
        row_count += len(rows)
        check_cell_count(row_count, sum(map(len, ranges)), table.origin)
        parts = [parse_cells(rows.get_cells(columns)).reshape(len(rows), -1) for columns in ranges]
        value_blocks.append(np.hstack(parts))
        line_number_blocks.append(rows.line_numbers)
        if label_column is not None:
            labels += parse_ids(rows.get_column(label_column), row_role).to_list()
    line_numbers = np.concatenate(line_number_blocks)
    if labels:
        check_row_ids(labels, line_numbers, table.origin)
    elif table.row_labels is not None:
        labels = table.row_labels.to_list()
    column_labels = get_column_labels(table, list(chain.from_iterable(ranges)))
    return LabelledMatrix(np.concatenate(value_blocks), labels or None, column_labels, line_numbers)


def get_column_labels(table: Table, columns: Sequence[int]) -> list[str] | None:
    """Return the header's ids for `columns`. Raise `BadInput` for an empty or repeated one."""
    if table.header is None:
        return None
    names = [table.header[column] for column in columns]
    labels = normalize_ids(pl.Series(names, dtype=pl.String)).to_list()
    seen = set()
    for column, label in zip(columns, labels, strict=True):
        if not label or label in seen:
            cause = f"two columns are named {quote_value(label)}" if label else "it has no name"
            raise table.origin.create_error(cause, table.line_number, column)
        seen.add(label)
    reject_aggregate(table.header[-1], table.line_number, table.origin)
    return labels
