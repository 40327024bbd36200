"""Parses numbers with a decimal point or comma and optional thousands separators."""

import re

import numpy as np
lazy import polars as pl

from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.base.types import Array
from whofriends.sim.readers.tables.cells import MISSING_VALUES, Cells, is_missing

_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*(?:e[-+]?\d+)?", re.IGNORECASE)
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 may be above a thousand or below two
_UNGROUPED = r"^[-+]?\d*[{0}]\d+(?:[eE][-+]?\d+)?$"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(?:[{1} '’\xa0\u202f]\d{{3}})+(?:[{0}]\d+)?$"
_LOCALIZED = r"(?i)^(?:[-+−\d.,'’ \xa0\u202fe]{2,}|true|false)$"
_OTHER_MARK = {".": ",", ",": "."}
_AMBIGUITY_MESSAGE = (
    "{} may have a decimal mark or a thousands separator; write decimal points and no separators"
)


def is_number(text: str) -> bool:
    """Return whether `text` looks like a number in any supported notation."""
    return _NUMBER.fullmatch(text) is not None


def is_word(text: str) -> bool:
    """Return whether `text` has a letter, and is not a number, a Boolean or a missing value."""
    is_literal = text.lower() in (*MISSING_VALUES, "true", "false", "inf")
    return not is_literal and not is_number(text) and any(map(str.isalpha, text))


class NumberParser:
    """Parses one table's numbers. Unambiguous ones determine the decimal mark of the others.

    Every method raises `BadInput` for a number whose decimal mark remains ambiguous.
    """

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._decimal_marks: set[str] = set()
        # For each mark that was assumed, the error to raise if a later block contradicts it.
        self._assumption_errors: dict[str, BadInput] = {}

    def parse_required(self, cells: Cells, expected: str) -> Array:
        """Return finite floats. Raise `BadInput`, naming what was `expected`, for other cells."""
        numbers = self.parse_lenient(cells)
        cells.reject_where(~np.isfinite(numbers), f"expected {expected}, found {{}}")
        return numbers

    def parse_optional(self, cells: Cells, expected: str) -> Array:
        """Like `parse_required`, but return NaN for a missing value."""
        numbers = self.parse_lenient(cells)
        is_invalid = ~np.isfinite(numbers)
        unparsed = cells.with_values(cells.values.filter(is_invalid)).to_text()
        is_invalid[is_invalid] = ~is_missing(unparsed).to_numpy()
        cells.reject_where(is_invalid, f"expected {expected}, found {{}}")
        return numbers

    def parse_lenient(self, cells: Cells) -> Array:
        """Return floats, with NaN for any cell that is not a number."""
        values = cells.values
        if values.dtype.is_temporal():
            return np.full(len(values), np.nan)
        numbers = values.cast(float, strict=False)
        if values.dtype.to_python() is str and self._may_be_localized(values, numbers):
            distinct = values.unique()
            numbers = values.replace_strict(distinct, self._parse_localized(distinct, cells))
        return numbers.to_numpy(writable=True)

    def _may_be_localized(self, text: pl.Series, numbers: pl.Series) -> bool:
        if numbers.has_nulls() and text.filter(numbers.is_null()).str.contains(_LOCALIZED).any():
            return True
        return self._decimal_marks != {"."} and text.str.contains(".", literal=True).any()

    def _parse_localized(self, distinct: pl.Series, cells: Cells) -> pl.Series:
        text = distinct.str.replace("−", "-", literal=True).str.to_lowercase()
        text = text.replace({"true": "1", "false": "0"})
        by_mark = {mark: _parse_with_mark(text, mark) for mark in _OTHER_MARK}
        is_ambiguous = text.str.contains(_AMBIGUOUS)
        for mark, numbers in by_mark.items():
            has_mark = text.str.contains(mark, literal=True)
            if (numbers.is_not_null() & ~is_ambiguous & has_mark).any():
                self._decimal_marks.add(mark)
        mark = self._choose_decimal_mark(distinct.filter(is_ambiguous), cells)
        numbers = by_mark[mark].fill_null(by_mark[_OTHER_MARK[mark]])
        return numbers.fill_null(text.cast(float, strict=False))

    def _choose_decimal_mark(self, ambiguous: pl.Series, cells: Cells) -> str:
        if len(self._decimal_marks) == 1:
            (mark,) = self._decimal_marks
            if _OTHER_MARK[mark] in self._assumption_errors:
                raise self._assumption_errors[_OTHER_MARK[mark]]
            return mark
        if ambiguous.is_empty():
            return "."
        has_comma = ambiguous.str.contains(",", literal=True)
        mark = "," if has_comma.any() else "."
        affected = ambiguous.filter(has_comma == (mark == ",")).to_list()
        error = cells.create_error(cells.values.is_in(affected).arg_true()[0], _AMBIGUITY_MESSAGE)
        is_default = mark == "." or (has_comma.all() and self._separator == ";")
        if self._decimal_marks or not is_default or _OTHER_MARK[mark] in self._assumption_errors:
            raise error
        self._assumption_errors.setdefault(mark, error)
        return mark


def _parse_with_mark(text: pl.Series, decimal_mark: str) -> pl.Series:
    """Return the numbers that are well formed with `decimal_mark`, and null for the rest."""
    marks = decimal_mark, _OTHER_MARK[decimal_mark]
    is_valid = text.str.contains(f"{_UNGROUPED.format(*marks)}|{_GROUPED.format(*marks)}")
    digits = text.str.replace_all(f"[^-+e0-9{decimal_mark}]", "")
    return digits.str.replace(",", ".", literal=True).cast(float, strict=False).set(~is_valid, None)
