"""Event-driven protocols in plain Python, across traffic densities and populations."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.case import Case, Size, require_speedup
from benchmarks.commands import (
    BENCHMARK_DIRECTORY,
    Overrides,
    build_jvm_command,
    build_run_command,
    build_script_command,
)
from benchmarks.harness import Measurement, get_message_count

PEER_COUNTS = {"small": 100, "usual": 10_000, "large": 100_000}
DENSITIES = [0.01, 0.1, 1, 10, 100, 1000]  # nominal messages per tick of 1 ms
_MEAN_ROUND_TRIP_MS = 110


def generate_cases(size: Size, temporary_directory: Path) -> Iterator[Case]:
    """Yield RPCs at each density that the population can sustain, then the other workloads."""
    if size == "targets":
        yield from _generate_target_cases()
        return
    peer_count = PEER_COUNTS[size]
    request_count = 200 if size == "small" else 20
    for density in DENSITIES:
        # A peer causes two messages per interval and round trip.
        interval_ms = round(2 * peer_count / density) - _MEAN_ROUND_TRIP_MS
        if interval_ms >= 1:
            label = f"{density:,} per tick"
            for use_ask in (False, True):
                yield _build_rpc_case(label, peer_count, interval_ms, request_count, use_ask)
    yield _build_ping_case(peer_count, request_count)
    yield _build_cyclon_case(peer_count, round_count=10)
    yield _build_case("kademlia", "kademlia", max(100, peer_count // 10), {})
    yield _build_case("broadcast", "broadcast", peer_count, {"protocol.broadcast_count": 10})


def _generate_target_cases() -> Iterator[Case]:
    for use_ask, min_speedup in [(False, 2.5), (True, 2)]:
        for interval_ms in (1, 100, 10_000):
            case = _build_rpc_case(f"interval {interval_ms:,} ms", 2000, interval_ms, 200, use_ask)
            yield replace(case, bounds=[require_speedup(min_speedup)])
    yield _build_case("kademlia", "kademlia", 1000, {})
    yield _build_case("broadcast", "broadcast", 2000, {})
    yield _build_ping_case(10_000, ping_count=100)
    yield _build_cyclon_case(2000, round_count=100)


def _build_rpc_case(
    label: str, peer_count: int, interval_ms: int, request_count: int, use_ask: bool
) -> Case:
    overrides = {
        "protocol.interval_ms": interval_ms,
        "protocol.request_count": request_count,
        "protocol.use_ask": use_ask,
    }
    name = f"rpc by {'ask' if use_ask else 'send'}, {label}, against plain SimPy"
    reference = build_script_command(
        "workloads/rpc_plain_simpy.py", peer_count, interval_ms, request_count
    )
    return replace(_build_case(name, "rpc", peer_count, overrides), reference=reference)


def _build_ping_case(peer_count: int, ping_count: int) -> Case:
    case = _build_case("ping, against JVM", "ping", peer_count, {"protocol.ping_count": ping_count})
    return replace(case, reference=build_jvm_command("PingPong", peer_count, ping_count))


def _build_cyclon_case(peer_count: int, round_count: int) -> Case:
    overrides = {"protocol.round_count": round_count}
    case = _build_case("cyclon, against JVM", "cyclon", peer_count, overrides)
    return replace(case, reference=build_jvm_command("CyclonShuffle", peer_count, round_count))


def _build_case(name: str, workload: str, peer_count: int, overrides: Overrides) -> Case:
    scenario = BENCHMARK_DIRECTORY / "workloads" / f"{workload}.toml"
    command = build_run_command(scenario, {"world.peers": peer_count, **overrides})
    scale = f"{peer_count:,} peers"
    return Case(name, scale, command, count_work=get_message_count, format_remark=_format_traffic)


def _format_traffic(measurement: Measurement) -> str:
    message_count = get_message_count(measurement)
    density = message_count / measurement.metrics["time_ms"]
    cost_us = measurement.wall_s / message_count * 1e6
    return f"{message_count:,} messages, {density:.3g} per tick, {cost_us:.1f} µs per message"
