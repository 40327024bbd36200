"""Matches column names to roles, such as "user" or "rating"."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from whofriends.sim.readers.tables.cells import Origin, quote_value

# For each role, groups of space-separated names in descending order of precedence.
type RoleNames = Mapping[str, Sequence[str]]

_SUFFIX_GROUPS = (("id", "ids"), ("", "s", "idx", "index", "no", "number"), ("name",))
_MAX_LISTED_NAMES = 8


def normalize_name(name: str) -> str:
    """Return `name` without case, accents, punctuation or bracketed text."""
    name = re.sub(r"[(\[][^()\[\]]*[)\]]", "", name)
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


def get_unit_suffix(name: str) -> str:
    """Return the last word of a name such as "up (ms)" or "up_ms", or "" for a single word."""
    words = re.findall(r"[^\W_]+", name.lower())
    return words[-1] if len(words) > 1 else ""


def match_columns(header: Sequence[str], name_groups: Sequence[str]) -> list[int]:
    """Return the columns that match the first group with any match. "user id" precedes "user"."""
    names = _normalize_header(tuple(header))
    for group in name_groups:
        for suffixes in _SUFFIX_GROUPS:
            accepted = {word + suffix for word in group.split() for suffix in suffixes}
            if columns := [column for column, name in enumerate(names) if name in accepted]:
                return columns
    return []


@lru_cache(maxsize=1)  # a wide table's header is long, and is searched once per role
def _normalize_header(header: tuple[str, ...]) -> list[str]:
    return [normalize_name(name.partition(":")[0]) for name in header]  # as in user_id:token


def find_named_columns(header: Sequence[str], name: str) -> list[int]:
    """Return the columns named exactly `name` or, if there are none, after normalization."""
    exact = [column for column, cell in enumerate(header) if cell == name]
    normalized = normalize_name(name) or None
    return exact or [
        column for column, cell in enumerate(header) if normalize_name(cell) == normalized
    ]


def count_roles(header: Sequence[str], role_names: RoleNames) -> int:
    """Return how many of the roles `header` names."""
    return sum(bool(match_columns(header, groups)) for groups in role_names.values())


def find_role_columns(
    header: Sequence[str],
    role_names: RoleNames,
    origin: Origin,
    line_number: int | None,
    hint: str = "",
) -> dict[str, int]:
    """Return the column of each role that `header` names.

    Raises `BadInput`, ending in `hint`, if several columns match one role.
    """
    role_columns = {}
    for role, groups in role_names.items():
        columns = match_columns(header, groups)
        if len(columns) > 1:
            names = format_names([header[column] for column in columns])
            hint = hint or f"list all but one in {origin.qualify_key('skip')}"
            raise origin.create_error(f"the {role} may be any of {names}; {hint}", line_number)
        if columns:
            role_columns[role] = columns[0]
    return role_columns


def resolve_skipped_columns(
    skip: Sequence[str | int], header: Sequence[str] | None, column_count: int, origin: Origin
) -> tuple[int, ...]:
    """Return the ascending indices of the columns in `skip`. Raise `BadInput` for unknown ones."""
    key, columns = origin.qualify_key("skip"), set()
    for entry in skip:
        if isinstance(entry, int):
            if not 1 <= entry <= column_count:
                cause = f"{key} lists {entry}, but the columns are numbered 1 to {column_count}"
                raise origin.create_error(cause)
            columns.add(entry - 1)
        elif named_columns := find_named_columns(header or [], entry):
            columns.update(named_columns)
        else:
            raise origin.create_error(f"{key} lists {entry!r}, but {describe_header(header)}")
    if len(columns) >= column_count:
        raise origin.create_error(f"{key} lists every column")
    return tuple(sorted(columns))


def describe_header(header: Sequence[str] | None) -> str:
    """Return a clause for an error message that lists the column names."""
    return f"the header has {format_names(header)}" if header else "there is no header"


def format_names(names: Sequence[str]) -> str:
    """Return the first few of `names`, quoted and comma-separated."""
    ellipsis = ", …" if len(names) > _MAX_LISTED_NAMES else ""
    return ", ".join(map(quote_value, names[:_MAX_LISTED_NAMES])) + ellipsis
