"""Every kind that a scenario may name, built in or from a plugin, for listings and the schema."""

from typing import Any

from whofriends.protocol.base.errors import BadInput, BadSetting
from whofriends.sim.scenario.kinds import load_plugin_settings
from whofriends.sim.scenario.plugins import Category, Plugin, find_plugins
from whofriends.sim.scenario.registry import Kinds, Registry, load_kind

type SettingsTypes = dict[str, Any]  # by kind


class Catalog:
    """It imports every plugin. Those that are broken or clash are left out, with an error each."""

    def __init__(self, registry: Registry) -> None:
        self.plugins: list[Plugin] = []
        self._registry = registry
        self._plugin_types: dict[Category, SettingsTypes] = {}
        self._errors: list[str] = []
        built_in_names = {
            "world": list(registry.worlds),
            "protocol": [name for kinds in registry.protocols.values() for name in kinds],
            "attack": [name for kinds in registry.attacks.values() for name in kinds],
        }
        for plugin in find_plugins():
            try:
                settings_type = load_plugin_settings(plugin, built_in_names[plugin.category], "")
            except BadSetting as error:
                self._errors.append(error.cause)
            else:
                self._plugin_types.setdefault(plugin.category, {})[plugin.name] = settings_type
                self.plugins.append(plugin)

    def check_plugins(self) -> None:
        """Raise `BadInput` for the first plugin that was left out."""
        if self._errors:
            raise BadInput(self._errors[0])

    def load_worlds(self) -> SettingsTypes:
        """Return the settings type of each world."""
        return self._load_types(self._registry.worlds, "world")

    def load_protocols(self, family: str) -> SettingsTypes:
        """Return the settings type of each protocol for worlds of `family`."""
        return self._load_types(self._registry.get_protocols(family), "protocol")

    def load_attacks(self, family: str) -> SettingsTypes:
        """Return the settings type of each attack for worlds of `family`."""
        return self._load_types(self._registry.get_attacks(family), "attack")

    def group_worlds_by_family(self) -> dict[str, list[str]]:
        """Return the world kinds of each family."""
        families: dict[str, list[str]] = {}
        for kind, settings_type in self.load_worlds().items():
            families.setdefault(settings_type.family, []).append(kind)
        return families

    def _load_types(self, kinds: Kinds, category: Category) -> SettingsTypes:
        built_in = {kind: load_kind(reference) for kind, reference in kinds.items()}
        return built_in | self._plugin_types.get(category, {})
