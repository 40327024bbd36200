"""The friends protocols beyond the paper's, and the cost of attacks."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.case import Case, Size
from benchmarks.catalog import configure_attack
from benchmarks.commands import Overrides, build_run_command
from benchmarks.harness import Measurement, get_message_count

PEER_COUNTS = {"small": 1001, "usual": 10_001, "large": 100_001, "targets": 100_001}
GOSSIP_PEER_COUNTS = {"small": 501, "usual": 5001, "large": 50_001, "targets": 100_001}


def generate_cases(size: Size, temporary_directory: Path) -> Iterator[Case]:
    """Yield each refinement rule, then `robust` under each attack."""
    peer_count, gossip_peer_count = PEER_COUNTS[size], GOSSIP_PEER_COUNTS[size]
    for refine in ("sharp", "robust", "likelihood"):
        yield _build_ring_case(refine, peer_count, refine, {})
    yield _build_ring_case(
        "gossip and robust", gossip_peer_count, "robust", {"protocol.discovery": "gossip"}
    )
    if size == "targets":
        return
    for refine in ("paper", "case-study"):
        yield _build_ring_case(refine, gossip_peer_count, refine, {})
    for attack in ("collude", "shift", "sybil", "lure", "malformed"):
        yield _build_ring_case(
            f"robust under {attack}", gossip_peer_count, "robust", configure_attack(attack)
        )
    for scenario in ("ring-churn", "ring-vicinity"):
        yield _build_case(scenario, max(301, gossip_peer_count // 10), scenario, {})


def _build_ring_case(name: str, peer_count: int, refine: str, overrides: Overrides) -> Case:
    protocol = {"protocol.discovery": "given", "protocol.refine": refine}
    return _build_case(name, peer_count, "ring", {**protocol, **overrides})


def _build_case(name: str, peer_count: int, scenario: str, overrides: Overrides) -> Case:
    command = build_run_command(scenario, {"world.peers": peer_count, **overrides})
    return Case(
        name,
        f"{peer_count:,} peers",
        command,
        count_work=get_message_count,
        format_remark=_format_accuracy,
    )


def _format_accuracy(measurement: Measurement) -> str:
    metrics = measurement.metrics
    polls_per_peer = metrics["messages.polls"] / metrics["peers.total"]
    return f"error {metrics['accuracy.error']:.3f}, {polls_per_peer:,.0f} polls per peer"
