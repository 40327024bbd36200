"""Splits a block of text into rows of cells."""

import csv
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
lazy import polars as pl

from whofriends.protocol.base.types import Array
from whofriends.sim.readers.tables.cells import Cells, Origin, Series
from whofriends.sim.readers.tables.separators import WHITESPACE
from whofriends.sim.readers.tables.text_blocks import TextBlock

_PADDING = " \t\xa0\u202f\u200b\ufeff"


@dataclass(frozen=True)
class TextRows:
    """Ragged rows. Row r is on `line_numbers[r]`, and has `widths[r]` cells from `starts[r]`."""

    origin: Origin
    values: Series  # ends with one extra "", which pads short rows
    line_numbers: Array
    starts: Array
    widths: Array
    trimmed_widths: Array  # without trailing empty cells

    def __len__(self) -> int:
        return len(self.line_numbers)

    def filter_rows(self, mask: Array) -> TextRows:
        """Return the rows for which `mask` is true."""
        if mask.all():
            return self
        return replace(
            self,
            line_numbers=self.line_numbers[mask],
            starts=self.starts[mask],
            widths=self.widths[mask],
            trimmed_widths=self.trimmed_widths[mask],
        )

    def drop_skipped_columns(self, origin: Origin) -> TextRows:
        """Return the rows without `origin.skipped_columns`, and without rows that become blank."""
        if not origin.skipped_columns or not len(self):
            return self
        row_indices = np.repeat(np.arange(len(self)), self.widths)
        columns = np.arange(len(row_indices)) - (self.widths.cumsum() - self.widths)[row_indices]
        is_kept = ~np.isin(columns, origin.skipped_columns)
        values = self.values.gather((self.starts[row_indices] + columns)[is_kept])
        widths = np.bincount(row_indices[is_kept], minlength=len(self))
        return _create_rows(origin, values, self.line_numbers[widths > 0], widths[widths > 0])

    def get_row(self, index: int) -> list[str]:
        """Return the cells of row `index`."""
        return self.values.slice(int(self.starts[index]), int(self.widths[index])).to_list()

    def get_column(self, index: int) -> Cells:
        """Return the cells of column `index`."""
        return self.get_cells(range(index, index + 1))

    def get_cells(self, columns: range) -> Cells:
        """Return the cells of `columns`. Cells beyond the end of a row are empty."""
        offsets = np.arange(columns.start, columns.stop)
        indices = self.starts[:, None] + offsets
        if (self.widths < columns.stop).any():
            indices[offsets >= self.widths[:, None]] = len(self.values) - 1
        return Cells(self.values.gather(indices.ravel()), self.origin, self.line_numbers, columns)


def split_rows(block: TextBlock, separator: str, escape: str | None, origin: Origin) -> TextRows:
    """Return the non-blank rows of `block`. Raise `BadInput` for malformed quoting.

    polars splits the lines; the slower `csv` module is used only where quotes or escapes need it.
    """
    lines = pl.Series([block.text]).str.split("\n")[0]
    if separator == WHITESPACE:
        lines = lines.str.strip_chars(_PADDING).str.replace_all(r"[ \t]{2,}|\t", " ")
    cell_lists = lines.str.split(separator)
    values = _strip_padding(cell_lists.explode(), block)
    widths = cell_lists.list.len().to_numpy().astype(np.int64)
    line_numbers = np.arange(block.line_number, block.line_number + len(lines))
    has_escapes = escape is not None and escape in block.text
    if has_escapes or '"' in block.text:
        if not has_escapes and values.str.contains(r'^(?:"[^"]*"|[^"].*|)$').all():
            values = values.zip_with(~values.str.starts_with('"'), values.str.strip_chars('"'))
        elif len(separator) == 1:  # files with a separator such as "::" have no quoting
            values, widths, line_numbers = _parse_csv(lines, separator, escape, block, origin)
        values = _strip_padding(values, block)
    return _create_rows(origin, values, line_numbers, widths)


def _create_rows(origin: Origin, values: pl.Series, line_numbers: Array, widths: Array) -> TextRows:
    starts, trimmed_widths = np.cumsum(widths) - widths, widths
    is_filled = (values != "").to_numpy()
    if not is_filled.all():
        ends = np.maximum.reduceat(np.where(is_filled, np.arange(1, len(values) + 1), 0), starts)
        trimmed_widths = np.maximum(ends - starts, 0)
    values = values.append(pl.Series([""])).rechunk()
    rows = TextRows(origin, values, line_numbers, starts, widths, trimmed_widths)
    return rows.filter_rows(trimmed_widths > 0)


def _strip_padding(values: pl.Series, block: TextBlock) -> pl.Series:
    has_padding = any(character in block.text for character in _PADDING)
    return values.str.strip_chars(_PADDING) if has_padding else values


def _parse_csv(
    lines: pl.Series, separator: str, escape: str | None, block: TextBlock, origin: Origin
) -> tuple[pl.Series, Array, Array]:
    reader = csv.reader(
        (line + "\n" for line in lines.to_list()),
        delimiter=separator,
        escapechar=escape,
        skipinitialspace=True,
        strict=True,
    )
    rows, line_numbers = [], [block.line_number]
    try:
        for row in reader:
            rows.append(row or [""])
            line_numbers.append(block.line_number + reader.line_num)
    except csv.Error as error:
        cause = f"a quote is not closed, or text follows it ({error})"
        if not escape and '\\"' in block.text:
            cause += f"; if a backslash escapes quotes, set {origin.qualify_key('escape')} = '\\'"
        raise origin.create_error(cause, line_numbers[-1]) from None
    values = pl.Series(list(chain.from_iterable(rows)), dtype=pl.String)
    return values, np.fromiter(map(len, rows), np.int64), np.array(line_numbers[:-1])
