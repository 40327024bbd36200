"""Reports of stored runs, and the quick reproductions."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.case import Case, Size
from benchmarks.commands import Command, build_cli_command
from benchmarks.harness import Measurement, measure_command

PEER_COUNTS = {"small": 1001, "usual": 20_001, "large": 200_001, "targets": 1_000_001}


def generate_cases(size: Size, temporary_directory: Path) -> Iterator[Case]:
    """Yield the reports of a run and of a sweep, and at the size "targets" the reproductions."""
    peer_count = PEER_COUNTS[size]
    overrides = {
        "world.peers": peer_count,
        "protocol.discovery": "given",
        "protocol.refine": "witness",
    }
    yield _build_report_case(
        "run",
        f"{peer_count:,} peers",
        build_cli_command("run", "ring", overrides=overrides),
        temporary_directory,
    )
    seed_count = min(100, 2 + peer_count // 2000)
    grid = ("--vary", "network.loss=0,0.05,0.1", "--seeds", seed_count)
    sweep = build_cli_command("sweep", "ring", *grid, overrides={"world.peers": 301})
    yield _build_report_case("sweep", f"{3 * seed_count} runs", sweep, temporary_directory)
    for paper in ("friends", "billboard") if size == "targets" else ():
        command = build_cli_command(
            "reproduce", paper, "--quick", "--out", temporary_directory / paper
        )
        delete_output = partial(shutil.rmtree, temporary_directory / paper, ignore_errors=True)
        yield Case(f"reproduce {paper} --quick", "", command, prepare=delete_output)


def _build_report_case(kind: str, scale: str, producer: Command, temporary_directory: Path) -> Case:
    directory = temporary_directory / kind

    def store_result() -> None:
        if not directory.exists():
            measure_command([*producer, "--out", str(directory)])

    command = build_cli_command("report", directory)
    return Case(
        f"report of a {kind}",
        scale,
        command,
        prepare=store_result,
        format_remark=_format_report_size,
    )


def _format_report_size(measurement: Measurement) -> str:
    return f"{Path(measurement.stdout.strip()).stat().st_size / 1e6:.1f} MB"
