"""Dotted keys, and case-insensitive matching of key names and enumerated values."""

import re
import sys
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from whofriends.protocol.base.errors import BadSetting

_SCHEMA_DEPTHS = {"world": 2, "protocol": 2, "byzantine": 3, "group": 4}
_KEY_SEGMENT = re.compile(r"""(?:^|\.)\s*(?:"([^"]*)"|'([^']*)'|([^.]*))\s*(?=\.|$)""")


def normalize_key(name: object) -> str:
    """Return the form in which names are compared: lower case, with "_" for "-"."""
    return str(name).strip().lower().replace("-", "_")


def split_key(dotted_key: str) -> list[str]:
    """Return the segments of `dotted_key`. As in TOML, a quoted segment may contain dots."""
    return ["".join(groups) for groups in _KEY_SEGMENT.findall(dotted_key)]


def count_schema_segments(root: str) -> int:
    """Return how many segments of a key under `root` are names of the schema, at most.

    Later segments index a user's parameter, and are matched exactly.
    """
    return _SCHEMA_DEPTHS.get(normalize_key(root), sys.maxsize)


def normalize_dotted_key(dotted_key: str) -> str:
    """Return `dotted_key` with the schema's names normalized, and a user's dict keys unchanged."""
    segments = dotted_key.split(".")
    schema_depth = count_schema_segments(segments[0])
    return ".".join([*map(normalize_key, segments[:schema_depth]), *segments[schema_depth:]])


def join_key(table_key: str, name: object) -> str:
    """Return the dotted key of `name` in the table at `table_key`, which is "" at the top level."""
    return f"{table_key}.{name}" if table_key else str(name)


def match_choice(value: object, choices: Iterable[str], key: str, description: str) -> str:
    """Return the member of `choices` that equals `value`, exactly or after `normalize_key`.

    Otherwise raise `BadSetting` for `key`: "unknown `description`", with the closest match.
    """
    choices = list(choices)
    by_normalized = {normalize_key(choice): choice for choice in choices}
    if isinstance(value, str):
        if value in choices:
            return value
        if normalize_key(value) in by_normalized:
            return by_normalized[normalize_key(value)]
    matches = get_close_matches(normalize_key(value), by_normalized, n=1)
    hint = f"did you mean {by_normalized[matches[0]]!r}? " if matches else ""
    raise BadSetting(key, f"unknown {description}; {hint}The choices are: {', '.join(choices)}")


def normalize_table(table: object, key: str) -> dict[str, Any]:
    """Return a shallow copy of `table` with normalized keys.

    Raise `BadSetting` if the value at `key` is not a mapping, or two of its keys are equivalent.
    """
    if not isinstance(table, Mapping):
        raise BadSetting(key, f"expected a table, got {table!r}")
    normalized = {}
    for name, value in table.items():
        if normalize_key(name) in normalized:
            raise BadSetting(join_key(key, normalize_key(name)), "is given twice")
        normalized[normalize_key(name)] = value
    return normalized
