"""Conversion of typed settings back to tables that load as the same settings."""

import os
from collections.abc import Callable, Mapping
from datetime import date, time
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from whofriends.protocol.base.settings import DataSource, Duration, UserFunction
from whofriends.sim.scenario.keys import join_key
from whofriends.sim.scenario.parser import PLACEHOLDER, convert_value

_TOML_SCALARS = (str, int, float, bool)


class SettingsSerializer:
    """Writes settings as tables. `kinds` maps the dotted key of a table to its `kind`.

    Every path passes through `map_path`. Functions and data from Python stay in the table as
    objects, unless `is_for_toml` replaces them by references and placeholders.
    """

    def __init__(
        self,
        kinds: Mapping[str, str | UserFunction],
        map_path: Callable[[str], str] = str,
        is_for_toml: bool = False,
    ) -> None:
        self._kinds = kinds
        self._map_path = map_path
        self._is_for_toml = is_for_toml

    def serialize_table(
        self, settings: msgspec.Struct, settings_type: type[msgspec.Struct], key: str
    ) -> dict[str, Any]:
        """Return the fields of `settings_type` that are set in `settings`, the table at `key`."""
        kind = self._kinds.get(key) or settings_type.__struct_config__.tag
        table = {"kind": self.serialize_value(kind, key)} if kind else {}
        parameter_names = getattr(settings, "parameter_names", ())
        names = settings_type.__struct_fields__, settings_type.__struct_encode_fields__
        for attribute, name in zip(*names, strict=True):
            value = getattr(settings, attribute)
            if value is not None and attribute not in parameter_names:
                table[name] = self.serialize_value(value, join_key(key, name))
        for field in msgspec.structs.fields(settings_type) if parameter_names else ():
            if field.name in parameter_names:
                table |= self._serialize_parameter(field, getattr(settings, field.name))
        return table

    def serialize_value(self, value: object, key: str) -> object:
        """Return the table value of the built-in setting `value`, found at `key`."""
        match value:
            case msgspec.Struct():
                return self.serialize_table(value, type(value), key)
            case tuple() | list():
                return [
                    self.serialize_value(item, f"{key}.{index}") for index, item in enumerate(value)
                ]
            case Duration():
                return str(value)
            case Path():
                return self._map_path(str(value))
            case UserFunction(from_file=True):
                path, name = value.reference.rsplit(":", 1)
                return f"{self._map_path(path)}:{name}"
            case UserFunction():
                return value.reference if self._is_for_toml else value.function
            case DataSource(source=str(path)):
                return self._map_path(path)
            case DataSource():
                return self._serialize_object(value.source)
        return value

    def _serialize_parameter(self, field: msgspec.structs.FieldInfo, value: Any) -> dict[str, Any]:
        """Return the entry of a user's parameter. A default that TOML cannot hold has none."""
        is_default = not field.required and value is field.default_factory()
        paths: list[Path] = []

        def record_path(path: Path) -> str:
            paths.append(path)
            return str(path)

        try:
            is_lossless = _is_identical(
                convert_value(_encode(value, record_path), field.type), value
            )
        except TypeError, ValueError, RecursionError:
            is_lossless = False
        # The loader has not checked that a default path exists.
        if is_lossless and (not is_default or all(map(os.path.exists, paths))):
            return {field.name: _encode(value, lambda path: self._map_path(os.path.abspath(path)))}
        return {} if is_default else {field.name: self._serialize_object(value)}

    def _serialize_object(self, value: object) -> object:
        return PLACEHOLDER.format(type(value).__name__) if self._is_for_toml else value


def _encode(value: Any, encode_path: Callable[[Path], str]) -> Any:
    """Return `value` in TOML's types, or raise `TypeError`."""
    if type(value) in _TOML_SCALARS or isinstance(value, date | time):
        return value
    match value:
        case None:
            raise TypeError("TOML has no null")
        case np.number() | np.bool_():
            return value.item()
        case Duration():
            return str(value)
        case Path():
            return encode_path(value)
        case Mapping():
            return {
                str(_encode(name, encode_path)): _encode(item, encode_path)
                for name, item in value.items()
            }
        case set() | frozenset():
            return sorted((_encode(item, encode_path) for item in value), key=repr)
        case list() | tuple():
            items = [_encode(item, encode_path) for item in value]
            return tuple(items) if isinstance(value, tuple) else items

    def encode_custom(item: object) -> str:
        if not isinstance(item, Path | Duration):
            raise TypeError(f"TOML has no {type(item).__name__}")
        return _encode(item, encode_path)

    return _encode(msgspec.to_builtins(value, enc_hook=encode_custom), encode_path)


def _is_identical(decoded: Any, original: Any) -> bool:
    """Return whether the values are equal and, apart from plain numbers, of the same types."""
    if type(decoded) is not type(original):
        is_number = type(original) in (int, float) or isinstance(original, np.number | np.bool_)
        return is_number and decoded == original
    if isinstance(decoded, Mapping):
        return _is_identical(list(decoded.items()), list(original.items()))
    if isinstance(decoded, list | tuple):
        return len(decoded) == len(original) and all(
            map(_is_identical, decoded, original, strict=True)
        )
    return decoded == original or repr(decoded) == repr(original) == "nan"
