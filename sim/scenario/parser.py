"""Conversion of tables to typed settings, with errors that name the dotted key.

A pre-pass matches key names and choices, and resolves paths and functions. One `msgspec.convert`
then checks all types, bounds and required keys.
"""

import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, get_origin

import msgspec
import numpy as np
from msgspec import inspect as types

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.settings import DataSource, Duration, UserFunction
from whofriends.sim.network.quantiles import QuantileFunction
from whofriends.sim.scenario.keys import join_key, match_choice, normalize_key, normalize_table
from whofriends.sim.scenario.overrides import OverriddenTable
from whofriends.sim.scenario.user_code import load_function, wrap_function
from whofriends.sim.scenario.user_modules import ModuleCache

PathResolver = Callable[[str, str], Path]  # (dotted key, path as written) -> absolute path
PLACEHOLDER = "<a {} from Python>"  # stored for an object that TOML cannot represent
_RECORD_TYPES = (types.StructType, types.DataclassType, types.TypedDictType)
_DICT_TYPES = (types.DictType, types.FrozenDictType)
_TYPE_NAMES = {
    "int": "an integer",
    "float": "a number",
    "str": "a string",
    "bool": "true or false",
    "object": "a table",
    "array": "a list",
}


class SettingsParser:
    """Parses the tables of one scenario, whose user modules are executed once.

    With `overrides`, keys that belong to a kind which an override replaced are dropped.
    """

    def __init__(
        self, resolve_path: PathResolver, overrides: OverriddenTable | None = None
    ) -> None:
        self._resolve_path = resolve_path
        self._overrides = overrides
        self.modules: ModuleCache = {}

    def parse_table[Settings: msgspec.Struct](
        self, settings_type: type[Settings], table: object, key: str
    ) -> Settings:
        """Return `table`, found at `key`, as a `settings_type`. Raise `BadSetting` if invalid."""
        values = self._prepare_table(settings_type, table, key)
        try:
            return convert_value(values, settings_type)
        except msgspec.ValidationError as error:
            raise _translate_error(error, values, key) from None

    def parse_function(self, value: object, key: str) -> UserFunction:
        """Return the callable `value`, or the function that it names as "file.py:function"."""
        if isinstance(value, UserFunction):
            return value
        if callable(value):
            return wrap_function(value)
        file_name, _, name = str(value).rpartition(":")
        if not file_name or not name.isidentifier():
            expected = "file.py:Class" if key.startswith("world") else "file.py:function"
            raise BadSetting(key, f'expected "{expected}", got {value!r}')
        path = self._parse_path(file_name, key)
        function = load_function(path, name, key, self.modules)
        return UserFunction(function, f"{path}:{name}", from_file=True)

    def drop_replaced_keys(
        self,
        table: dict[str, Any],
        key: str,
        settings_type: type,
        find_types: Callable[[object], Collection[type]],
    ) -> dict[str, Any]:
        """Return `table` without `kind`, and without keys that only its replaced kind declares.

        `find_types(kind)` returns the settings types that the replaced kind may refer to.
        """
        kept = {name: value for name, value in table.items() if name != "kind"}
        for name in kept.keys() - set(map(normalize_key, _get_fields(settings_type))):
            old_kind = self._overrides and self._overrides.get_replaced_kind(f"{key}.{name}")
            old_types = find_types(old_kind) if old_kind else ()
            if any(name in map(normalize_key, _get_fields(old_type)) for old_type in old_types):
                del kept[name]
        return kept

    def _prepare_table(self, record_type: type, table: object, key: str) -> dict[str, Any]:
        fields, values = _get_fields(record_type), {}
        parameter_names = getattr(record_type, "parameter_names", ())
        if not isinstance(table, Mapping):
            raise BadSetting(key, f"expected a table, got {table!r}")
        for written_name, value in table.items():
            name = match_choice(written_name, fields, join_key(key, written_name), "key")
            field_key = join_key(key, name)
            # An override keeps its spelling below a world's key, which may be a user's dict.
            is_override = self._overrides and self._overrides.is_overridden(field_key)
            if name in values and not (is_override and key.startswith("world.")):
                raise BadSetting(field_key, "is given twice")
            if isinstance(value, str) and re.fullmatch(PLACEHOLDER.format(r"\w+"), value):
                raise BadSetting(field_key, f"{value} was not stored; pass it again with set=")
            if name not in parameter_names:
                _reject_non_finite(value, field_key)
            values[name] = self._prepare_value(fields[name], value, field_key)
        return values

    def _prepare_value(self, declared: types.Type, value: Any, key: str) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        options = _flatten_union(declared)
        if value is None or not options:
            return value
        if all(isinstance(option, _RECORD_TYPES) for option in options):
            return self._prepare_record([option.cls for option in options], value, key)
        if isinstance(options[0], types.CustomType):
            return self._parse_custom(options[0].cls, value, key)
        for option in options:
            if isinstance(option, _DICT_TYPES) and isinstance(value, Mapping):
                return {
                    name: self._prepare_value(option.value_type, item, f"{key}.{name}")
                    for name, item in value.items()
                }
        for option in options:
            if isinstance(option, types.CollectionType | types.TupleType):
                return self._prepare_items(option, value, key, options)
        return _prepare_scalar(options, value, key)

    def _prepare_items(self, declared: Any, value: Any, key: str, options: list[Any]) -> Any:
        items = [value] if isinstance(value, Mapping) else value
        if not isinstance(items, list | tuple | set | frozenset | range | np.ndarray):
            return _prepare_scalar(options, value, key)
        is_fixed = isinstance(declared, types.TupleType)
        item_types = declared.item_types if is_fixed else [declared.item_type] * len(items)
        if len(item_types) != len(items):
            return value
        return [
            self._prepare_value(item_type, item, f"{key}.{index}")
            for index, (item_type, item) in enumerate(zip(item_types, items, strict=True))
        ]

    def _prepare_record(self, record_types: list[Any], value: object, key: str) -> object:
        """Prepare a nested table, of one type or of a union that is tagged by `kind`."""
        if type(value) in record_types:  # an instance from Python
            return value
        config = getattr(record_types[0], "__struct_config__", None)
        if config is None or config.tag is None:
            return self._prepare_table(record_types[0], value, key)
        kinds = {str(option.__struct_config__.tag): option for option in record_types}
        table = normalize_table(value, key) if isinstance(value, Mapping) else {}
        if "kind" not in table:
            cause = f'expected a table such as {{ kind = "{next(iter(kinds))}", ... }}'
            raise BadSetting(key, f"{cause}, of the kinds {', '.join(kinds)}; got {value!r}")
        kind = match_choice(table["kind"], kinds, f"{key}.kind", f"kind {table['kind']!r}")

        def find_types(old_kind: object) -> list[type]:
            return [kinds[name] for name in kinds if normalize_key(name) == normalize_key(old_kind)]

        table = self.drop_replaced_keys(table, key, kinds[kind], find_types)
        return {config.tag_field: kind} | self._prepare_table(kinds[kind], table, key)

    def _parse_custom(self, custom_type: type, value: Any, key: str) -> object:
        if custom_type is Path:
            return self._parse_path(value, key)
        if custom_type is UserFunction:
            return self.parse_function(value, key)
        if isinstance(custom_type, type) and issubclass(custom_type, QuantileFunction):
            return custom_type(self.parse_function(value, key), key)
        if custom_type is DataSource and not isinstance(value, DataSource):
            # A list of rows, an array, a data frame, a lazy frame or a NetworkX graph.
            is_data = isinstance(value, list | tuple) or any(
                hasattr(value, name) for name in ("shape", "collect", "is_directed")
            )
            return DataSource(value if is_data else str(self._parse_path(value, key)))
        return value

    def _parse_path(self, value: object, key: str) -> Path:
        if not isinstance(value, str | os.PathLike):
            raise BadSetting(key, f"expected a file path, got {value!r}")
        path = self._resolve_path(key, os.fspath(value))
        if not os.path.exists(path):
            raise BadSetting(key, f"there is no file {path}")
        return path


def convert_value[Value](value: object, value_type: type[Value]) -> Value:
    """Return `value` as a `value_type`. Raise `msgspec.ValidationError` if it does not fit."""
    return msgspec.convert(value, value_type, str_keys=True, dec_hook=_decode_custom)


def _decode_custom(custom_type: type, value: Any) -> object:
    if custom_type is Duration:
        return Duration.parse(value)
    if custom_type is Path:
        return Path(value)
    if not isinstance(value, get_origin(custom_type) or custom_type):
        raise TypeError(f"expected an instance of {custom_type.__name__}, got {value!r}")
    return value


@lru_cache(maxsize=128)
def _get_fields(record_type: type) -> dict[str, types.Type]:
    declared = types.type_info(record_type)
    assert isinstance(declared, _RECORD_TYPES)
    return {field.encode_name: field.type for field in declared.fields}


def _flatten_union(declared: types.Type) -> list[Any]:
    """Return the alternatives of `declared` other than None, without their metadata."""
    if isinstance(declared, types.Metadata):
        return _flatten_union(declared.type)
    if isinstance(declared, types.UnionType):
        return [option for member in declared.types for option in _flatten_union(member)]
    return [] if isinstance(declared, types.NoneType) else [declared]


def _reject_non_finite(value: object, key: str) -> None:
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, float | np.floating) and not math.isfinite(item):
            raise BadSetting(key, f"expected a finite number, got {item}")


def _prepare_scalar(options: list[types.Type], value: object, key: str) -> object:
    option_types = set(map(type, options))
    accepts_only_integers = option_types & {types.IntType, types.FloatType} == {types.IntType}
    if isinstance(value, float) and value.is_integer() and accepts_only_integers:
        return int(value)
    literals = [option for option in options if isinstance(option, types.LiteralType)]
    if isinstance(value, str) and literals and types.StrType not in option_types:
        choices = (str(choice) for literal in literals for choice in literal.values)
        return match_choice(value, choices, key, f"value {value!r}")
    return value


def _translate_error(error: msgspec.ValidationError, values: Any, key: str) -> BadSetting:
    """Restate an error such as "Expected `float` <= 1.0 - at `$.loss`" with the key and value."""
    cause, _, location = str(error).partition(" - at `")
    # msgspec writes every dict key as "[...]", so the location ends at the dict.
    path = location.partition("$")[2].partition("[...]")[0]
    for name, index in re.findall(r"\.([^.\[`]+)|\[(\d+)\]", path):
        key, values = join_key(key, name or index), values[name or int(index)]
    if match := re.fullmatch(r"Object missing required field `(.+)`", cause):
        return BadSetting(join_key(key, match[1]), "is missing")
    if cause[0].islower():  # from `_decode_custom`, and complete
        return BadSetting(key, cause)
    cause = re.sub(r", got (`.*`|\d+)", "", cause).replace(" | null", "")
    cause = re.sub(
        r"`([\w |]+)`",
        lambda match: " or ".join(_TYPE_NAMES.get(name, name) for name in match[1].split(" | ")),
        cause,
    )
    return BadSetting(key, f"{cause[0].lower()}{cause[1:]}, got {values!r}")
