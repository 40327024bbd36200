"""Greedy shrinking of a failing scenario."""

from collections.abc import Callable, Iterator

from whofriends.protocol.base.settings import Duration
from whofriends.sim.scenario.schema import ScenarioTable
from whofriends.testing.tables import find_fault_sections, iterate_leaves, replace_value

_COUNT_KEYS = ("peers", "users", "objects", "items")
# Scaling these world keys together preserves the world's proportions.
_SIZE_KEYS = (*_COUNT_KEYS, "spread", "resolution", "distance")
_RATE_KEYS = ("loss", "duplicate", "share", "false_positive", "false_negative", "probes")
_MIN_RATE = 0.01


def shrink_table(
    table: ScenarioTable, reproduce_failure: Callable[[ScenarioTable], ScenarioTable | None]
) -> ScenarioTable:
    """Return a locally minimal scenario table that still fails.

    `reproduce_failure(candidate)` returns the candidate, possibly with another seed, if it fails,
    and otherwise None.
    """
    while True:
        previous = table
        for generate_candidates in (_remove_faults, _shrink_world, _halve_duration, _halve_rates):
            while smaller := next(
                filter(None, map(reproduce_failure, generate_candidates(table))), None
            ):
                table = smaller
        if table is previous:
            return table


def _remove_faults(table: ScenarioTable) -> Iterator[ScenarioTable]:
    """Yield `table` without a whole fault section, then without one entry of a section."""
    sections = find_fault_sections(table)
    for path in sections:
        yield replace_value(table, path, None)
    for path, section in sections.items():
        if isinstance(section, dict | list) and len(section) > 1:
            for key in range(len(section)) if isinstance(section, list) else section:
                yield replace_value(table, (*path, key), None)


def _shrink_world(table: ScenarioTable) -> Iterator[ScenarioTable]:
    """Yield `table` with all sizes scaled down, then with one count scaled down."""
    world = table.get("world", {})
    sizes = {key: world[key] for key in _SIZE_KEYS if type(world.get(key)) in (int, float)}
    single_counts = [[key] for key in sizes if key in _COUNT_KEYS and len(sizes) > 1]
    for keys in [list(sizes), *single_counts]:
        for factor in (0.5, 0.75):
            scaled = {key: max(1, int(sizes[key] * factor)) for key in keys if sizes[key] > 1}
            if scaled:
                yield table | {"world": world | scaled}
                yield from _halve_degree(table | {"world": world | scaled})


def _halve_degree(table: ScenarioTable) -> Iterator[ScenarioTable]:
    """Yield `table` with a smaller topology degree. It is even, which suits any population."""
    degree = table.get("topology", {}).get("degree", 0)
    if degree > 2:
        yield replace_value(table, ("topology", "degree"), max(2, degree // 4 * 2))


def _halve_duration(table: ScenarioTable) -> Iterator[ScenarioTable]:
    if "duration" in table and (seconds := Duration.parse(table["duration"]) // 2000):
        yield table | {"duration": f"{seconds}s"}


def _halve_rates(table: ScenarioTable) -> Iterator[ScenarioTable]:
    for section_path, section in find_fault_sections(table).items():
        for path, value in iterate_leaves(section, section_path):
            if path[-1] in _RATE_KEYS and isinstance(value, float) and value >= 2 * _MIN_RATE:
                yield replace_value(table, path, round(value / 2, 2))
