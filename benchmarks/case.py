"""A benchmark case, and how its commands are run alternately."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from benchmarks.commands import Command, replace_installation
from benchmarks.harness import Measurement, measure_command

# "large" is ten times "usual". "targets" holds the cases behind the documented results.
Size = Literal["small", "usual", "large", "targets"]
_MAX_REPEATED_S = 20.0  # A slower command runs only once.


class Bound(NamedTuple):
    """A limit on `metric(measurement)`, or `metric(measurement, reference)` if `is_relative`."""

    name: str
    metric: Callable[..., float]
    at_least: float = -math.inf
    at_most: float = math.inf
    is_relative: bool = False


@dataclass(frozen=True)
class Case:
    """One command to time."""

    name: str  # Equal at every size: the growth table pairs cases by name.
    scale: str
    command: Command
    workers: Sequence[Command] = ()
    expected_status: int = 0
    # The command to compare with, or else the arguments that make `--against` do the same work.
    reference: Command | None = None
    against_arguments: Sequence[object] = ()
    # Called before each run, untimed, to write the input or delete the previous output.
    prepare: Callable[[], object] = lambda: None
    count_work: Callable[[Measurement], float] | None = None
    baseline_name: str = ""  # the earlier case whose time per unit of work counts as 1
    format_remark: Callable[[Measurement], str] = lambda measurement: ""
    bounds: Sequence[Bound] = ()
    repeat_count: int = 3


class CaseResult(NamedTuple):
    """The median measurements of a case."""

    case: Case
    measurement: Measurement
    reference: Measurement | None
    work: float | None
    other_installation: Measurement | None = None


def run_case(case: Case, installation: Command | None = None) -> CaseResult:
    """Run the case's command, its reference and its equivalent in `installation` alternately.

    A run that compiled is discarded and repeated. Raises CommandError if a command fails.
    """

    def measure_once(command: Command, workers: Sequence[Command]) -> Measurement:
        case.prepare()
        return measure_command(command, workers, case.expected_status)

    def add_sample(samples: list[Measurement], command: Command, *workers: Command) -> None:
        if not samples or samples[0].wall_s < _MAX_REPEATED_S:
            sample = measure_once(command, workers)
            samples.append(
                measure_once(command, workers) if "Compiling" in sample.stderr else sample
            )

    own_commands = [case.command, *case.workers]
    other_commands = [replace_installation(command, installation) for command in own_commands]
    own_samples: list[Measurement] = []
    reference_samples: list[Measurement] = []
    other_samples: list[Measurement] = []
    for _ in range(case.repeat_count):
        if other_commands != own_commands:
            add_sample(other_samples, *other_commands)
        add_sample(own_samples, *own_commands)
        if case.reference:
            add_sample(reference_samples, case.reference)
    measurement = _select_median(own_samples)
    return CaseResult(
        case,
        measurement,
        reference=_select_median(reference_samples) if reference_samples else None,
        work=case.count_work(measurement) if case.count_work else None,
        other_installation=_select_median(other_samples) if other_samples else None,
    )


def _select_median(samples: list[Measurement]) -> Measurement:
    return sorted(samples, key=lambda sample: sample.wall_s)[(len(samples) - 1) // 2]


def require_speedup(at_least: float) -> Bound:
    """Return a lower bound on the reference's wall time divided by the command's."""

    def compute_speedup(measurement: Measurement, reference: Measurement) -> float:
        return reference.wall_s / measurement.wall_s

    return Bound("speedup over reference", compute_speedup, at_least, is_relative=True)
