"""Commands that change a run's network, noise or adversary. Every engine applies them alike."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE
from whofriends.sim.network.liveness import LivenessOverride, Transitions
from whofriends.sim.runtime import commands
from whofriends.sim.runtime.setup import RunSetup
from whofriends.sim.scenario.groups import qualify_errors
from whofriends.sim.scenario.kinds import parse_kind_table
from whofriends.sim.scenario.parser import SettingsParser
from whofriends.sim.scenario.schema import validate_peer_group


class SetupEditor:
    """`resolve_path` turns a path in a command into a local file."""

    def __init__(
        self,
        setup: RunSetup,
        resolve_path: Callable[[str], Path] = lambda path: Path(path).absolute(),
    ) -> None:
        self._setup = setup
        self._reader = SettingsParser(lambda _, path: resolve_path(path))

    def apply_command(self, command: commands.SetupCommand, now_ms: int) -> Any:
        """Apply `command`, and return what its docstring says. Raise ValueError if invalid."""
        network = self._setup.network
        match command:
            case commands.PlanChurn(horizon_ms):
                return self._plan_churn(horizon_ms)
            case commands.OverrideLiveness(peers, is_online, start_ms, end_ms):
                override = LivenessOverride(np.array(peers, ID_DTYPE), is_online, start_ms, end_ms)
                network.liveness.add_override(override)
            case commands.AddPartition(peers, start_ms, end_ms, direction):
                return network.add_partition(np.array(peers, ID_DTYPE), start_ms, end_ms, direction)
            case commands.RepairPartition(index):
                network.repair_partition(index, now_ms)
            case commands.SetNetwork(keys):
                self._set_network(keys)
            case commands.SetNoise(keys):
                self._set_noise(keys)
            case commands.AddAttack(table):
                return self._add_attack(table)
        return None

    def _plan_churn(self, horizon_ms: int) -> str | None:
        world, plans, warnings = self._setup.world, [], []
        names = np.asarray(world.get_peer_columns().get("name", np.arange(world.size)))
        for process in self._setup.groups.list_churn_processes():
            if process.settings.uptime or process.settings.trace:
                with qualify_errors(process.key_prefix):
                    plan, warning = process.plan_transitions(names, horizon_ms)
                plans.append(plan)
                warnings.append(warning)
        transitions = Transitions(*map(np.concatenate, zip(*plans, strict=True)))
        self._setup.network.liveness.set_churn(transitions)
        return " ".join(filter(None, warnings)) or None

    def _set_network(self, keys: dict[str, Any]) -> None:
        network = self._setup.network
        settings = self._override_keys(network.settings, keys, "network")
        for key in ("nat", "bandwidth", "ordered"):
            if key in keys or getattr(settings, key) != getattr(network.settings, key):
                raise ValueError(f"network.{key} cannot change during a run")
        settings.validate_keys()
        network.start_epoch(settings)

    def _set_noise(self, keys: dict[str, Any]) -> None:
        if "ratings" in keys:
            raise ValueError("noise.ratings cannot change during a run")
        world = self._setup.world
        noise = self._override_keys(world.noise, keys, "noise")
        self._setup.scenario.validate_noise(noise)
        world.noise = noise

    def _add_attack(self, table: dict[str, Any]) -> int:
        setup = self._setup
        key = f"byzantine.{len(setup.adversary.groups)}"
        attacks = setup.registry.get_attacks(setup.scenario.world.family)
        _, settings = parse_kind_table(table, attacks, key, self._reader)
        validate_peer_group(settings, key)
        return setup.adversary.add_attack(settings)

    def _override_keys[Table: msgspec.Struct](
        self, settings: Table, keys: dict[str, Any], table_key: str
    ) -> Table:
        values = msgspec.structs.asdict(settings) | keys
        return self._reader.parse_table(type(settings), values, table_key)
