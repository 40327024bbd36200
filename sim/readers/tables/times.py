"""Parses times: numbers, durations with units, and dates in common formats."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
lazy import polars as pl

from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.base.settings import Duration
from whofriends.protocol.base.types import Array
from whofriends.sim.readers.tables.cells import Cells, is_missing
from whofriends.sim.readers.tables.headers import get_unit_suffix
from whofriends.sim.readers.tables.numbers import NumberParser

_DAY_MS = 86_400_000
_TIMESTAMP = (
    r"(?i)^(?<day>.*?)(?:(?:^|T|,? +(?:at )?)(?<hour>\d{1,6}):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-5]\d(?:[.,]\d+)?))?\s*(?:(?<meridiem>[ap])\.?m\.?)?\s*(?:Z|UTC|GMT)?"
    r"(?:(?<sign>[-+])(?<offset_hours>[01]\d):?(?<offset_minutes>[0-5]\d)?)?)?$"
)
_ISO_TIME_FORMATS = ("", " %H:%M:%S%.f", "T%H:%M:%S%.f", "T%H:%M:%S%.fZ")
_MONTH_NAME_FORMATS = [
    f"{order} {year}" for order in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%Y", "%y")
]
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_INVALID_TIME = "expected a number, a time with a unit or a date like those before it, found {}"


class _ParseFailure(NamedTuple):
    line_number: int
    error: BadInput


class TimeParser:
    """Accumulates one table's times, since a later 13/02 determines how an earlier 01/02 is read.

    Results are floats in units of `result_unit_ms`. Dates count from 1970, in UTC unless they have
    an offset. `hint` ends the error for an ambiguous date.
    """

    def __init__(
        self, separator: str, result_unit_ms: int, day_first: bool | None, hint: str
    ) -> None:
        self.has_dates: bool | None = None
        self._number_parser = NumberParser(separator)
        self._result_unit_ms = result_unit_ms
        self._hint = hint
        # The candidate values of `day_first`, which key the next two mappings.
        self._orders = (True, False) if day_first is None else (day_first,)
        self._blocks: dict[bool, list[Array]] = {order: [] for order in self._orders}
        self._failures: dict[bool, _ParseFailure] = {}
        self._ambiguity_error: BadInput | None = None

    def add_cells(
        self, cells: Cells, *, unit_ms: int = 1000, missing_words: tuple[str, ...] = ()
    ) -> None:
        """Parse `cells`, whose bare numbers count in `unit_ms`. Raise `BadInput` for invalid ones.

        With `missing_words`, those words and missing values are accepted, and become NaN.
        """
        numbers = self._number_parser.parse_lenient(cells) * (unit_ms / self._result_unit_ms)
        is_date = np.zeros(len(numbers), bool)
        if np.isfinite(numbers).all():
            self._check_same_kind(cells, is_date, ~is_date)
            for blocks in self._blocks.values():
                blocks.append(numbers)
            return
        text = _to_text(cells)
        is_absent = (is_missing(text) | text.str.to_lowercase().is_in(missing_words)).to_numpy()
        cells.reject_where(is_absent & (not missing_words), "expected a time, found {}")
        is_formatted = ~np.isfinite(numbers) & ~is_absent
        numbers[is_absent] = np.nan
        by_order, is_date[is_formatted] = _parse_times(text.filter(is_formatted), self._orders)
        for order, times_ms in by_order.items():
            times = numbers.copy()
            times[is_formatted] = times_ms / self._result_unit_ms
            self._blocks[order].append(times)
            for index in np.flatnonzero(is_formatted & np.isnan(times))[:1].tolist():
                error = cells.create_error(index, _INVALID_TIME)
                self._failures.setdefault(order, _ParseFailure(cells.line_numbers[index], error))
        self._compare_orders(cells)
        self._check_same_kind(cells, is_date, ~is_date & ~is_absent)

    def get_blocks(self) -> list[Array]:
        """Return the times of each `add_cells` call. Raise `BadInput` if a date is ambiguous."""
        valid_orders = [order for order in self._orders if order not in self._failures]
        if self._ambiguity_error and len(valid_orders) > 1:
            raise self._ambiguity_error
        return self._blocks[valid_orders[0]]

    def _compare_orders(self, cells: Cells) -> None:
        if len(self._failures) == len(self._orders):
            raise max(self._failures.values(), key=lambda failure: failure.line_number).error
        if len(self._orders) > 1 and not self._ambiguity_error:
            differs = np.abs(self._blocks[True][-1] - self._blocks[False][-1]) > 0
            if differs.any():
                cause = f"{{}} may have the day or the month first; {self._hint}"
                self._ambiguity_error = cells.create_error(int(np.argmax(differs)), cause)

    def _check_same_kind(self, cells: Cells, is_date: Array, is_duration: Array) -> None:
        if self.has_dates is None and (is_date | is_duration).any():
            self.has_dates = bool(is_date[np.argmax(is_date | is_duration)])
        if self.has_dates:
            cells.reject_where(is_duration, "expected a date like those before it, found {}")
        else:
            cells.reject_where(is_date, "{} is a date, but the times before it are not")


def parse_time_unit(column_name: str) -> int | None:
    """Return the unit of a name such as "up (min)" or "up_ms" in milliseconds, or None."""
    with suppress(ValueError):
        if (unit := get_unit_suffix(column_name)).isalpha():
            return Duration.parse(f"1{unit}")
    return None


def strip_time_units(header: Sequence[str]) -> list[str]:
    """Return the column names without the suffixes that `parse_time_unit` accepts."""
    return [
        name.lower().rpartition(get_unit_suffix(name))[0] if parse_time_unit(name) else name
        for name in header
    ]


def _to_text(cells: Cells) -> pl.Series:
    if cells.values.dtype == pl.Duration:
        return (cells.values.dt.total_milliseconds().cast(str) + "ms").fill_null("")
    return cells.to_text()


def _parse_times(text: pl.Series, orders: tuple[bool, ...]) -> tuple[dict[bool, Array], Array]:
    """Return milliseconds for each day-first order, NaN where invalid, and a mask of the dates."""
    if (times_ms := _parse_iso_8601(text)) is not None:
        return dict.fromkeys(orders, times_ms), np.ones(len(text), bool)
    fields = text.str.extract_groups(_TIMESTAMP).struct.unnest()
    days = fields["day"].fill_null("?")
    distinct_days = days.unique(maintain_order=True)
    days_ms = np.full((len(distinct_days), len(orders)), np.nan)
    is_date = np.ones(len(distinct_days), bool)
    for index, day in enumerate(distinct_days):
        days_ms[index], is_date[index] = _parse_date_or_duration(day[:100], orders)
        if np.isnan(days_ms[index]).all():
            break  # the caller raises at this cell
    codes = days.cast(pl.Enum(distinct_days)).to_physical().to_numpy()
    times_ms = _parse_time_of_day(fields, is_date[codes]) + days_ms[codes].T
    return dict(zip(orders, times_ms, strict=True)), is_date[codes]


def _parse_iso_8601(text: pl.Series) -> Array | None:
    """Return milliseconds if all of `text` has one ISO 8601 format. This is the fast path."""
    if text.str.contains(r"^\d{4}-").all():
        for time_format in _ISO_TIME_FORMATS:
            full_format = f"%Y-%m-%d{time_format}"
            if text.head(1).str.to_datetime(full_format, strict=False).count():
                times = text.str.to_datetime(full_format, time_unit="us", strict=False)
                return None if times.has_nulls() else times.dt.epoch("us").to_numpy() / 1000
    return None


def _parse_time_of_day(fields: pl.DataFrame, is_date: Array) -> Array:
    """Return milliseconds since midnight UTC. Without a date, the hours may exceed 24."""
    hour, minute, second, offset_hours, offset_minutes = (
        fields[name].str.replace(",", ".").cast(float, strict=False).fill_null(0).to_numpy()
        for name in ("hour", "minute", "second", "offset_hours", "offset_minutes")
    )
    meridiem = fields["meridiem"].str.to_lowercase().fill_null("").to_numpy()
    is_invalid = (is_date & (hour > 24)) | ((meridiem != "") & (hour > 12))
    # A duration such as 1:30 may be hours and minutes, or minutes and seconds.
    is_invalid |= ~is_date & (fields["hour"].is_not_null() & fields["second"].is_null()).to_numpy()
    hour = np.where(meridiem == "", hour, hour % 12 + 12 * (meridiem == "p"))
    sign = np.where(fields["sign"].fill_null("") == "-", -1, 1)
    minutes = 60 * hour + minute - sign * (60 * offset_hours + offset_minutes)
    return np.where(is_invalid, np.nan, np.round(1000 * (60 * minutes + second), 3))


@lru_cache(maxsize=2**15)
def _parse_date_or_duration(text: str, orders: tuple[bool, ...]) -> tuple[list[float], bool]:
    """Return milliseconds for each day-first order, and whether `text` is a date."""
    with suppress(ValueError):
        return [Duration.parse(re.sub(r"(?<=\d),(?=\d\d?(?!\d))", ".", text) or 0)], False
    is_dotted = "." in text and len(orders) > 1  # no locale writes month.day.year
    return [_parse_date(text, day_first or is_dotted) for day_first in orders], True


def _parse_date(text: str, day_first: bool) -> float:
    stripped = re.sub(rf"{_WEEKDAY}|(?<=\d)(?:st|nd|rd|th)\b", "", text.lower())
    tokens = " ".join(re.findall(r"[^\W_]+", stripped)).replace("sept ", "sep ")
    order = "%d %m" if day_first else "%m %d"
    short_formats = [] if "-" in text else [f"{order} %y"]  # in 24-02-01 the year may come first
    for date_format in [
        "%Y %m %d",
        f"{order} %Y",
        *short_formats,
        "%Y %b %d",
        *_MONTH_NAME_FORMATS,
    ]:
        with suppress(ValueError):
            return (datetime.strptime(tokens, date_format).date() - date(1970, 1, 1)).days * _DAY_MS
    return np.nan
