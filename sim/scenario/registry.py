"""The built-in kinds that a scenario may name. A kind's module is imported on first use."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

Kinds = dict[str, str]  # kind -> "module:class"


@dataclass(frozen=True)
class Registry:
    """The built-in worlds, protocols, attacks, engines and scenarios."""

    worlds: Kinds
    protocols: dict[str, Kinds]  # by world family
    attacks: dict[str, Kinds]  # by world family; those under "any" apply to every family
    engines: Kinds
    scenario_directory: Path

    def list_scenarios(self) -> dict[str, Path]:
        """Return the path of each built-in scenario, sorted by name."""
        paths = sorted(self.scenario_directory.glob("*.toml"), key=lambda path: path.stem)
        return {path.stem: path for path in paths}

    def get_protocols(self, family: str) -> Kinds:
        """Return the protocols that run in worlds of `family`."""
        return self.protocols.get(family, {})

    def get_attacks(self, family: str) -> Kinds:
        """Return the attacks that apply in worlds of `family`."""
        return self.attacks.get("any", {}) | self.attacks.get(family, {})


def load_kind(reference: str) -> Any:
    """Import and return the object that "module:name" refers to, relative to `whofriends`."""
    return resolve_name(f"whofriends.{reference}")
