"""Measures the wall time, CPU time and peak memory of a command."""

import json
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import psutil

from benchmarks.commands import BENCHMARK_DIRECTORY, Command
from whofriends.sim.results.result import flatten_table

_LAUNCHER = [sys.executable, "-I", "-S", str(BENCHMARK_DIRECTORY / "launcher.py")]
_SAMPLE_INTERVAL_S = 0.1


class CommandError(Exception):
    """A command did not start, or exited with an unexpected status."""


class Measurement(NamedTuple):
    """The resource usage and output of one run of a command."""

    wall_s: float
    cpu_s: float
    peak_gb: float
    stdout: str
    stderr: str

    @property
    def metrics(self) -> dict[str, Any]:
        """The JSON object on standard output, by dotted key."""
        return dict(flatten_table(json.loads(self.stdout)))


def measure_command(
    command: Command, workers: Sequence[Command] = (), expected_status: int = 0
) -> Measurement:
    """Run `command`, and `workers` until it exits. Raise CommandError if it fails.

    CPU time and memory cover the command, the workers and their descendants. Peak memory is exact
    for one process. For several, it is their summed resident set size, sampled ten times a second.
    """
    with TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr, TemporaryFile("w+") as usage:
        arguments = [*_LAUNCHER, str(usage.fileno()), json.dumps([command, *workers])]
        with subprocess.Popen(
            arguments, stdout=stdout, stderr=stderr, pass_fds=[usage.fileno()]
        ) as launcher:
            summed_peak_bytes = _sample_peak_memory(launcher)
        for file in (stdout, stderr, usage):
            file.seek(0)
        if launcher.returncode:
            raise CommandError(f"the command did not start: {stderr.read()[-2000:]}")
        status, wall_s, cpu_s, process_peak_bytes = json.load(usage)
        if status != expected_status:
            raise CommandError(f"exit status {status}: {stderr.read()[-2000:]}")
        peak_gb = max(process_peak_bytes, summed_peak_bytes) / 1e9
        return Measurement(wall_s, cpu_s, peak_gb, stdout.read(), stderr.read())


def _sample_peak_memory(launcher: subprocess.Popen[bytes]) -> int:
    """Wait for `launcher` to exit, and return the peak total memory of its descendants."""
    parent, peak_bytes = psutil.Process(launcher.pid), 0
    while launcher.returncode is None:
        with suppress(psutil.Error):
            total_bytes = sum(child.memory_info().rss for child in parent.children(recursive=True))
            peak_bytes = max(peak_bytes, total_bytes)
        with suppress(subprocess.TimeoutExpired):
            launcher.wait(_SAMPLE_INTERVAL_S)
    return peak_bytes


def get_message_count(measurement: Measurement) -> int:
    """Return the number of messages sent in a run that printed its summary."""
    return measurement.metrics["messages.sent"]
