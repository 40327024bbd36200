"""Types for declaring scenario tables. A declaration drives validation, docs and JSON Schema."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any, Self

import msgspec

_UNITS_MS = {
    **dict.fromkeys(["ms", "msec", "millisecond", "milliseconds"], 1),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1000),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60_000),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3_600_000),
    **dict.fromkeys(["d", "day", "days"], 86_400_000),
}
_TERM = r"\s*(\d{1,15}(?:\.\d{0,15})?|\.\d{1,15})\s*([a-z]+)\s*"
MAX_DURATION_MS = 3650 * _UNITS_MS["d"]


class SettingsTable(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a scenario. Subclasses repeat `frozen=True, kw_only=True`."""


def describe_key(description: str, **constraints: Any) -> msgspec.Meta:
    """Return a key's metadata, as in `Annotated[int, describe_key("The peer count.", ge=2)]`."""
    return msgspec.Meta(description=description, **constraints)


class Duration(int):
    """Integer milliseconds, written with a unit: "250ms", "1.5s", "2min", "1h 30min"."""

    @classmethod
    def parse(cls, value: object) -> Self:
        """Return the duration that `value` denotes, or raise `ValueError`. Zero needs no unit."""
        if isinstance(value, cls):
            return value
        text = str(value).lower()
        if text in ("0", "0.0"):
            return cls(0)
        terms = re.findall(_TERM, text) if re.fullmatch(f"(?:{_TERM})+", text) else []
        if not terms or any(unit not in _UNITS_MS for _, unit in terms):
            raise ValueError(
                f'expected a time with a unit, such as "250ms" or "2min", got {value!r}'
            )
        total_ms = sum(Decimal(amount) * _UNITS_MS[unit] for amount, unit in terms)
        if total_ms % 1:
            raise ValueError(f"expected a multiple of 1ms, the clock's resolution, got {value!r}")
        if total_ms > MAX_DURATION_MS:
            raise ValueError(f"times are limited to ten years, got {value!r}")
        return cls(total_ms)

    def __str__(self) -> str:
        unit = next(unit for unit in ("d", "h", "min", "s", "ms") if self % _UNITS_MS[unit] == 0)
        return f"{self // _UNITS_MS[unit]}{unit}" if self else "0s"


@lru_cache(maxsize=1024)
def _parse_milliseconds(text: str) -> int:
    return int(Duration.parse(text))


def to_milliseconds(time: int | str) -> int:
    """Return `time` in milliseconds: an integer as it is, or a string such as "1.5s" parsed.

    Raise `ValueError` if it is negative, fractional or malformed.
    """
    if isinstance(time, str):
        return _parse_milliseconds(time)
    if time < 0 or time != int(time):
        raise ValueError(f'expected whole milliseconds or a string such as "1.5s", got {time!r}')
    return int(time)


# The two classes below are not dataclasses, which msgspec would parse from a table.
class DataSource:
    """Input data: an absolute path, or a data frame, matrix, graph or list of rows from Python."""

    def __init__(self, source: Any) -> None:
        self.source = source


class UserFunction:
    """A user's function, loaded `from_file` by its `reference` or passed from Python."""

    def __init__(self, function: Callable[..., Any], reference: str, from_file: bool) -> None:
        self.function = function
        self.reference = reference  # "file.py:function", or "<name>" if no file defines it
        self.from_file = from_file

    def __str__(self) -> str:
        return self.reference
