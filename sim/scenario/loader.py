"""Loading a file or a mapping, with overrides, as a validated `Scenario`."""

import inspect
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from whofriends.protocol.base.errors import BadInput, BadSetting
from whofriends.protocol.base.settings import UserFunction
from whofriends.protocol.base.version import FORMAT_VERSION
from whofriends.sim.network.topology_kinds import convert_graph_to_table
from whofriends.sim.scenario.group_parser import parse_group
from whofriends.sim.scenario.keys import match_choice, normalize_key, normalize_table
from whofriends.sim.scenario.kinds import parse_kind_table
from whofriends.sim.scenario.limits import check_memory
from whofriends.sim.scenario.overrides import OverriddenTable
from whofriends.sim.scenario.parser import SettingsParser
from whofriends.sim.scenario.registry import Kinds, Registry
from whofriends.sim.scenario.schema import Scenario, ScenarioKeys, ScenarioTable
from whofriends.sim.scenario.serialization import SettingsSerializer
from whofriends.sim.scenario.timeout import compute_default_timeout
from whofriends.sim.scenario.user_modules import list_import_roots, list_module_files

ScenarioSource = str | os.PathLike[str] | Mapping[str, Any]
MAX_FILE_BYTES = 16_000_000
MAX_NESTING_DEPTH = 32


class _ParsedKindKeys(ScenarioKeys, frozen=True, kw_only=True):
    """The top level, whose tables with a registered `kind` are already parsed."""

    world: Any
    protocol: Any
    group: Any
    byzantine: Any


@contextmanager
def add_error_context(source: str) -> Iterator[None]:
    """Re-raise a `BadSetting` as `BadInput` whose message starts with `source`."""
    try:
        yield
    except BadSetting as error:
        raise BadInput(f"{source}: {error}") from error.__cause__


def find_scenario_file(source: str | os.PathLike[str], registry: Registry) -> Path:
    """Return the file that `source` names, as a path or a built-in name, or raise `BadInput`."""
    if os.path.exists(source) and not os.path.isdir(source):
        return Path(source)
    built_in = registry.list_scenarios()
    for name, path in built_in.items():
        if normalize_key(name) == normalize_key(source):
            return path
    raise BadInput(
        f"{source}: there is no such file, nor a built-in scenario of that name "
        f"({', '.join(built_in)})"
    )


def load_scenario(
    source: ScenarioSource,
    overrides: Mapping[str, Any],
    registry: Registry,
    path_resolver: Callable[[str], Path] | None = None,
) -> Scenario:
    """Return the scenario in `source` with `overrides` applied. Raise `BadInput` if it is invalid.

    Paths in a file are relative to that file, and all others to the working directory. If passed,
    `path_resolver` resolves every path instead, before anything is opened.
    """
    path = None if isinstance(source, Mapping) else find_scenario_file(source, registry)
    label = "scenario" if path is None else str(source)
    with add_error_context(label):
        original = normalize_table(source if path is None else _read_toml(path), "")
        for key, value in [*original.items(), *overrides.items()]:
            _check_depth(value, str(key).split(".")[0], 1)
        overridden = OverriddenTable(original, overrides)

        def resolve_path(key: str, written_path: str) -> Path:
            if path_resolver is not None:
                return path_resolver(written_path)
            directory = Path() if path is None or overridden.is_overridden(key) else path.parent
            return Path(os.path.abspath(directory / os.path.expanduser(written_path)))

        overridden.table.setdefault("name", path.stem if path else "scenario")
        scenario = _parse_scenario(
            overridden, SettingsParser(resolve_path, overridden), registry, label
        )
        scenario.validate_keys()
        check_memory(scenario)
        # Last, since it may read a latency matrix, which no other error should wait for.
        return _apply_default_timeout(scenario)


def _read_toml(path: Path) -> ScenarioTable:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise BadInput(f"{path}: a scenario is at most {MAX_FILE_BYTES // 10**6} MB")
        return tomllib.loads(text)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise BadInput(f"{path}: nested more than {MAX_NESTING_DEPTH} levels deep") from None


def _check_depth(value: object, key: str, depth: int) -> None:
    if depth > MAX_NESTING_DEPTH:
        raise BadSetting(key, f"is nested more than {MAX_NESTING_DEPTH} levels deep")
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            _check_depth(item, key, depth + 1)


def _parse_scenario(
    overridden: OverriddenTable, parser: SettingsParser, registry: Registry, label: str
) -> Scenario:
    table = overridden.table
    if isinstance(version := table.get("format"), int) and version > FORMAT_VERSION:
        raise BadSetting(
            "format", f"{version} is from a newer release; this one reads {FORMAT_VERSION}"
        )
    for name in table:
        match_choice(name, ScenarioKeys.__struct_fields__, name, "key")
    kinds: dict[str, str | UserFunction] = {}
    kinds["world"], world = parse_kind_table(table.get("world"), registry.worlds, "world", parser)
    # A replaced protocol or attack may belong to the family of a replaced world.
    former_families = list(registry.protocols) if overridden.is_overridden("world.kind") else []

    def parse_family_table(value: object, key: str, get_kinds: Callable[[str], Kinds]) -> Any:
        former_choices = list(map(get_kinds, former_families))
        kinds[key], settings = parse_kind_table(
            value, get_kinds(world.family), key, parser, former_choices
        )
        return settings

    parse_protocol = partial(parse_family_table, get_kinds=registry.get_protocols)
    protocol = parse_protocol(table.get("protocol"), "protocol")
    stated_timeouts = ["protocol"] * ("timeout" in normalize_table(table["protocol"], "protocol"))
    groups = []
    for index, group_table in enumerate(_list_tables(table.get("group"))):
        base = SettingsSerializer(kinds).serialize_table(protocol, type(protocol), "protocol")
        group, has_timeout = parse_group(
            group_table, f"group.{index}", parser, base, parse_protocol
        )
        groups.append(group)
        if has_timeout:
            stated_timeouts.append(f"group.{index}.protocol")
    byzantine = tuple(
        parse_family_table(attack, f"byzantine.{index}", registry.get_attacks)
        for index, attack in enumerate(_list_tables(table.get("byzantine")))
    )
    engine = table.get("engine", "simpy")
    engine = match_choice(engine, registry.engines, "engine", f"engine {engine!r}")
    parsed = {"engine": engine, "world": world, "protocol": protocol, "byzantine": byzantine}
    parsed["group"] = tuple(groups)
    if hasattr(table.get("topology"), "is_directed"):  # a NetworkX graph
        parsed["topology"] = convert_graph_to_table(table["topology"])
    keys = parser.parse_table(_ParsedKindKeys, table | parsed, "")
    if keys.script and not inspect.iscoroutinefunction(keys.script.function):
        raise BadSetting("script", "must be an async def")
    return Scenario(
        **msgspec.structs.asdict(keys),
        kinds=kinds,
        source=label,
        imported_files=list_module_files(parser.modules),
        import_roots=list_import_roots(parser.modules),
        stated_timeouts=tuple(stated_timeouts),
    )


def _list_tables(value: object) -> Sequence[object]:
    """Return an array of tables. `[group]` is read as a `[[group]]` of one."""
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def _apply_default_timeout(scenario: Scenario) -> Scenario:
    if "protocol" in scenario.stated_timeouts:
        return scenario
    timeout = compute_default_timeout(scenario.network.latency)
    protocols = scenario.get_protocols()
    for prefix, protocol in protocols.items():
        if f"{prefix}protocol" not in scenario.stated_timeouts:
            protocols[prefix] = msgspec.structs.replace(protocol, timeout=timeout)
    return scenario.replace_protocols(protocols)
