"""`whofriends reproduce`."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from whofriends.protocol.base.errors import BadInput, RunFailed
lazy from whofriends.reproduce.papers import PAPERS, reproduce_paper
lazy from whofriends.reproduce.runner import ExperimentRunner
lazy from whofriends.sim.results.storage import REPORT_FILE


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("paper", choices=["friends", "billboard"], help="the paper whose claims to test")
    add("--out", metavar="DIR", type=Path, required=True, help="a new directory, or one to resume")
    add("--quick", action="store_true", help="use small instances, which take about a minute")
    add("--ratings", metavar="FILE", type=Path, help="with friends: your ratings, for Figure 2")
    add("--seeds", type=int, metavar="N", help="seeds per point (default: 5, or 3 with --quick)")
    add("--processes", type=int, metavar="N", help="local processes (default: all cores)")
    add("--cluster", metavar="ADDRESS", help="run on this Dask scheduler instead")


def run_command(arguments: Namespace) -> int:
    """Reproduce the paper and print each claim's verdict. Raise `RunFailed` if any run failed."""
    if arguments.ratings and arguments.paper != "friends":
        raise BadInput("--ratings has no effect on billboard, whose grades are planted")
    lab = ExperimentRunner(
        arguments.out,
        arguments.quick,
        arguments.seeds,
        arguments.ratings,
        cluster=arguments.cluster,
        processes=arguments.processes,
    )
    page = reproduce_paper(PAPERS[arguments.paper], lab, _format_command(arguments))
    for claim in page.claims:
        print(f"{claim.verdict:<18} {claim.source}: {claim.says}")
    print(f"\n{lab.output_directory / REPORT_FILE}")
    if failed_count := sum(sweep.failures.height for sweep in lab.sweeps.values()):
        raise RunFailed(f"{failed_count} runs failed; the report lists their replay commands")
    return 0


def _format_command(arguments: Namespace) -> str:
    """Return the command line, with only the options that affect the result."""
    argv = ["whofriends", "reproduce", arguments.paper]
    if arguments.quick:
        argv.append("--quick")
    for name in ("ratings", "seeds", "out"):
        if (value := getattr(arguments, name)) is not None:
            argv += [f"--{name}", str(value)]
    return shlex.join(argv)
