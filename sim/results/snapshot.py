"""The state of a finished run, as plain data from which its result is built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from whofriends.protocol.base.types import Array
from whofriends.sim.faults.adversary import Adversary
from whofriends.sim.network.network import Network
from whofriends.sim.network.topology import Topology
from whofriends.sim.network.traffic import Traffic
from whofriends.sim.runtime.groups import PeerGroups
from whofriends.sim.scenario.schema import Scenario
from whofriends.sim.worlds.base import PeerMasks, World


@dataclass(frozen=True, kw_only=True)
class RunSnapshot:
    scenario: Scenario
    world: World
    network: Network
    adversary: Adversary
    groups: PeerGroups
    topology: Topology | None
    time_ms: int
    masks: PeerMasks
    # Each peer's latest output, and its output at each named stage, as frozen payloads.
    outputs: list[Any]
    stage_outputs: Mapping[str, list[Any]]
    # For each `peer.record` name, a flat sequence of (time_ms, peer, value) triples.
    records: Mapping[str, Sequence[float]]
    traffic: Traffic
    # Faults that the coordinator injected: crashes, leaves, joins and Byzantine peers.
    injected_fault_counts: Mapping[str, int]
    phase_count: int
    missed_phase_count: int
    # Programs that honest peers started in their first incarnation, and that are still running.
    unfinished_program_count: int
    is_script_running: bool
    events: Sequence[dict[str, Any]]
    notes: Sequence[str]
    engine_metrics: Mapping[str, Any]
    engine_tables: Mapping[str, dict[str, Any]]
    timeline: list[dict[str, Any]]
    peer_timeline: list[dict[str, Array]]
