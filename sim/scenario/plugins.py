"""Worlds, protocols and attacks that installed packages register as entry points.

Finding them takes longer than validating a scenario, so built-in kinds are not entry points, and
the search runs only when a name is not built in.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple
lazy from importlib import metadata

from whofriends.protocol.base.errors import BadInput, BadSetting
from whofriends.sim.scenario.keys import normalize_key
from whofriends.sim.tracebacks import describe_error

type Category = Literal["world", "protocol", "attack"]
_CATEGORIES_BY_GROUP: dict[str, Category] = {
    "whofriends.worlds": "world",
    "whofriends.protocols": "protocol",
    "whofriends.attacks": "attack",
}


class Plugin(NamedTuple):
    """One entry point."""

    category: Category
    # Quoted, since NamedTuple evaluates annotations and would resolve the lazy import.
    entry_point: "metadata.EntryPoint"  # noqa: UP037
    distribution: "metadata.Distribution"  # noqa: UP037

    @property
    def name(self) -> str:
        return self.entry_point.name

    @property
    def release(self) -> str:
        """The distribution's name and version, as in "my-study 1.2"."""
        return f"{self.distribution.name} {self.distribution.version}"

    def load_definition(self, key: str) -> Any:
        """Import and return the class or function. Raise `BadSetting` for `key` if that fails."""
        try:
            return self.entry_point.load()
        except (Exception, SystemExit) as error:
            cause = f"{self.entry_point.value} cannot be loaded: {describe_error(error)}"
            raise BadSetting(key, cause) from error

    def __str__(self) -> str:
        return f"the {self.category} {self.name!r} of {self.release}"


def get_category(table_key: str) -> Category:
    """Return what the table at `table_key`, such as "group.0.protocol", has as its kind."""
    if table_key == "world":
        return "world"
    return "attack" if table_key.startswith("byzantine") else "protocol"


def find_plugins(category: Category | None = None) -> list[Plugin]:
    """Return the installed plugins, sorted by name, without importing them."""
    plugins = _scan_distributions(tuple(_list_path_states()))
    return [plugin for plugin in plugins if category in (None, plugin.category)]


def find_used_plugins(kinds: Mapping[str, object], has_script: bool) -> list[Plugin]:
    """Return the plugins that a scenario's `kinds` name. A script may start any attack."""
    names = {(get_category(key), kind) for key, kind in kinds.items()}
    return [
        plugin
        for plugin in find_plugins()
        if (plugin.category, plugin.name) in names or (has_script and plugin.category == "attack")
    ]


def list_releases(plugins: list[Plugin]) -> list[str]:
    """Return the distinct releases of `plugins`, sorted."""
    return sorted({plugin.release for plugin in plugins})


def check_releases(required: list[str], installed: list[str], machine: str) -> None:
    """Raise `BadInput` unless each of the `required` releases is `installed` on `machine`."""
    for release in required:
        if release not in installed:
            prefix = release.partition(" ")[0] + " "
            actual = next((other for other in installed if other.startswith(prefix)), "no version")
            raise BadInput(f"the scenario uses the plugin {release}, but {machine} has {actual}")


def _list_path_states() -> Iterator[tuple[str, int]]:
    """Yield what changes when a package is installed or removed, as from a running notebook."""
    for entry in sys.path:
        with suppress(OSError):
            yield entry, os.stat(entry or ".").st_mtime_ns


@lru_cache(maxsize=1)
def _scan_distributions(path_states: object) -> list[Plugin]:
    plugins_by_package: dict[str, list[Plugin]] = {}
    for distribution in metadata.distributions():
        # Another package's malformed entry points must not fail a run.
        if "whofriends." not in (distribution.read_text("entry_points.txt") or ""):
            continue
        try:
            plugins = [
                Plugin(_CATEGORIES_BY_GROUP[entry_point.group], entry_point, distribution)
                for entry_point in distribution.entry_points
                if entry_point.group in _CATEGORIES_BY_GROUP
            ]
        except (TypeError, ValueError) as error:
            cause = f"its entry_points.txt is malformed: {error}"
            raise BadInput(f"the package {distribution.name} is broken: {cause}") from None
        # As with imports, the first copy on `sys.path` hides the others.
        plugins_by_package.setdefault(normalize_key(distribution.name), plugins)
    found = [plugin for plugins in plugins_by_package.values() for plugin in plugins]
    return sorted(found, key=lambda plugin: (plugin.name, plugin.release))
