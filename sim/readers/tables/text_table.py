"""A delimited text table: locates its header and first row below any title, and its width."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, dropwhile
from statistics import multimode
from typing import NamedTuple

import numpy as np

from whofriends.sim.readers.options import TableOptions
from whofriends.sim.readers.tables.cells import Origin, quote_value
from whofriends.sim.readers.tables.headers import find_named_columns, resolve_skipped_columns
from whofriends.sim.readers.tables.numbers import is_number, is_word
from whofriends.sim.readers.tables.separators import WHITESPACE, infer_separator
from whofriends.sim.readers.tables.text_blocks import TextBlock
from whofriends.sim.readers.tables.text_rows import TextRows, split_rows

SAMPLE_ROW_COUNT = 100
MAX_COLUMNS = 250_000

type RowPredicate = Callable[[Sequence[str]], bool]


class _SampleRow(NamedTuple):
    line_number: int
    cells: list[str]

    @property
    def non_empty_cells(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def trimmed_cells(self) -> list[str]:
        return list(dropwhile(lambda cell: not cell, reversed(self.cells)))[::-1]


class TextTable:
    """Implements `table.Table` for delimited text, which it reads block by block."""

    index_column_count = 0
    row_labels = None

    def __init__(
        self,
        origin: Origin,
        options: TableOptions,
        first_block: TextBlock,
        later_blocks: Iterator[TextBlock],
    ) -> None:
        self.origin = origin
        self._options = options
        self.separator = options.separator or infer_separator(first_block, origin, options.escape)
        self._check_dialect()
        self._blocks = (
            split_rows(block, self.separator, options.escape, origin)
            for block in chain([first_block], later_blocks)
        )
        first_rows = next(self._blocks)
        self._first_rows = first_rows
        if first_rows.widths.max(initial=0) > MAX_COLUMNS:
            raise origin.create_error(f"tables are limited to {MAX_COLUMNS:,} columns")
        rows = [
            _SampleRow(int(line_number), first_rows.get_row(index))
            for index, line_number in enumerate(first_rows.line_numbers[:SAMPLE_ROW_COUNT])
        ]
        first_lines = first_block.text.split("\n", SAMPLE_ROW_COUNT)[:SAMPLE_ROW_COUNT]
        self.comments = [line for line in first_lines if line.startswith(("#", "%"))]
        self._sample = [row for row in rows if not _is_comment(row)]
        # Lines above the data, which may turn out to hold the header.
        self._preamble = [_strip_comment_marker(row) for row in rows if _is_comment(row)]
        self.header: list[str] | None = None
        self.line_number: int | None = None
        self.width = self.max_width = self._first_data_line = 0
        self.discard_rows(0)
        if options.skip:
            self._skip_columns(options.skip)

    @property
    def sample(self) -> list[list[str]]:
        return [(row.cells + [""] * self.width)[: self.width] for row in self._sample]

    @property
    def ragged_sample(self) -> list[list[str]]:
        """The rows of `sample` at their own lengths, without trailing empty cells."""
        return [row.trimmed_cells for row in self._sample]

    @property
    def is_header_unknown(self) -> bool:
        return self.header is None and self._options.header is None

    def find_header(self, is_header: RowPredicate) -> None:
        index = None if self._options.header is False else self._find_header_index(is_header)
        if index is not None:
            rows_above = self._sample[:index]
            self._warn_skipped([r for r in rows_above if len(r.non_empty_cells) >= self.width])
            self.discard_rows(index)
            self.consume_header()
            return
        title_count = next((i for i, row in enumerate(self._sample) if not self._is_title(row)), 0)
        titles = self._sample[:title_count]
        self.discard_rows(title_count)
        if self._options.header is not False:
            self._find_header_in_preamble(titles, is_header)
        self._warn_skipped([row for row in titles if row.line_number != self.line_number])
        if self._options.header and self.header is None:
            self.consume_header()

    def skip_to_row(self, is_first_row: RowPredicate, expected: str) -> None:
        """Skip any title above the first row that `is_first_row` accepts.

        Raises `BadInput`, naming what was `expected`, if data precedes that row.
        """
        for index, row in enumerate(self._sample):
            if is_first_row(row.non_empty_cells):
                self._warn_skipped(self._sample[:index])
                self.discard_rows(index)
                return
            if is_number(row.non_empty_cells[0]) or self._is_data(row):
                break
        raise self.origin.create_error(f"expected {expected}", row.line_number)

    def discard_rows(self, row_count: int) -> None:
        """Drop the first `row_count` rows, and infer `width` from the rest of the sample."""
        self._sample = self._sample[row_count:]
        if not self._sample:
            raise self.origin.create_error("found no rows of data at the start of the file")
        self.line_number = self._first_data_line = self._sample[0].line_number
        widths = [len(row.cells) for row in self._sample]
        self.max_width = max(widths)
        lower_modes = multimode(widths[len(widths) // 2 :])
        mode = next(width for width in multimode(widths) + lower_modes if width in lower_modes)
        self.width = min(mode, max(len(row.trimmed_cells) for row in self._sample))

    def consume_header(self) -> None:
        row = self._sample.pop(0)
        if not self._sample:
            raise self.origin.create_error("there are no rows below the header")
        self.line_number, self._first_data_line = row.line_number, row.line_number + 1
        self.header = row.trimmed_cells
        if self._omits_corner(row, self._sample):
            self.header.insert(0, "")
        self.width = len(self.header)

    def iter_rows(self, min_width: int | None = None, hint: str = "") -> Iterator[TextRows]:
        for rows in self.iter_ragged_rows():
            self.check_widths(rows, min_width or self.width, self.width, hint)
            yield rows

    def iter_ragged_rows(self) -> Iterator[TextRows]:
        """Yield blocks of data rows of any length, without comments and repeated headers."""
        has_rows = False
        for block in chain([self._first_rows], self._blocks):
            rows = _drop_comments(block.filter_rows(block.line_numbers >= self._first_data_line))
            rows = self._drop_repeated_headers(rows.drop_skipped_columns(self.origin))
            if len(rows):
                has_rows = True
                yield rows
        if not has_rows:
            raise self.origin.create_error("the header is repeated, but there are no other rows")

    def check_widths(self, rows: TextRows, min_width: int, max_width: int, hint: str = "") -> None:
        """Raise `BadInput`, ending in `hint`, at the first row whose width is out of range."""
        is_invalid = (rows.widths < min_width) | (rows.trimmed_widths > max_width)
        for index in np.flatnonzero(is_invalid)[:1]:
            width, line_number = rows.widths[index], int(rows.line_numbers[index])
            cause = f"expected {min_width if max_width == MAX_COLUMNS else max_width} cells"
            cause += f", found {width}"
            if width > max_width and self.separator == ",":
                cause += "; a cell that contains a comma needs quotes"
            if line_number == self.line_number:
                key = self.origin.qualify_key("skip_lines")
                cause += f"; if this line is not data, set {key} = {line_number}"
            raise self.origin.create_error(cause + hint, line_number)

    def _check_dialect(self) -> None:
        separator, escape = self.separator, self._options.escape
        if self._options.separator == "" or not set(separator).isdisjoint('"\r\n'):
            key = self.origin.qualify_key("separator")
            raise self.origin.create_error(f"{key} must not be empty, a quote or a line break")
        if escape is None:
            return
        if len(escape) != 1 or escape in f'" \r\n{separator}' or len(separator) != 1:
            cause = (
                f"{self.origin.qualify_key('escape')} = {escape!r} must be one character other "
                f"than a quote, a space or the separator {separator!r}, which must be one too"
            )
            raise self.origin.create_error(cause)

    def _skip_columns(self, skip: Sequence[str | int]) -> None:
        index = next((i for i, row in enumerate(self._sample) if not self._is_title(row)), 0)
        first_row = self._sample[index]
        for position, row in enumerate(self._sample[: index + 1]):
            is_names = len(row.cells) > 1 and all(map(is_word, row.cells))
            if is_names and self._omits_corner(row, self._sample[position + 1 :]):
                self._sample[position] = _SampleRow(row.line_number, ["", *row.cells])
        names = [entry for entry in skip if isinstance(entry, str)]
        headers = (
            row.cells
            for row in self._sample + self._preamble
            if all(find_named_columns(row.cells, name) for name in names)
        )
        header = next(headers, first_row.cells)
        skipped = resolve_skipped_columns(skip, header, self.max_width, self.origin)
        self.origin = replace(self.origin, skipped_columns=skipped)
        for rows in (self._sample, self._preamble):
            for row in rows:
                row.cells[:] = [cell for i, cell in enumerate(row.cells) if i not in skipped]
            rows[:] = [row for row in rows if row.non_empty_cells]
        self.discard_rows(0)

    def _omits_corner(self, header: _SampleRow, rows: list[_SampleRow]) -> bool:
        """Return whether `header` has no cell above the row labels, as in R and aligned text."""
        if self.separator not in (WHITESPACE, "\t") or len(header.cells) != self.width - 1:
            return False
        return len({row.cells[0] for row in rows}) == len(rows)

    def _find_header_index(self, is_header: RowPredicate) -> int | None:
        for index, row in enumerate(self._sample):
            cells = row.trimmed_cells
            # With whitespace as the separator, the words of a title look like cells.
            fits = self.separator != WHITESPACE or len(row.cells) <= self.width
            is_filled = len(row.non_empty_cells) >= min(self.width, 2)
            if fits and is_filled and len(cells) >= self.width - 1 and is_header(cells):
                return index
            if self._is_data(row):
                break
        return None

    def _find_header_in_preamble(self, titles: list[_SampleRow], is_header: RowPredicate) -> None:
        """Find a header that is a comment (NumPy's `savetxt`), or has spaces instead of tabs."""
        rows = [row for row in self._preamble + titles if row.line_number < self._first_data_line]
        for row in sorted(rows)[-1:]:
            names = row.non_empty_cells
            if self.separator == "\t" and len(names) != self.width:
                names = " ".join(names).split()
            if len(names) == self.width and all(map(is_word, names)) and is_header(names):
                self.header, self.line_number = names, row.line_number

    def _warn_skipped(self, rows: list[_SampleRow]) -> None:
        """Log titles that might instead be malformed rows."""
        for row in rows:
            cause = f"skipped {quote_value(' '.join(row.non_empty_cells))} as a title"
            self.origin.log_warning(cause, row.line_number)

    def _is_data(self, row: _SampleRow) -> bool:
        return len(row.non_empty_cells) >= self.width and any(map(is_number, row.cells))

    def _is_title(self, row: _SampleRow) -> bool:
        cells = row.non_empty_cells
        number_count = sum(map(is_number, cells))
        if self.separator == WHITESPACE:
            is_short_row = number_count > 0 and len(cells) == self.width - 1
            is_prose = sum(map(is_word, cells)) >= max(number_count, 1)
            is_title = is_prose and not is_short_row and len(cells) != self.width
            return is_title and not self._is_edge(row)
        has_other_width = len(row.cells) != self.width or len(cells) == 1 < self.width
        is_key_value = cells[0].endswith(":") and len(cells) == 2
        return is_word(cells[0]) and (is_key_value or (has_other_width and not number_count))

    def _is_edge(self, row: _SampleRow) -> bool:
        """Return whether `row` has NetworkX attributes, or shares an id with a later row."""
        later_rows = self._sample[max(len(self._sample) // 2, self._sample.index(row) + 1) :]
        later_ids = {cell for other in later_rows for cell in other.cells[:3] if is_word(cell)}
        has_attributes = any(cell.startswith("{") for cell in row.cells[2:3])
        return has_attributes or not later_ids.isdisjoint(row.cells[:2])

    def _drop_repeated_headers(self, rows: TextRows) -> TextRows:
        """Drop copies of the header, which concatenated files contain."""
        if not self.header or not self.header[0]:
            return rows
        is_kept = np.ones(len(rows), bool)
        for index in (rows.get_column(0).values == self.header[0]).arg_true():
            is_kept[index] = _SampleRow(0, rows.get_row(index)).trimmed_cells != self.header
        return rows.filter_rows(is_kept)


def _drop_comments(rows: TextRows) -> TextRows:
    first_cells = rows.get_column(0).values
    is_kept = np.ones(len(rows), bool)
    for index in (first_cells.str.starts_with("#") | first_cells.str.starts_with("%")).arg_true():
        is_kept[index] = not _is_comment(_SampleRow(0, rows.get_row(index)))
    return rows.filter_rows(is_kept)


def _is_comment(row: _SampleRow) -> bool:
    """Return whether `row` is a comment. `#tag,7,4` is data: an id may start with the marker."""
    first_cell = row.cells[0]
    if not first_cell.startswith(("#", "%")):
        return False
    return len(row.non_empty_cells) == 1 or first_cell.lstrip("#%")[:1] in ("", " ")


def _strip_comment_marker(row: _SampleRow) -> _SampleRow:
    first_cell = row.cells[0].lstrip("#% ")
    return _SampleRow(row.line_number, ([first_cell] if first_cell else []) + row.cells[1:])
