"""Every workload through the command line, Python, a sweep and MQTT, and then its report.

A sweep makes two runs and MQTT has fewer peers, so times are compared per unit of work. That
includes start-up, which penalizes the interface with less work. The growth table excludes it.
"""

import math
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.case import Case, Size
from benchmarks.catalog import WORKLOADS, Workload
from benchmarks.commands import (
    Command,
    Overrides,
    build_cli_command,
    build_python_command,
    build_run_command,
)
from benchmarks.data import write_if_missing
from benchmarks.harness import Measurement, measure_command
from whofriends import SweepResult

WORK_FACTORS = {"small": 0.1, "usual": 1, "large": 10}
REPORTED_WORKLOADS = ("witness", "ratings", "vote")  # one per world family
BASELINE = "command line"


class Interface(NamedTuple):
    """`build_run` takes a scenario, its overrides, and an output directory or None."""

    build_run: Callable[[str, Overrides, Path | None], Command]
    build_report: Callable[[Path], Command] = partial(build_cli_command, "report")
    is_live: bool = False
    is_sweep: bool = False


def _build_cli_run(scenario: str, overrides: Overrides, output_directory: Path | None) -> Command:
    return build_run_command(
        scenario, overrides, *(["--out", output_directory] if output_directory else [])
    )


def _build_python_run(
    scenario: str, overrides: Overrides, output_directory: Path | None
) -> Command:
    out = output_directory and str(output_directory)
    call = f"whofriends.run({scenario!r}, set={overrides!r}, out={out!r})"
    return build_python_command(f"import whofriends; print({call}.json())")


def _build_python_report(directory: Path) -> Command:
    return build_python_command(f"import whofriends; whofriends.report({str(directory)!r})")


def _build_sweep(scenario: str, overrides: Overrides, output_directory: Path | None) -> Command:
    return build_cli_command(
        "sweep", scenario, "--seeds", 2, "--out", output_directory, overrides=overrides
    )


def _build_mqtt_run(scenario: str, overrides: Overrides, output_directory: Path | None) -> Command:
    return _build_cli_run(scenario, {**overrides, "engine": "mqtt"}, output_directory)


INTERFACES = {
    BASELINE: Interface(_build_cli_run),
    "Python": Interface(_build_python_run, _build_python_report),
    "sweep": Interface(_build_sweep, is_sweep=True),
    "MQTT": Interface(_build_mqtt_run, is_live=True),
}


def generate_cases(size: Size, temporary_directory: Path) -> Iterator[Case]:
    """Yield each workload through each interface, then the reports."""
    if size not in WORK_FACTORS:
        return
    builders: list[tuple[str, Workload, Callable[..., Case]]] = [
        *((name, workload, _build_run_case) for name, workload in WORKLOADS.items()),
        *(
            (f"report of {name}", WORKLOADS[name], _build_report_case)
            for name in REPORTED_WORKLOADS
        ),
    ]
    for index, (name, workload, build_case) in enumerate(builders):
        for interface_name, interface in INTERFACES.items():
            usual_count = workload.live_peer_count if interface.is_live else workload.peer_count
            if usual_count is None:
                continue
            scale = WORK_FACTORS[size] ** (1 / workload.work_exponent)
            peer_count = max(workload.min_peer_count, round(usual_count * scale))
            directory = temporary_directory / f"{index} {interface_name}"
            yield replace(
                build_case(workload, interface, peer_count, directory),
                name=f"{name}: {interface_name}",
                baseline_name=f"{name}: {BASELINE}",
                repeat_count=1,
            )


def _build_run_case(
    workload: Workload,
    interface: Interface,
    peer_count: int,
    directory: Path,
    stores_result: bool = False,
) -> Case:
    output_directory = directory / "result"
    overrides = {
        **workload.overrides,
        **{key: factor * peer_count for key, factor in workload.scaled_keys.items()},
    }
    overrides |= {key: str(directory / f"{key}.csv") for key in workload.files}

    def prepare_run() -> None:
        directory.mkdir(exist_ok=True)
        shutil.rmtree(output_directory, ignore_errors=True)
        for key, generate_text in workload.files.items():
            write_if_missing(Path(overrides[key]), generate_text, peer_count)

    def count_work(measurement: Measurement) -> float:
        runs = (
            SweepResult.open(output_directory).runs.to_dicts()
            if interface.is_sweep
            else [measurement.metrics]
        )
        return sum(math.prod(metrics[name] for name in workload.work_metrics) for metrics in runs)

    command = interface.build_run(
        workload.scenario,
        overrides,
        output_directory if stores_result or interface.is_sweep else None,
    )
    return Case("", f"{peer_count:,} peers", command, prepare=prepare_run, count_work=count_work)


def _build_report_case(
    workload: Workload, interface: Interface, peer_count: int, directory: Path
) -> Case:
    """The unit of work is one report."""
    run_case = _build_run_case(workload, interface, peer_count, directory, stores_result=True)

    def prepare_run() -> None:
        run_case.prepare()
        measure_command(run_case.command)

    return replace(
        run_case,
        command=interface.build_report(directory / "result"),
        prepare=prepare_run,
        count_work=lambda _: 1,
    )
