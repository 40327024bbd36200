"""Cell values with their source location, so that an error can name the line and column."""

import logging
from dataclasses import dataclass, replace

import numpy as np
lazy import polars as pl

from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.base.types import Array

type Series = pl.Series  # for field annotations, which would otherwise import polars eagerly

# What spreadsheets, R, pandas and databases write for a missing value, in lower case.
MISSING_VALUES = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "-", "–", "—", "?")
_MAX_QUOTED_LENGTH = 40
_logger = logging.getLogger("whofriends")


@dataclass(frozen=True)
class Origin:
    """The source that errors refer to: a file, with lines, or an in-memory table, with rows."""

    name: str
    unit: str = "line"
    options_key: str = "columns"  # the scenario table that holds this source's `TableOptions`
    skipped_columns: tuple[int, ...] = ()  # ascending indices in the source

    def create_error(
        self, cause: str, line_number: int | None = None, column: int | None = None
    ) -> BadInput:
        """Return an error at the 1-based `line_number` and the 0-based, unskipped `column`."""
        location = self.name
        if line_number is not None:
            location += f", {self.unit} {line_number}"
        if column is not None:
            for skipped_column in self.skipped_columns:
                column += skipped_column <= column
            location += f", column {column + 1}"
        return BadInput(f"{location}: {cause}")

    def log_warning(self, cause: str, line_number: int | None = None) -> None:
        """Log `cause` with the same location prefix as an error."""
        _logger.warning("%s", self.create_error(cause, line_number))

    def qualify_key(self, option: str) -> str:
        """Return the scenario key of `option`, such as "columns.skip"."""
        return f"{self.options_key}.{option}"


@dataclass(frozen=True)
class Cells:
    """A rectangle of cells in row-major order. Text is stripped of surrounding whitespace."""

    values: Series
    origin: Origin
    line_numbers: Array
    columns: range | None  # None: one cell per line number, from varying columns

    def with_values(self, values: pl.Series) -> Cells:
        """Return a copy that holds `values`."""
        return replace(self, values=values)

    def create_error(self, index: int, cause: str) -> BadInput:
        """Return an error at cell `index`. `{}` in `cause` is replaced by the cell's value."""
        cause = cause.replace("{}", quote_value(self.values[index]), 1)
        if self.columns is None:
            return self.origin.create_error(cause, int(self.line_numbers[index]))
        row, column = divmod(index, len(self.columns))
        return self.origin.create_error(cause, int(self.line_numbers[row]), self.columns[column])

    def reject_where(self, is_invalid: Array | pl.Series, cause: str) -> None:
        """Raise `BadInput` at the first cell for which `is_invalid` is true, if any."""
        if not is_invalid.any():
            return
        by_row = np.asarray(is_invalid).reshape(len(self.line_numbers), -1)
        index = int(np.argmax(by_row))
        if self.columns and len(by_row) > 1 and by_row[:, index % by_row.shape[1]].all():
            cause += f"; if this column is not data, list it in {self.origin.qualify_key('skip')}"
        raise self.create_error(index, cause)

    def to_text(self) -> pl.Series:
        """Return the cells as strings, with "" for null and NaN, and "7" for the float 7.0."""
        values = self.values
        if values.dtype.is_float():
            return values.fill_nan(None).cast(str).str.strip_suffix(".0").fill_null("")
        return values.cast(str).fill_null("")


def quote_value(value: object) -> str:
    """Return `value` for an error message: truncated, with control characters escaped."""
    if value is None or value == "":
        return "an empty cell"
    text = str(value)
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else text[:_MAX_QUOTED_LENGTH] + "…")


def is_missing(text: pl.Series) -> pl.Series:
    """Return a mask of the strings that denote a missing value."""
    return text.str.to_lowercase().is_in(MISSING_VALUES)
