"""The object that a scenario's script receives."""

import types
from collections.abc import Callable, Generator
from typing import Any, get_args

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE, PeerIds, Targets, normalize_peer_ids
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.settings import to_milliseconds
from whofriends.protocol.base.types import NEVER
from whofriends.protocol.wire.codec import decode_payload
from whofriends.sim.coordinator.fault_log import FaultLog
from whofriends.sim.coordinator.membership import MembershipController
from whofriends.sim.coordinator.timeline import Timeline
from whofriends.sim.network.selection import select_peers
from whofriends.sim.network.settings import Direction
from whofriends.sim.runtime import commands
from whofriends.sim.runtime.interfaces import Engine
from whofriends.sim.runtime.setup import RunSetup
from whofriends.sim.scenario.keys import match_choice


class Coordinator:
    """Observes a run and injects faults. Times are milliseconds, or strings such as "2min"."""

    def __init__(
        self,
        setup: RunSetup,
        engine: Engine,
        membership: MembershipController,
        timeline: Timeline,
        log: FaultLog,
    ) -> None:
        self.scenario, self.world = setup.scenario, setup.world
        self.random = create_rng(setup.scenario.seed, "script")
        self._adversary, self._engine = setup.adversary, engine
        self._membership, self._timeline, self._log = membership, timeline, log

    # Observing

    @property
    def now(self) -> int:
        """The simulated time in milliseconds."""
        return self._engine.now

    @property
    def online(self) -> PeerIds:
        return np.flatnonzero(self._timeline.get_masks().online).astype(ID_DTYPE)

    @property
    def honest(self) -> PeerIds:
        return np.flatnonzero(self._adversary.is_honest).astype(ID_DTYPE)

    @property
    def outputs(self) -> list[Any]:
        """Each peer's output so far."""
        return list(map(decode_payload, self._engine.take_snapshot().outputs))

    def look(self) -> dict[str, Any]:
        """Return the metrics so far, under the summary's dotted keys, such as "accuracy.error"."""
        return self._timeline.measure_run().overall

    def sample(self, share: float) -> PeerIds:
        """Return the fraction `share` of the online peers, at random."""
        if not 0 <= share <= 1:
            raise ValueError(f"share must be from 0 to 1, got {share}")
        return select_peers(share, self.random.permutation(self.online))

    @types.coroutine
    def sleep_until(self, time: int | str) -> Generator[int]:
        yield to_milliseconds(time)

    async def sleep(self, time: int | str) -> None:
        await self.sleep_until(self.now + to_milliseconds(time))

    # Acting

    def crash(self, peers: Targets) -> None:
        """Stop `peers` until `restart`. Churn no longer affects them."""
        self._membership.override_peers(self._validate_peers(peers), "crash")

    def leave(self, peers: Targets) -> None:
        """As `crash`, but their `on_leave` callbacks run first."""
        self._membership.override_peers(self._validate_peers(peers), "leave")

    def restart(self, peers: Targets) -> None:
        """Start those of `peers` that are offline. Churn no longer affects any of them."""
        self._membership.override_peers(self._validate_peers(peers), "restart")

    def partition(self, peers: Targets, direction: Direction = "both") -> int:
        """Isolate `peers` from the others, and return the index that `repair` takes."""
        chosen: Any = match_choice(
            direction, get_args(Direction), "direction", f"value {direction!r}"
        )
        command = commands.AddPartition(self._validate_peers(peers), self.now, NEVER, chosen)
        return self._engine.apply_command(command)

    def repair(self, cut: int) -> None:
        """End the partition with the index `cut`."""
        self._engine.apply_command(commands.RepairPartition(cut))

    def set_network(self, **keys: Any) -> None:
        """Change `latency`, `loss`, `burst` or `duplicate` for exchanges that start from now."""
        self._engine.apply_command(commands.SetNetwork(keys))
        self._log.add_event("network", ", ".join(keys), self.now)

    def set_noise(self, **keys: Any) -> None:
        """Change keys of the `[noise]` table, other than `ratings`."""
        self._engine.apply_command(commands.SetNoise(keys))
        self._log.add_event("noise", ", ".join(keys), self.now)

    def corrupt(self, kind: str | Callable[..., Any], **keys: Any) -> PeerIds:
        """Make peers Byzantine now, given the keys of a `[[byzantine]]` table. Return their ids."""
        if "start" in keys:
            raise ValueError("corrupt acts at once and takes no start: sleep until then")
        index = self._engine.apply_command(commands.AddAttack({"kind": kind, **keys}))
        members = self._adversary.groups[index].attack.view.liars
        activate_attack(self._engine, self._log, index, kind, len(members))
        return members

    def _validate_peers(self, peers: Targets) -> list[int]:
        return normalize_peer_ids(peers, -1, self.world.size).tolist()


def activate_attack(
    engine: Engine, log: FaultLog, index: int, kind: object, member_count: int
) -> None:
    """Activate the attack with `index`, and log it. `kind` is its name, or the user's function."""
    engine.apply_command(commands.ActivateAttack(index))
    log.counts["liars"] += member_count
    name = kind if isinstance(kind, str) else "user-defined"
    log.add_event("byzantine", f"{member_count:,} peers start the {name} attack", engine.now)
