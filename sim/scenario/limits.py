"""Resource checks that reject a run before it exhausts the machine or the container."""

import psutil

from whofriends.peers.api.settings import ProtocolSettings
from whofriends.protocol.base.cgroups import get_memory_headroom
from whofriends.protocol.base.errors import BadInput, BadSetting
from whofriends.sim.scenario.schema import Scenario

_PROCESS_BYTES = 150e6
_PEER_BYTES = 2000
BYTES_PER_MESSAGE = 1000  # peak memory per in-flight message whose payload is a peer set
MAX_THREADS = 1024


def get_available_memory() -> int:
    """Return the machine's available memory, or the headroom under a cgroup limit if less."""
    return int(min(psutil.virtual_memory().available, get_memory_headroom()))


def estimate_peak_memory(scenario: Scenario, population: int | None = None) -> float:
    """Return an estimate of a run's peak memory.

    Pass `population` for a world whose size is unknown until it is built.
    """
    peer_count, set_size, world_bytes = scenario.world.estimate_size()
    peer_count = population or peer_count
    protocol_bytes = sum(
        count * protocol.estimate_bytes_per_peer(peer_count, set_size)
        for protocol, count in _count_peers_by_protocol(scenario, peer_count)
    )
    topology_bytes = scenario.topology.estimate_bytes_per_peer() if scenario.topology else 0
    peer_bytes = peer_count * (_PEER_BYTES + topology_bytes)
    return _PROCESS_BYTES + world_bytes + protocol_bytes + peer_bytes


def _count_peers_by_protocol(
    scenario: Scenario, population: int
) -> list[tuple[ProtocolSettings, float]]:
    counts = [
        (group.protocol, group.share * population if group.share else len(group.peers or ()))
        for group in scenario.group
        if group.protocol
    ]
    return [(scenario.protocol, max(0, population - sum(count for _, count in counts))), *counts]


def check_memory(scenario: Scenario, population: int | None = None) -> None:
    """Raise BadSetting if the estimated peak memory of `scenario` exceeds the available memory."""
    required, available = estimate_peak_memory(scenario, population), get_available_memory()
    if required - _PROCESS_BYTES > available:
        raise BadSetting(
            "world.peers" if hasattr(scenario.world, "peers") else "world",
            f"this run needs about {required / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:,.1f} GB are free; use fewer peers or smaller sets",
        )


def get_message_capacity(bytes_per_message: int = BYTES_PER_MESSAGE) -> int:
    """Return how many more in-flight messages fit in memory, at one Python object per message."""
    return get_available_memory() // bytes_per_message


def create_capacity_error(capacity: int) -> RuntimeError:
    """Return the error to raise in the sender of a message that exceeds `capacity`."""
    return RuntimeError(
        f"{capacity:,} messages are in flight, and no more fit in memory. Check for a loop that "
        "multiplies messages, or use fewer peers or a smaller fan-out"
    )


def check_fan_out_memory(scenario: Scenario, population: int) -> None:
    """Raise BadSetting if the protocol's widest fan-out, from every peer, exceeds memory."""
    _, set_size, _ = scenario.world.estimate_size()
    counts = _count_peers_by_protocol(scenario, population)
    message_count = round(
        sum(count * protocol.estimate_fan_out(population, set_size) for protocol, count in counts)
    )
    if message_count > (capacity := get_message_capacity()):
        raise BadSetting(
            "engine",
            f"{scenario.engine} would hold about {message_count:,} messages at once, and the "
            f"available memory fits about {capacity:,}; use fewer peers, a smaller fan-out, or "
            "--engine simpy with no bandwidth limit or network.ordered",
        )


def check_threads(threads: int | None) -> None:
    """Raise BadInput unless `threads` is None or from 1 to MAX_THREADS."""
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise BadInput(f"--threads must be from 1 to {MAX_THREADS}, got {threads}")
