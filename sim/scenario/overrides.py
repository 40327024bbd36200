"""Overrides of dotted keys, from `--set` or `set=`, and their command-line syntax."""

import re
import shlex
import tomllib
from collections.abc import Mapping
from typing import Any

lazy import tomli_w

from whofriends.protocol.base.errors import BadInput, BadSetting
from whofriends.sim.scenario.keys import (
    count_schema_segments,
    normalize_key,
    normalize_table,
    split_key,
)

_PYTHON_BOOLEANS = {"True": "true", "False": "false"}
_TABLE_ARRAYS = ("byzantine", "group", "partition")


class OverriddenTable:
    """A scenario table with `overrides` applied in order. The original is not modified.

    An override of None removes its key. Raises `BadSetting` for a key that cannot be reached.
    """

    def __init__(self, table: Mapping[str, Any], overrides: Mapping[str, Any]) -> None:
        self.table = normalize_table(table, "")
        self._replaced_kinds: dict[str, object] = {}
        self._override_keys: list[str] = []
        for dotted_key, value in overrides.items():
            self._apply_override(str(dotted_key), value)

    def is_overridden(self, key: str) -> bool:
        """Return whether an override set `key` or a table that contains it."""
        prefixes = tuple(f"{override_key}." for override_key in self._override_keys)
        return f"{normalize_key(key)}.".startswith(prefixes)

    def get_replaced_kind(self, key: str) -> object | None:
        """Return the kind that `key` was written for, if an override replaced its table's kind."""
        prefix = f"{normalize_key(key)}."
        if any(f"{override_key}.".startswith(prefix) for override_key in self._override_keys):
            return None
        return self._replaced_kinds.get(key.rpartition(".")[0])

    def _apply_override(self, dotted_key: str, value: object) -> None:
        segments = split_key(dotted_key)
        root = normalize_key(segments[0])
        is_single_table = root in _TABLE_ARRAYS and not isinstance(
            self.table.get(root), list | tuple
        )
        if is_single_table and segments[1:] and not segments[1].isdecimal():
            segments.insert(1, "0")  # `[partition]` is read as a `[[partition]]` of one
        schema_depth = count_schema_segments(root)
        segments[:schema_depth] = map(normalize_key, segments[:schema_depth])
        self._override_keys.append(normalize_key(".".join(segments)))

        container: Any = self.table
        for depth, segment in enumerate(segments, 1):
            key = ".".join(segments[:depth])
            index: Any
            if isinstance(container, dict):
                index = _find_name(container, segment, is_exact=depth > schema_depth)
                container.setdefault(index, None)
            else:
                index = _find_index(container, segment, key)
            if depth < len(segments):
                container[index] = _copy_container(
                    container[index], segments[depth], is_parameter=depth >= schema_depth
                )
                container = container[index]

        if segments[-1] == "kind" and container[index] is not None:
            self._replaced_kinds.setdefault(key.rpartition(".")[0], container[index])
        if value is None:
            del container[index]
        else:
            container[index] = value


def _find_name(table: Mapping[Any, Any], segment: str, is_exact: bool = False) -> Any:
    """Return the key of `table` that `segment` refers to, or `segment` if there is none."""
    to_segment = str if is_exact else normalize_key
    return next((name for name in table if to_segment(name) == segment), segment)


def _find_index(items: object, segment: str, key: str) -> int:
    """Return `segment` as an index into `items`. An index just past the end appends an item."""
    parent_key = key.rpartition(".")[0]
    if not isinstance(items, list):
        raise BadSetting(key, f"{parent_key} is {items!r}, which has no keys")
    if not segment.isdecimal() or int(segment) > len(items):
        raise BadSetting(key, f"{parent_key} is a list: expected an index from 0 to {len(items)}")
    if int(segment) == len(items):
        items.append(None)
    return int(segment)


def _copy_container(value: object, next_segment: str, is_parameter: bool) -> object:
    """Return a shallow copy of `value` for `next_segment` to index, or a new container for None."""
    if value is None:
        is_list = next_segment == "0" if is_parameter else next_segment.isdecimal()
        return [] if is_list else {}
    if isinstance(value, Mapping):
        return [value] if next_segment.isdecimal() and not is_parameter else dict(value)
    return list(value) if isinstance(value, list | tuple) else value


def merge_overrides(
    set: Mapping[str, Any] | None, protocol: object, **arguments: object
) -> dict[str, Any]:
    """Return `set`, updated with `protocol` and with those `arguments` that are not None."""
    arguments = {"protocol.kind": protocol, **arguments}
    return {**(set or {}), **{key: value for key, value in arguments.items() if value is not None}}


def parse_value(text: str) -> Any:
    """Return `text` parsed as a TOML value, or as a string if it is not TOML, or None if empty."""
    text = text.strip()
    try:
        return tomllib.loads(f"value = {_PYTHON_BOOLEANS.get(text, text)}")["value"]
    except tomllib.TOMLDecodeError, RecursionError:
        return text or None


def parse_assignment(text: str) -> tuple[str, Any]:
    """Return the key and the parsed value of "KEY=VALUE". Raise `BadInput` for any other form."""
    key, separator, value = text.partition("=")
    if not separator or not key.strip():
        raise BadInput(f"expected KEY=VALUE, such as world.peers=1001, got {text!r}")
    return key.strip(), parse_value(value)


def format_toml_value(value: object) -> str:
    """Return `value` as single-line TOML. Raise `TypeError` if TOML has no such type."""
    if isinstance(value, dict):
        pairs = (f"{_format_key(key)} = {format_toml_value(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(format_toml_value, value)) + "]"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").strip()


def _format_key(key: object) -> str:
    return str(key) if re.fullmatch(r"[\w-]+", str(key), re.ASCII) else format_toml_value(str(key))


def format_run_command(source: str, overrides: Mapping[str, Any]) -> str:
    """Return the shell-quoted `whofriends run` command for `source` with `overrides`."""
    arguments = ["whofriends", "run", source]
    for key, value in overrides.items():
        is_bare = isinstance(value, str) and parse_value(value) == value
        text = value if is_bare else "" if value is None else format_toml_value(value)
        has_flag = key in ("seed", "engine")
        arguments += [f"--{key}", text] if has_flag else ["--set", f"{key}={text}"]
    return shlex.join(arguments)
