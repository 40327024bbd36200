"""Tables whose `kind` selects a built-in settings type, a plugin, or a user's function or class."""

import inspect
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from whofriends.peers.api.user_code import (
    UserDefinedAttackSettings,
    UserDefinedProgramAttackSettings,
    UserDefinedProtocolSettings,
)
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.settings import UserFunction
from whofriends.sim.scenario.keys import match_choice, normalize_key, normalize_table
from whofriends.sim.scenario.parser import SettingsParser
from whofriends.sim.scenario.plugins import Category, Plugin, find_plugins, get_category
from whofriends.sim.scenario.registry import Kinds, load_kind
from whofriends.sim.scenario.user_code import create_settings_type
from whofriends.sim.worlds.base import World
lazy from whofriends.sim.scenario.user_worlds import create_world_settings_type


def parse_kind_table(
    table: object,
    choices: Kinds,
    key: str,
    parser: SettingsParser,
    former_choices: Sequence[Kinds] = (),
) -> tuple[str | UserFunction, Any]:
    """Return the kind and the settings of `table`, found at `key`. Raise `BadSetting` if invalid.

    A kind that an override replaced is looked up in `former_choices`, by default in `choices`.
    """
    values = {} if table is None else normalize_table(table, key)
    if "kind" not in values:
        names = [*choices, *(plugin.name for plugin in find_plugins(get_category(key)))]
        hint = f"the choices are: {', '.join(names)}" if names else 'use "file.py:function"'
        raise BadSetting(f"{key}.kind", f"is missing; {hint}")
    kind, settings_type = _resolve_kind(values["kind"], choices, key, parser)

    def find_types(old_kind: object) -> list[type]:
        old_types = []
        for kinds in former_choices or [choices]:
            with suppress(BadSetting):  # an invalid kind accounts for no key
                old_types.append(_resolve_kind(old_kind, kinds, key, parser, is_replaced=True)[1])
        return old_types

    values = parser.drop_replaced_keys(values, key, settings_type, find_types)
    return kind, parser.parse_table(settings_type, values, key)


def load_plugin_settings(plugin: Plugin, built_in_names: Collection[str], key: str) -> Any:
    """Return the settings type of `plugin`. Raise `BadSetting` if it is broken or clashes."""
    name = normalize_key(plugin.name)
    if name in map(normalize_key, built_in_names):
        raise BadSetting(key, f"{plugin} has the name of a built-in one; rename or uninstall it")
    for other in find_plugins(plugin.category):
        if normalize_key(other.name) == name and other.release != plugin.release:
            raise BadSetting(key, f"{plugin} has the same name as {other}; uninstall one of them")
    try:
        definition = plugin.load_definition(key)
        return _derive_settings_type(definition, plugin.entry_point.value, plugin.category, key)
    except BadSetting as error:
        raise BadSetting(key, f"{plugin} is broken: {error.cause}") from error.__cause__


def _resolve_kind(
    value: object, choices: Kinds, table_key: str, parser: SettingsParser, is_replaced: bool = False
) -> tuple[str | UserFunction, Any]:
    """Return the canonical kind and its settings type."""
    # The path in a replaced kind is relative to the table's source, not to the override's.
    key = table_key if is_replaced else f"{table_key}.kind"
    category = get_category(table_key)
    if isinstance(value, World):
        raise BadSetting(key, f"expected the class {type(value).__name__}, got an instance of it")
    if callable(value) or ":" in str(value) or str(value).endswith(".py"):
        source = parser.parse_function(value, key)
        return source, _derive_settings_type(source.function, source.reference, category, key)
    is_built_in = normalize_key(value) in map(normalize_key, choices)
    plugins = {} if is_built_in else {plugin.name: plugin for plugin in find_plugins(category)}
    description = f"kind {value!r}" + ("" if category == "world" else " for this world")
    if not (choices or plugins):
        raise BadSetting(key, f'unknown {description}, which has none built in; use "file.py:name"')
    kind = match_choice(value, {**choices, **plugins}, key, description)
    if is_built_in:
        return kind, load_kind(choices[kind])
    return kind, load_plugin_settings(plugins[kind], choices, key)


def _derive_settings_type(definition: Any, reference: str, category: Category, key: str) -> Any:
    if category == "world":
        return create_world_settings_type(definition, key)
    is_async = inspect.iscoroutinefunction(definition)
    if category == "protocol":
        if not is_async:
            raise BadSetting(key, f"{reference} must be an async def")
        return create_settings_type(definition, UserDefinedProtocolSettings, key)
    if not callable(definition):
        raise BadSetting(key, f"{reference} must be a function")
    base = UserDefinedProgramAttackSettings if is_async else UserDefinedAttackSettings
    return create_settings_type(definition, base, key)
