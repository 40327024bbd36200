"""`whofriends sweep`."""

import re
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from whofriends.protocol.base.errors import BadInput
lazy from whofriends.api.progress import announce_compiling
lazy from whofriends.api.sweep import sweep
lazy from whofriends.sim.scenario.keys import normalize_dotted_key
lazy from whofriends.sim.scenario.overrides import parse_assignment, parse_value
lazy from whofriends.sim.sweeps.text import format_sweep

_TOKEN_PATTERN = re.compile(r""""(?:\\.|[^"\\])*"|'[^']*'|.""", re.DOTALL)


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    add("scenario", metavar="SCENARIO", help="a TOML file, or a name from `whofriends list`")
    add("--vary", **repeatable, metavar="KEY=A,B,C", help="the values of a dotted key")
    add("--seeds", type=int, default=5, metavar="N", help="runs of each setting (default: 5)")
    add("--set", **repeatable, metavar="KEY=VALUE", help="override a dotted key in every run")
    add("--out", metavar="DIR", help="store each run on completion; the same DIR resumes")
    add("--overwrite", action="store_true", help="delete the sweep or result in DIR")
    add("--processes", type=int, metavar="N", help="concurrent runs (default: all cores)")
    add("--cluster", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    add("--file", **repeatable, metavar="PATH", help="a file or directory that your code opens")
    add("--show", **repeatable, metavar="METRIC", help="a metric for the table, by dotted key")


def run_command(arguments: Namespace) -> int:
    """Run the sweep and print its table. Return 1 if any run failed, and 0 otherwise."""
    announce_compiling()
    try:
        result = sweep(
            arguments.scenario,
            vary=parse_axes(arguments.vary),
            seeds=arguments.seeds,
            set=dict(map(parse_assignment, arguments.set)),
            files=arguments.file,
            out=arguments.out,
            overwrite=arguments.overwrite,
            processes=arguments.processes,
            cluster=arguments.cluster,
        )
    except KeyboardInterrupt:
        if arguments.out:
            condition = "without --overwrite " if arguments.overwrite else ""
            hint = f"Repeat the command {condition}to resume."
            print(f"The finished runs are stored. {hint}", file=sys.stderr)
        raise
    # An unknown metric is reported after the table, so that the results are still printed.
    metrics = [name for name in arguments.show if name in (*result.figures, "seconds")]
    print(format_sweep(result, metrics))
    if arguments.out:
        print(f"\nstored in  {arguments.out}")
    if result.failures.height:
        return 1
    result.check_metrics(arguments.show)
    return 0


def parse_axes(assignments: list[str]) -> dict[str, list[Any]]:
    """Return the values of each KEY=A,B,C by normalized key. Raise `BadInput` if one is invalid."""
    axes: dict[str, list[Any]] = {}
    for text in assignments:
        key, _, values = (part.strip() for part in text.partition("="))
        if not key or not values:
            raise BadInput(f"--vary: expected KEY=A,B,C, such as network.loss=0,0.1, got {text!r}")
        if values.endswith(","):
            raise BadInput(f"--vary: {text!r} ends in a comma; leave no space after one")
        if (key := normalize_dotted_key(key)) in axes:
            raise BadInput(f"--vary: {key} is varied twice; list its values once, with commas")
        axes[key] = list(map(parse_value, _split_values(values)))
    return axes


def _split_values(text: str) -> list[str]:
    """Split `text` at the commas that are outside quotes, lists and tables."""
    values, depth = [""], 0
    for token in _TOKEN_PATTERN.findall(text):
        depth += (token in "[{") - (token in "]}")
        if token == "," and not depth:
            values.append("")
        else:
            values[-1] += token
    return values
