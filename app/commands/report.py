"""`whofriends report`."""

from argparse import ArgumentParser, Namespace

lazy from whofriends.sim.reports.report import report


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("directory", metavar="DIR", help="the --out directory of a run or a sweep")
    add("--out", metavar="FILE", help="the HTML file to write (default: DIR/report.html)")
    add("--figures", metavar="DIR", help="also write every chart there, as SVG and PNG")
    add("--overwrite", action="store_true", help="replace an earlier report and its charts")
    add = parser.add_argument_group("for a sweep; a VALUE may be written KEY=VALUE").add_argument
    add("--baseline", metavar="VALUE", help="take differences from this value (default: the first)")
    add(
        "--hide",
        metavar="VALUE",
        action="append",
        default=[],
        help="leave this value out of the charts; repeatable",
    )
    add("--log", action="store_true", help="draw the charts on a log scale")


def run_command(arguments: Namespace) -> int:
    """Write the report, print its path and return the exit status."""
    path = report(
        arguments.directory,
        arguments.out,
        figures=arguments.figures,
        overwrite=arguments.overwrite,
        baseline=arguments.baseline,
        hide=arguments.hide,
        log=arguments.log,
    )
    print(path)
    return 0
