"""Non-mutating operations on a scenario's nested tables."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.base.settings import UserFunction
from whofriends.registry import REGISTRY
from whofriends.sim.scenario.loader import load_scenario
from whofriends.sim.scenario.schema import Scenario, ScenarioTable

KeyPath = tuple[str | int, ...]

# The top-level keys under which a scenario configures faults.
FAULT_SECTIONS = ("byzantine", "partition", "churn", "noise", "network")
GROUP_FAULT_KEYS = ("churn", "nat", "bandwidth")
FUNCTION_KEYS = ("kind", "script", "score", "function")
_ALWAYS_KEPT = ("seed", "world")


def iterate_leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield (key path, value) for everything in `value` that is not a table or a list."""
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iterate_leaves(child, (*path, key))
    else:
        yield path, value


def replace_value(container: Any, path: KeyPath, value: Any) -> Any:
    """Return a copy of `container` with `value` at `path`. None deletes the key."""
    key, container = path[0], copy.copy(container)
    if path[1:]:
        container[key] = replace_value(container[key], path[1:], value)
    elif value is None:
        del container[key]
    else:
        container[key] = value
    return container


def remove_keys(table: ScenarioTable, paths: Iterable[KeyPath]) -> ScenarioTable:
    """Return a copy of `table` without the keys at `paths`."""
    for path in paths:
        table = replace_value(table, path, None)
    return table


def find_fault_sections(table: ScenarioTable) -> dict[KeyPath, Any]:
    """Return by path each section of `table` that configures faults, also those within groups."""
    sections: dict[KeyPath, Any] = {
        (name,): table[name] for name in FAULT_SECTIONS if name in table
    }
    for index, group in enumerate(table.get("group", ())):
        # False is an exemption, which a protocol may rely on.
        sections |= {
            ("group", index, key): group[key] for key in GROUP_FAULT_KEYS if group.get(key)
        }
    return sections


def get_user_functions(scenario: Scenario) -> list[UserFunction]:
    """Return the scenario's user-defined kinds, script, score and quantile functions."""
    distributions: list[object] = [scenario.network.latency]
    for churn in scenario.get_churn_tables().values():
        distributions += [churn.uptime, churn.downtime]
    values = [*scenario.kinds.values(), scenario.script, scenario.score]
    values += [getattr(distribution, "function", None) for distribution in distributions]
    return [value for value in values if isinstance(value, UserFunction)]


def bind_functions(table: ScenarioTable, functions: Iterable[UserFunction]) -> ScenarioTable:
    """Replace each "file.py:name" of `functions` by its object, so that a load executes no file."""
    by_reference = {function.reference: function.function for function in functions}
    for path, value in iterate_leaves(table):
        if path[-1] in FUNCTION_KEYS and isinstance(value, str):
            table = replace_value(table, path, by_reference.get(value, value))
    return table


def strip_defaults(scenario: Scenario) -> ScenarioTable:
    """Return the scenario's table without default values. `seed` and `world` are kept whole."""
    return remove_keys(scenario.to_table(), find_default_keys(scenario))


def find_default_keys(scenario: Scenario) -> list[KeyPath]:
    """Return the keys whose omission leaves the loaded scenario unchanged."""
    table = bind_functions(scenario.to_table(), get_user_functions(scenario))
    expected_toml = _resolve_table(table)
    default_keys: list[KeyPath] = []

    def visit_keys(container: ScenarioTable | list[ScenarioTable], parent_path: KeyPath) -> None:
        for key, value in (
            container.items() if isinstance(container, dict) else enumerate(container)
        ):
            path = (*parent_path, key)
            # A timeout equal to its default must not follow the latency that a search injects.
            is_stated_timeout = (
                key == "timeout" and ".".join(map(str, parent_path)) in scenario.stated_timeouts
            )
            if path[0] in _ALWAYS_KEPT or is_stated_timeout:
                continue
            reduced = remove_keys(table, [*default_keys, path])
            if isinstance(key, str) and _resolve_table(reduced) == expected_toml:
                default_keys.append(path)
            elif isinstance(value, dict) or path in [("byzantine",), ("group",), ("partition",)]:
                visit_keys(value, path)

    if expected_toml is not None:
        visit_keys(table, ())
    return default_keys


def _resolve_table(table: ScenarioTable) -> str | None:
    """Return `table` as TOML with all defaults filled in, or None if it is invalid."""
    try:
        return load_scenario(table, {}, REGISTRY).to_toml()
    except BadInput:
        return None
