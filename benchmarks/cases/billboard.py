"""The billboard protocols and their attacks, on planted worlds with three close clusters."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.case import Case, Size
from benchmarks.catalog import configure_attack
from benchmarks.commands import Overrides, build_run_command
from benchmarks.harness import Measurement

# n = m. The work grows with the number of grades, n × m.
USER_COUNTS = {"small": [512], "usual": [4096], "large": [12_952], "targets": [4096, 16_384]}
MAIN_PROTOCOLS = ["algorithm-s", "algorithm-a", "vote"]
BASELINES = ["small-radius", "large-radius", "calculate-preferences", "unguarded", "probe-all"]
ATTACKS = ["bait-and-switch", "flood", "random", "ambush", "decoy-ambush"]


def generate_cases(size: Size, temporary_directory: Path) -> Iterator[Case]:
    """Yield each protocol, then `vote` under each attack."""
    for user_count in USER_COUNTS[size]:
        for kind in MAIN_PROTOCOLS if size == "targets" else MAIN_PROTOCOLS + BASELINES:
            yield _build_planted_case(kind, user_count, {"protocol.kind": kind})
        for attack in () if size == "targets" else ATTACKS:
            yield _build_planted_case(f"vote under {attack}", user_count, configure_attack(attack))


def _build_planted_case(name: str, user_count: int, overrides: Overrides) -> Case:
    world = {"world.peers": user_count, "world.objects": user_count, "world.distance": 16}
    command, scale = (
        build_run_command("planted", {**world, **overrides}),
        f"{user_count:,} users and objects",
    )
    return Case(
        name, scale, command, count_work=lambda _: user_count**2, format_remark=_format_accuracy
    )


def _format_accuracy(measurement: Measurement) -> str:
    metrics = measurement.metrics
    error_count, probed_fraction = metrics["accuracy.max_errors"], metrics["probes.max_share"]
    return f"at most {error_count} errors and {probed_fraction:.1%} probed"
