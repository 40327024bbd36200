"""Time whole commands with a warm compile cache, and print Markdown tables."""

import argparse
import pkgutil
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from benchmarks import cases, tables
from benchmarks.case import Case, CaseResult, Size, run_case
from benchmarks.commands import Command, build_jvm_command
from benchmarks.harness import CommandError

AREAS = [module.name for module in pkgutil.iter_modules(cases.__path__)]


def main() -> int:
    """Run the selected cases. Return 1 if a command failed, and otherwise 0."""
    arguments = _build_parser().parse_args()
    results: dict[tuple[str, Size], dict[str, CaseResult]] = {}
    failures: list[str] = []
    for size in arguments.size:
        for area in arguments.only:
            area_results = results[area, size] = {}
            selected = _select_cases(area, size, arguments)
            rows = _run_cases(selected, arguments.installation, area_results, failures)
            _print_table(f"{area}, {size}", tables.CASE_COLUMNS, rows)
    for area in arguments.only:
        usual, large = results.get((area, "usual"), {}), results.get((area, "large"), {})
        rows = tables.format_growth_rows(usual, large)
        _print_table(f"{area}, from usual to large", tables.GROWTH_COLUMNS, rows)
    all_results = [result for by_name in results.values() for result in by_name.values()]
    rows = tables.format_installation_rows(all_results)
    _print_table("Other installation", tables.INSTALLATION_COLUMNS, rows)
    _print_table("Bounds", tables.BOUND_COLUMNS, tables.format_bound_rows(all_results))
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--size", nargs="+", choices=get_args(Size), default=["small", "usual"])
    parser.add_argument(
        "--only", nargs="+", choices=AREAS, default=AREAS, metavar="AREA", help=", ".join(AREAS)
    )
    parser.add_argument(
        "--match", default="", metavar="TEXT", help="run only the cases whose name contains TEXT"
    )
    parser.add_argument(
        "--repeats", type=int, metavar="N", help="runs per command (default: 3; 1 in interfaces)"
    )
    parser.add_argument(
        "--against",
        type=shlex.split,
        default=build_jvm_command("RingRefine"),
        metavar="COMMAND",
        help="another simulator of scenarios/ring-large.toml, which takes PEERS and LAMBDA "
        "(default: the JVM baseline, if a JDK is installed)",
    )
    parser.add_argument(
        "--installation",
        type=shlex.split,
        metavar="COMMAND",
        help="the `whofriends` command of another installation, to time alternately with this one",
    )
    return parser


def _select_cases(area: str, size: Size, arguments: argparse.Namespace) -> Iterator[Case]:
    module = import_module(f"benchmarks.cases.{area}")
    with TemporaryDirectory() as directory:
        for case in module.generate_cases(size, Path(directory)):
            if arguments.against and case.against_arguments:
                reference = [*arguments.against, *map(str, case.against_arguments)]
                case = replace(case, reference=reference)
            if arguments.match in case.name:
                yield replace(case, repeat_count=max(1, arguments.repeats or case.repeat_count))


def _run_cases(
    selected: Iterable[Case],
    installation: Command | None,
    results: dict[str, CaseResult],
    failures: list[str],
) -> Iterator[str]:
    """Yield a table row for each case, and add the case to `results` or `failures`."""
    for case in selected:
        try:
            results[case.name] = run_case(case, installation)
            yield tables.format_case_row(results[case.name], results)
        except CommandError as error:
            failures.append(f"{case.name} ({case.scale}) failed: {error}")
            yield tables.format_row(case.name, case.scale, "**failed**")


def _print_table(title: str, columns: Sequence[str], rows: Iterable[str]) -> None:
    """Print each row as soon as it is ready. An empty table is omitted."""
    for index, row in enumerate(rows):
        if index == 0:
            print(f"\n## {title}\n\n{tables.format_header(columns)}")
        print(row, flush=True)


raise SystemExit(main())
