"""The simulated engines: the ring at scale, each fault model, and single messages."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.case import Case, Size
from benchmarks.catalog import FAULT_OVERRIDES, configure_spread
from benchmarks.commands import (
    Overrides,
    build_cli_command,
    build_python_command,
    build_run_command,
    build_script_command,
)
from benchmarks.harness import Measurement, get_message_count

PEER_COUNTS = {"small": 1001, "usual": 10_001, "large": 100_001}
PING_SOURCE = """
async def ping_by_ask(peer, pings: int):
    for _ in range(pings):
        await peer.ask(peer.sample(1), "ping")


async def ping_by_send(peer, pings: int):
    async def answer_pings():
        while ping := await peer.receive("ping"):
            peer.send(ping.sender, "pong")

    peer.spawn(answer_pings())
    for _ in range(pings):
        peer.send(peer.sample(1).item(), "ping")
        await peer.receive("pong")
"""


def generate_cases(size: Size, temporary_directory: Path) -> Iterator[Case]:
    """Yield the ring at three spreads and under each fault, then the ping cases."""
    if size == "targets":
        yield Case("whofriends run ring", "2,001 peers", build_cli_command("run", "ring"))
        return
    peer_count, shuffled = PEER_COUNTS[size], {"world.shuffle": True}
    for spread in (20, 100, 400):
        yield build_comparable_ring_case(peer_count, spread)
    yield build_ring_case("shuffled ids", peer_count, shuffled)
    size_override = {"world.peers": peer_count}
    code = f"import whofriends; whofriends.run('ring-large', set={size_override}).peers"
    yield Case(
        "from Python, with a data frame", f"{peer_count:,} peers", build_python_command(code)
    )
    for name, overrides in FAULT_OVERRIDES.items():
        yield build_ring_case(name, peer_count, {**shuffled, **overrides})
    small_peer_count, exact = peer_count // 10 + 101, {"engine": "simpy-exact"}
    yield build_ring_case("simpy-exact", small_peer_count, exact)
    yield build_ring_case(
        "bandwidth queues", small_peer_count, exact | {"network.bandwidth": "10Mbit/s"}
    )
    yield replace(
        build_ring_case("against plain SimPy", small_peer_count, {}),
        reference=build_script_command("plain_simpy.py", "ring", small_peer_count),
    )
    yield from generate_ping_cases(peer_count // 10, temporary_directory)


def build_ring_case(name: str, peer_count: int, overrides: Overrides) -> Case:
    """Return a case that runs `ring-large` with `overrides`."""
    command = build_run_command("ring-large", {"world.peers": peer_count, **overrides})
    return Case(
        name,
        f"{peer_count:,} peers",
        command,
        count_work=get_message_count,
        format_remark=_format_accuracy,
    )


def build_comparable_ring_case(peer_count: int, spread: int) -> Case:
    """Return a ring case that `--against` also runs, unless its sets wrap around the ring."""
    case = build_ring_case(f"λ = {spread}", peer_count, configure_spread(spread))
    return (
        replace(case, against_arguments=(peer_count, spread)) if peer_count > 10 * spread else case
    )


def generate_ping_cases(peer_count: int, temporary_directory: Path) -> Iterator[Case]:
    """Yield pings by `ask` and by `send`, both compared with plain SimPy."""
    (temporary_directory / "pings.py").write_text(PING_SOURCE)
    for method in ("ask", "send"):
        overrides = {
            "world.peers": peer_count,
            "protocol.kind": f"{temporary_directory / 'pings.py'}:ping_by_{method}",
        }
        name, reference = (
            f"ping by {method}, against plain SimPy",
            build_script_command("plain_simpy.py", "ping", peer_count),
        )
        yield Case(
            name,
            f"{peer_count:,} peers",
            build_run_command("ping", overrides),
            reference=reference,
            count_work=get_message_count,
        )


def _format_accuracy(measurement: Measurement) -> str:
    rho, tau = measurement.metrics["accuracy.rho"], measurement.metrics["accuracy.tau"]
    return f"ρ {rho:.3f}, τ {tau:.3f}, {get_message_count(measurement):,} messages"
