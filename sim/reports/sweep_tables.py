"""The tables of a sweep's report: means, and differences paired by seed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from whofriends.sim.reports.coverage import format_coverage_range, merge_coverages
from whofriends.sim.reports.formatting import format_value
from whofriends.sim.reports.page import MAX_TABLE_ROWS, ReportTable
from whofriends.sim.reports.sweep_view import SweepView, format_key_value
from whofriends.sim.sweeps.tables import group_by_setting

MAX_EXPANDED_ROWS = 24
_VERDICT_CAPTION = (
    "A verdict is given where the 95% CI excludes zero, and describes the first value of the pair. "
    "It is not corrected for multiple comparisons."
)


def tabulate_means(view: SweepView, metrics: list[str], title: str = "Mean") -> ReportTable:
    """Return a row per setting, with the mean of each of `metrics`."""
    rows = list(_build_rows(view, view.sweep.means(*metrics), metrics))
    return _create_table(view, title, metrics, rows)


def tabulate_differences(view: SweepView, key: str, baseline: object) -> ReportTable:
    """Return a row per setting, with its difference from that in which `key` is `baseline`."""
    differences = view.compute_differences(key, baseline, view.metrics)
    rows = list(_build_rows(view, differences, view.metrics, (key, baseline)))
    title = f"Difference from {format_key_value(baseline)}"
    return _create_table(view, title, view.metrics, rows, _VERDICT_CAPTION)


def tabulate_pairs(view: SweepView, key: str) -> ReportTable:
    """Return a row for each pair of values of `key`, and each setting of the other keys."""
    values = view.sweep.varied[key]
    rows: list[list[object]] = []
    for index, baseline in enumerate(values[:-1]):
        if len(rows) > MAX_TABLE_ROWS:
            break
        is_later = pl.any_horizontal(pl.col(key).eq_missing(value) for value in values[index + 1 :])
        differences = view.compute_differences(key, baseline, view.metrics).filter(is_later)
        rows += _build_rows(view, differences, view.metrics, (key, baseline))
    return _create_table(view, "Difference for every pair", view.metrics, rows, _VERDICT_CAPTION)


def _create_table(
    view: SweepView, title: str, metrics: list[str], rows: Sequence[list[object]], caption: str = ""
) -> ReportTable:
    titles = [view.describe_metric(metric).title for metric in metrics]
    columns = [", ".join(view.sweep.varied) or "setting", *titles, "runs", "peers covered"]
    is_collapsed = len(rows) > MAX_EXPANDED_ROWS
    return ReportTable(f"{title} ± 95% CI half-width", columns, rows, is_collapsed, caption)


def _build_rows(
    view: SweepView,
    estimates: pl.DataFrame,
    metrics: list[str],
    baseline: tuple[str, object] | None = None,
) -> Iterator[list[object]]:
    """A difference's coverage includes the runs of its `baseline`, a (key, value)."""
    keys = list(view.sweep.varied)
    counts = view.sweep.runs.select(
        *keys, "seed", pl.col(r"^(covered\..*|missing\..*|peers\.total)$")
    )
    runs_by_setting: dict[tuple[object, ...], pl.DataFrame] = (
        counts.partition_by(keys, as_dict=True) if keys else {(): counts}
    )
    for values, by_metric in group_by_setting(estimates, keys).items():
        runs, setting = runs_by_setting[values], dict(zip(keys, values, strict=True))
        labels = {key: format_key_value(value) for key, value in setting.items()}
        if baseline:
            key, value = baseline
            runs = runs.vstack(runs_by_setting[tuple((setting | {key: value}).values())])
            labels[key] += f" − {format_key_value(value)}"
        run_count = max(row["runs"] for row in by_metric.values())
        cells = []
        for metric in metrics:
            row = by_metric.get(metric)
            text = row and _format_estimate(row, run_count)
            if (
                row
                and baseline
                and (verdict := _get_verdict(row, view.describe_metric(metric).better))
            ):
                text = f"{text}\n{verdict}"
            cells.append(text)
        coverage = merge_coverages(
            (_get_coverage_title(view, metric), format_coverage_range(runs, metric))
            for metric in metrics
        )
        yield [", ".join(labels.values()) or "all runs", *cells, run_count, coverage]


def _get_coverage_title(view: SweepView, metric: str) -> str:
    """The statistics of one recorded name share a line."""
    title = view.describe_metric(metric).title
    return title.rpartition(", ")[0] if metric.startswith("records.") else title


def _format_estimate(row: Mapping[str, Any], run_count: int) -> str:
    text = format_value(row["mean"], 4)
    if row["high"] is not None:
        text += f" ± {format_value(row['high'] - row['mean'], 2)}"
    return f"{text} ({row['runs']} of {run_count} runs)" if row["runs"] < run_count else text


def _get_verdict(difference: Mapping[str, Any], better: str | None) -> str | None:
    if difference["high"] is None or difference["low"] <= 0 <= difference["high"]:
        return None
    direction = "lower" if difference["mean"] < 0 else "higher"
    if better is None:
        return direction
    return "better" if direction == better else "worse"
