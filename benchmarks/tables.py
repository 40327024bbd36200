"""Markdown tables of results: per case, growth with size, another installation, and bounds."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from benchmarks.case import Bound, CaseResult
from benchmarks.harness import Measurement

ResultsByName = Mapping[str, CaseResult]

CASE_COLUMNS = [
    "Case",
    "Size",
    "Wall s",
    "CPU s",
    "Peak GB",
    "Reference wall s",
    "Speedup",
    "Time per unit of work ÷ command line's",
    "Remark",
]
GROWTH_COLUMNS = ["Case", "Work ×", "Time ×", "Memory ×", "Marginal time ÷ command line's"]
INSTALLATION_COLUMNS = ["Case", "Size", "Wall s", "Its wall s", "Speedup", "Its peak GB", "Digest"]
BOUND_COLUMNS = ["Case", "Size", "Metric", "Measured", "Bound", "Status"]


def format_row(*cells: object) -> str:
    """Return one table row, with floats rounded to two decimals."""
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    return f"| {' | '.join(texts)} |"


def format_header(columns: Sequence[str]) -> str:
    """Return the header row and the delimiter row."""
    return f"{format_row(*columns)}\n{'|---' * len(columns)}|"


def format_case_row(result: CaseResult, earlier_results: ResultsByName) -> str:
    """Return the row of CASE_COLUMNS. The case's baseline is looked up in `earlier_results`."""
    case, own, reference = result.case, result.measurement, result.reference
    comparison = (reference.wall_s, reference.wall_s / own.wall_s) if reference else ("", "")
    relative_time: float | str = ""
    if result.work and (baseline := earlier_results.get(case.baseline_name)) and baseline.work:
        relative_time = (own.wall_s / result.work) / (baseline.measurement.wall_s / baseline.work)
    usage = own.wall_s, own.cpu_s, own.peak_gb
    return format_row(
        case.name, case.scale, *usage, *comparison, relative_time, case.format_remark(own)
    )


def format_growth_rows(usual: ResultsByName, large: ResultsByName) -> Iterator[str]:
    """Yield a row of GROWTH_COLUMNS for each case that ran at both sizes."""
    for name, after in large.items():
        if before := usual.get(name):
            marginal_s = _compute_marginal_time(name, usual, large)
            baseline_s = _compute_marginal_time(after.case.baseline_name, usual, large)
            yield format_row(
                name,
                after.work / before.work if after.work and before.work else "",
                after.measurement.wall_s / before.measurement.wall_s,
                after.measurement.peak_gb / before.measurement.peak_gb,
                marginal_s / baseline_s if marginal_s and baseline_s else "",
            )


def _compute_marginal_time(name: str, usual: ResultsByName, large: ResultsByName) -> float | None:
    """Return the seconds per additional unit of work, which excludes start-up, if both grew."""
    before, after = usual.get(name), large.get(name)
    if not (before and before.work and after and after.work):
        return None
    added_s = after.measurement.wall_s - before.measurement.wall_s
    added_work = after.work - before.work
    return added_s / added_work if added_s > 0 and added_work > 0 else None


def format_installation_rows(results: Iterable[CaseResult]) -> Iterator[str]:
    """Yield a row of INSTALLATION_COLUMNS for each case that another installation also ran."""
    for result in results:
        if other := result.other_installation:
            own = result.measurement
            times = own.wall_s, other.wall_s, other.wall_s / own.wall_s
            digests = _compare_digests(own, other)
            yield format_row(result.case.name, result.case.scale, *times, other.peak_gb, digests)


def _compare_digests(first: Measurement, second: Measurement) -> str:
    try:
        return "equal" if first.metrics["digest"] == second.metrics["digest"] else "**different**"
    except ValueError, KeyError:  # The command prints no summary.
        return ""


def format_bound_rows(results: Iterable[CaseResult]) -> Iterator[str]:
    """Yield a row of BOUND_COLUMNS for each bound of each case."""
    for result in results:
        for bound in result.case.bounds:
            limit = f"≤ {bound.at_most:g}" if bound.at_most < math.inf else f"≥ {bound.at_least:g}"
            value, status = _evaluate_bound(bound, result)
            yield format_row(result.case.name, result.case.scale, bound.name, value, limit, status)


def _evaluate_bound(bound: Bound, result: CaseResult) -> tuple[str, str]:
    if not bound.is_relative:
        value = bound.metric(result.measurement)
    elif result.reference:
        value = bound.metric(result.measurement, result.reference)
    else:
        return "", "needs --against"
    return f"{value:.3g}", "met" if bound.at_least <= value <= bound.at_most else "**missed**"
