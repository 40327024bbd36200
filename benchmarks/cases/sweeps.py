"""A sweep's overhead per run, and its speedup on a second core."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.case import Case, Size
from benchmarks.commands import build_python_command
from benchmarks.harness import Measurement

_RUN_COUNTS = {"small": 4, "usual": 40, "large": 400, "targets": 200}
_SWEEP_SOURCE = """
import json, whofriends
keys = {{"world.peers": 1001, "protocol.discovery": "given", "protocol.refine": "{refine}"}}
seconds = whofriends.sweep(
    "ring", set=keys, vary={{"network.loss": [0, 0.05]}}, seeds={seeds}, out={out!r},
    processes={processes},
).runs["seconds"]
# The first run also loads the kernels, which counts as overhead.
print(json.dumps({{"runs": len(seconds), "simulating_s": seconds[1:].mean() * len(seconds)}}))
"""


def generate_cases(size: Size, temporary_directory: Path) -> Iterator[Case]:
    """Yield a sweep on one process, and on two compared with one."""
    run_count, output_directory = _RUN_COUNTS[size], temporary_directory / "sweep"
    delete_output, scale = (
        partial(shutil.rmtree, output_directory, ignore_errors=True),
        f"{run_count} runs of 1,001 peers",
    )
    build_case = partial(Case, prepare=delete_output, count_work=lambda _: run_count)
    for refine in ("paper", "witness") if size == "targets" else ("witness",):
        format_code = partial(
            _SWEEP_SOURCE.format, refine=refine, seeds=run_count // 2, out=str(output_directory)
        )
        serial, parallel = (
            build_python_command(format_code(processes=1)),
            build_python_command(format_code(processes=2)),
        )
        yield build_case(f"{refine}, one process", scale, serial, format_remark=_format_overhead)
        yield build_case(f"{refine}, two processes against one", scale, parallel, reference=serial)


def _format_overhead(measurement: Measurement) -> str:
    run_count, simulating_s = measurement.metrics["runs"], measurement.metrics["simulating_s"]
    overhead_ms = (measurement.wall_s - simulating_s) / run_count * 1000
    return f"{overhead_ms:.1f} ms of overhead per run of {simulating_s / run_count * 1000:.0f} ms"
