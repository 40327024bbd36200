"""`whofriends.report`: write a result or a sweep as an HTML file, and its charts as images."""

import glob
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

import polars as pl
import vl_convert

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.reports.page import ReportPage
from whofriends.sim.reports.run import build_run_page
from whofriends.sim.reports.sweep import build_sweep_page
from whofriends.sim.reports.sweep_view import SweepOptions
from whofriends.sim.results.atomic import remove_temporary_files, write_atomically
from whofriends.sim.results.format1 import recognize_figures
from whofriends.sim.results.report_checksum import append_checksum, is_generated_report
from whofriends.sim.results.result import Result
from whofriends.sim.results.storage import (
    REPORT_FILE,
    SCENARIO_FILE,
    SUMMARY_FILE,
    SWEEP_FILE,
    OutputDirectory,
    convert_write_errors,
    create_conflict_error,
    lock_output_directory,
)
from whofriends.sim.sweeps.result import SweepResult

_PNG_SCALE = 2
_MAX_SUGGESTIONS = 10


def report(
    source: str | os.PathLike[str] | Result | SweepResult,
    out: str | os.PathLike[str] | None = None,
    *,
    figures: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    baseline: object = None,
    hide: Sequence[object] | str | float = (),
    log: bool = False,
) -> Path:
    """Write a run or a sweep as one HTML file that works offline, and return its path.

    `out` defaults to report.html in the directory of `source`, where an earlier report is
    replaced. `figures` is a directory that receives every chart as SVG and PNG. `overwrite` allows
    replacing an earlier report at `out` and earlier charts in `figures`. Raise `BadInput`, before
    writing anything, if any other file would be replaced.

    For a sweep, `baseline` is the varied value that differences are taken from, `hide` has the
    values to leave out of the charts, and `log` gives the charts a log scale. A value may be
    written "KEY=VALUE". Raise `BadInput` if it was not varied, or if `source` is a run.
    """
    options = SweepOptions(
        baseline, (hide,) if isinstance(hide, str | int | float) else tuple(hide), log
    )
    if isinstance(source, Result | SweepResult):
        source_path = source.directory
    else:
        source_path = Path(source)
        _check_source_directory(source_path)
    if out is not None:
        html_path = Path(out)
    elif source_path is not None:
        html_path = source_path / REPORT_FILE
    else:
        raise BadInput("this result is not stored, so name the report's file with out=")

    # Files inside the result's directory enter its manifest, and are deleted with the result.
    html_prefix = _get_prefix(html_path.parent, source_path)
    figure_prefix = _get_prefix(Path(figures), source_path) if figures else None
    with ExitStack() as locks, convert_write_errors(html_path):
        if source_path is not None and (html_prefix, figure_prefix) != (None, None):
            source_directory = figure_directory = locks.enter_context(
                lock_output_directory(source_path)
            )
        page = _build_page(source, options)
        html = render_html(page)
        _check_html_path(html_path, html, overwrite=overwrite or out is None)
        if html_prefix is not None:
            html_name = html_prefix + html_path.name
            if html_path.exists() and not source_directory.is_recorded(html_name):
                source_directory.adopt_file(html_name, "report")
            source_directory.check_writable([html_name])
        else:
            html_path.parent.mkdir(parents=True, exist_ok=True)
        if figures:
            if figure_prefix is None:
                figure_directory = locks.enter_context(lock_output_directory(Path(figures)))
            _write_figures(page, figure_directory, figure_prefix or "", html_path, overwrite)
        if html_prefix is not None:
            source_directory.write_files({html_name: html}, "report")
        else:
            remove_temporary_files(html_path.parent, html_path.name)
            write_atomically(html_path, html)
    return html_path


def render_html(page: ReportPage) -> bytes:
    """Return the content of the HTML file for `page`, ending in its checksum."""
    return append_checksum(page.render_html().encode())


def render_figures(page: ReportPage, prefix: str) -> dict[str, bytes]:
    """Return every chart of `page` as SVG and as PNG, by `prefix` and file name."""
    files = {}
    for stem, figure in page.iter_named_figures():
        svg = page.render_export(figure)
        files[f"{prefix}{stem}.svg"] = svg.encode()
        files[f"{prefix}{stem}.png"] = vl_convert.svg_to_png(svg, scale=_PNG_SCALE)
    return files


def _get_prefix(directory: Path, root: Path | None) -> str | None:
    """Return the path of `directory` within `root`, such as "" or "figures/", or None."""
    if root is None or not directory.resolve().is_relative_to(root.resolve()):
        return None
    return "".join(f"{part}/" for part in directory.resolve().relative_to(root.resolve()).parts)


def _check_html_path(path: Path, html: bytes, *, overwrite: bool) -> None:
    if path.is_dir():
        raise BadInput(f"{path}: is a directory; name a file, such as {path / REPORT_FILE}")
    if os.path.lexists(path):
        if not is_generated_report(path):
            raise create_conflict_error(path)
        _check_overwrite(path, html, overwrite)


def _check_overwrite(path: Path, content: bytes, overwrite: bool) -> None:
    if not overwrite and path.is_file() and path.read_bytes() != content:
        raise BadInput(f"{path}: exists already; choose another name, or add --overwrite")


def _write_figures(
    page: ReportPage, directory: OutputDirectory, prefix: str, html_path: Path, overwrite: bool
) -> None:
    files = render_figures(page, prefix)
    if html_path.exists():  # release 0.1 recorded no figures, but its report embeds them
        for name in recognize_figures(directory.path, f"{glob.escape(prefix)}*.svg", html_path):
            directory.adopt_file(name, "figure")
    earlier_names = [
        name
        for name in directory.list_owned_files("figure")
        if PurePosixPath(name).parent == PurePosixPath(prefix)
    ]
    for name in files.keys() & earlier_names:
        _check_overwrite(directory.path / name, files[name], overwrite)
    directory.write_files(files, "figure", obsolete_names=earlier_names if overwrite else [])


def _check_source_directory(path: Path) -> None:
    if not path.is_dir():
        cause = "is a file" if path.exists() else "does not exist"
        raise BadInput(f"{path}: {cause}; name the --out directory of a run or a sweep")
    if not (path / SWEEP_FILE).exists() and not (path / SUMMARY_FILE).exists():
        names = sorted(scenario.parent.name for scenario in path.glob(f"*/{SCENARIO_FILE}"))
        hint = f"; these subdirectories do: {', '.join(names[:_MAX_SUGGESTIONS])}" if names else ""
        raise BadInput(f"{path}: contains no run ({SUMMARY_FILE}) or sweep ({SWEEP_FILE}){hint}")


def _reject_sweep_options(options: SweepOptions) -> None:
    for name, value in options._asdict().items():
        if value != SweepOptions._field_defaults[name]:
            raise BadInput(f"--{name}: applies only to a sweep, and this is a single run")


def _build_page(
    source: str | os.PathLike[str] | Result | SweepResult, options: SweepOptions
) -> ReportPage:
    if isinstance(source, SweepResult):
        return build_sweep_page(source, options)
    if isinstance(source, Result):
        _reject_sweep_options(options)
        return build_run_page(source)
    try:
        if Path(source, SWEEP_FILE).exists():
            return build_sweep_page(SweepResult.open(source), options)
        _reject_sweep_options(options)
        return build_run_page(Result.open(source))
    except BadInput:
        raise
    # Only stored files can have been edited. For a result in memory, these are our own bugs.
    except (LookupError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        cause = f"{type(error).__name__}: {str(error).splitlines()[0]}"
        raise BadInput(f"{source}: is not a valid result directory ({cause})") from error
