"""A sweep's report: means with confidence intervals, and differences paired by seed."""

import math
import tomllib
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from whofriends.protocol.base.types import Array
from whofriends.sim.reports import charts, formatting, sweep_tables
from whofriends.sim.reports.charts import Axis, Chart, Series, SeriesStyle
from whofriends.sim.reports.coverage import add_coverage, format_coverage_range
from whofriends.sim.reports.export import format_settings
from whofriends.sim.reports.page import Figure, Listing, ReportPage, Section, Tile
from whofriends.sim.reports.sweep_view import (
    COST_METRICS,
    SweepOptions,
    SweepView,
    format_key_value,
    format_setting,
)
from whofriends.sim.sweeps.result import SweepResult

MAX_PLOTTED_METRICS = 14
MAX_DIFFERENCE_METRICS = 4
MAX_GROUP_METRICS = 8
MAX_FACETS = 6
MAX_CATEGORIES = 40
MAX_LISTED_FAILURES = 20
# A chart gets a log scale button if its largest magnitude is this many times its smallest.
MIN_LOG_RATIO = 5
_MAX_SYMLOG_DECADES = 4
_DEFAULT_OPTIONS = SweepOptions()


def build_sweep_page(sweep: SweepResult, options: SweepOptions = _DEFAULT_OPTIONS) -> ReportPage:
    """Return the full report of `sweep`. Raise `BadInput` if `options` do not fit it."""
    view = SweepView(sweep, options)
    listings = (
        [Listing("The first run's scenario", sweep.scenario_toml)] if sweep.scenario_toml else []
    )
    sections = [
        _build_means_section(view, MAX_PLOTTED_METRICS),
        _build_differences_section(view),
        _build_groups_section(view),
        build_failures_section(sweep),
        Section("Scenario", listings=listings),
    ]
    return _build_page(sweep, sections)


def build_sweep_preview(sweep: SweepResult) -> ReportPage:
    """Return the header of the report of `sweep`, its table of means and charts of two metrics."""
    return _build_page(sweep, [_build_means_section(SweepView(sweep, _DEFAULT_OPTIONS), 2)])


def build_series(
    means: pl.DataFrame,
    x_key: str | None,
    name: str,
    *,
    style: SeriesStyle = "line",
    colour: str | None = None,
) -> Series:
    """Return rows of `SweepResult.means` or `.differences` as a series over the varied `x_key`."""
    x = means[x_key].to_list() if x_key else ["all runs"] * means.height
    y, low, high = (means[column].to_list() for column in ("mean", "low", "high"))
    return Series(name, x, y, low, high, style, colour)


def choose_axis(title: str, values: Sequence[float]) -> Axis:
    """Return an axis for `values`, logarithmic if that spaces them more evenly."""
    values = sorted(values)
    is_wide = len(values) > 2 and 0 < 4 * values[0] <= values[-1]
    is_log = is_wide and _compute_gap_variation(np.log(values)) < _compute_gap_variation(values)
    return Axis(title, log=is_log, ticks=values if is_log and len(values) <= 10 else ())


def build_failures_section(sweep: SweepResult) -> Section:
    """Return a section with the error and the replay command of the first failed runs."""
    listings = [
        Listing(
            format_setting(row, [*sweep.varied, "seed"]),
            f"{row['error']}\n\nTo replay it:\n{row['replay']}",
            is_collapsed=index > 0,
        )
        for index, row in enumerate(sweep.failures.head(MAX_LISTED_FAILURES).iter_rows(named=True))
    ]
    intro = f"{len(listings)} of {sweep.failures.height:,} are shown. runs.csv lists all of them."
    return Section("Failed runs", intro, listings=listings)


def _build_page(sweep: SweepResult, sections: list[Section]) -> ReportPage:
    run_count, failure_count = sweep.runs.height, sweep.failures.height
    notes = []
    if run_count < sweep.planned_run_count:
        notes.append(
            f"Only {run_count} of {sweep.planned_run_count} runs have ended. Sweep again to resume."
        )
    if failure_count:
        notes.append(
            f"{formatting.format_count(failure_count, 'run')} failed. Means exclude failed runs."
        )
    if (
        "peers.unfinished" in sweep.runs
        and (unfinished := sweep.runs.filter(pl.col("peers.unfinished") > 0)).height
    ):
        notes.append(
            f"{formatting.format_count(unfinished.height, 'run')} ended with unfinished programs."
        )
    if len(sweep.seeds) == 1:
        notes.append("Confidence intervals need at least two seeds.")
    tiles = [
        Tile("Runs", f"{run_count:,}", f"{failure_count:,} failed"),
        Tile("Seeds", f"{len(sweep.seeds):,}", "shared by all settings"),
    ]
    for key, values in sweep.varied.items():
        value_list = formatting.format_label(", ".join(map(format_key_value, values)))
        tiles.append(Tile(key, formatting.format_count(len(values), "value"), value_list))
    metadata = [formatting.format_count(sweep.planned_run_count // len(sweep.seeds), "setting")]
    varied_keys = [key for key, values in sweep.varied.items() if len(values) > 1]
    settings = formatting.format_count(len(sweep.seeds), "seed")
    if scenario := tomllib.loads(sweep.scenario_toml):
        settings += f", {format_settings(scenario, [*varied_keys, 'seed'])}"
    return ReportPage("sweep", sweep.name, metadata, sections, tiles, notes, settings=settings)


def _build_means_section(view: SweepView, max_plotted_count: int, title: str = "Means") -> Section:
    if not view.metrics:
        return Section(title)
    means = view.sweep.means(*view.metrics)
    intro = "Each point is a mean over seeds, with its 95% CI (Student's t)."
    metrics = [name for name in view.metrics if view.sweep.runs[name].drop_nulls().n_unique() > 1]
    if constant_metrics := [name for name in view.metrics if name not in metrics]:
        titles = "; ".join(view.describe_metric(name).title for name in constant_metrics)
        intro += f" Equal in every run, and so not plotted: {titles}."
    if len(metrics) > max_plotted_count:
        intro += f" The first {max_plotted_count} metrics are plotted."
    figures = [
        figure for name in metrics[:max_plotted_count] for figure in _plot_metric(view, means, name)
    ]
    tables = [sweep_tables.tabulate_means(view, view.metrics)]
    headline = view.sweep.headline
    if baselines := [name for name in headline if name.startswith("baselines.")]:
        tables.append(sweep_tables.tabulate_means(view, baselines, "Baselines: mean"))
    return Section(title, intro, figures=figures, tables=tables)


def _build_differences_section(view: SweepView) -> Section:
    if not view.metrics or view.baseline is None:
        return Section("Paired differences")
    key, baseline = view.baseline
    differences = view.compute_differences(key, baseline, view.metrics)
    nonzero = differences.filter((pl.col("mean") != 0) | (pl.col("deviation") != 0))
    metrics = [name for name in view.metrics if name in nonzero["figure"]]
    metrics = [name for name in metrics if name not in COST_METRICS] or metrics
    tables = [sweep_tables.tabulate_differences(view, key, baseline)]
    if len(view.sweep.varied[key]) > 2:
        tables.append(sweep_tables.tabulate_pairs(view, key))
    return Section(
        "Paired differences",
        f"Each value of {key} minus “{_format_baseline(baseline)}”, paired by seed. Pairing "
        "removes the variance that runs with one seed share. To compare with another value, pass "
        "--baseline VALUE to whofriends report.",
        figures=[
            figure
            for metric in metrics[:MAX_DIFFERENCE_METRICS]
            for figure in _plot_metric(view, differences, metric, view.baseline)
        ],
        tables=[table for table in tables if table.rows],
    )


def _build_groups_section(view: SweepView) -> Section:
    if (group_view := view.split_by_group()) is None or not group_view.metrics:
        return Section("Groups")
    section = _build_means_section(group_view, MAX_GROUP_METRICS, "Groups")
    for figure in section.figures:
        figure.title += ", by group"
    if view.baseline:
        table = sweep_tables.tabulate_differences(group_view, *view.baseline)
        section.tables += [table] if table.rows else []
    return section


def _plot_metric(
    view: SweepView,
    estimates: pl.DataFrame,
    metric: str,
    baseline: tuple[str, object] | None = None,
) -> Iterator[Figure]:
    """Yield a figure per facet. `estimates` are differences if `baseline` is set, else means."""
    varied, info = view.sweep.varied, view.describe_metric(metric)
    x_key, colour_key, facet_keys, is_x_numeric = view.encoding
    hidden_values = [(key, value) for key, value in view.hidden_values if key in varied]
    is_shown = [pl.col(key).ne_missing(value) for key, value in hidden_values]
    rows = estimates.filter(pl.col("figure") == metric, *is_shown)
    title, axis_title = info.title, info.axis_title
    sentences = ["Means over seeds."]
    if baseline:
        label = _format_baseline(baseline[1])
        title, axis_title = f"{title}, minus {label}", f"{axis_title}, minus that of {label}"
        sentences = [f"Each value of {baseline[0]} minus {label}, paired by seed."]
        sign = "Positive" if info.better == "higher" else "Negative"
        sentences.append(f"{sign} means {'better' if info.better else 'lower'} than with {label}.")
    elif info.better:
        sentences.append(f"{info.better.capitalize()} is better.")
    if hidden_values:
        names = (format_setting({key: value}, [key]) for key, value in hidden_values)
        sentences.append(f"Not shown: {', '.join(names)}.")
    if x_key and not is_x_numeric and len(varied[x_key]) > MAX_CATEGORIES:
        rows = rows.filter(pl.col(x_key).is_in(varied[x_key][:MAX_CATEGORIES]))
        sentences.append(f"The first {MAX_CATEGORIES} values of {x_key}.")
    if rows.is_empty():
        return
    facets = rows.partition_by(facet_keys, maintain_order=True) if facet_keys else [rows]
    if len(facets) > MAX_FACETS:
        sentences.append(f"{MAX_FACETS} of {len(facets)} settings have a chart.")
    for facet in facets[:MAX_FACETS]:
        setting = facet.row(0, named=True)
        series_list = list(_split_by_colour(view, facet, info.title))
        # One series has no legend, so its value is stated like that of a facet.
        is_single = colour_key is not None and len(series_list) == 1
        fixed_keys = [*facet_keys, colour_key] if colour_key and is_single else facet_keys
        caption = [f"{format_setting(setting, fixed_keys)}."] if fixed_keys else []
        caption += [f"Series: {colour_key}."] if colour_key and not is_single else []
        runs = view.sweep.runs.filter(
            True, *is_shown, *(pl.col(key).eq_missing(setting[key]) for key in facet_keys)
        )
        axis = Axis(axis_title, percent=info.is_percentage)
        log_axis, has_wide_range = _choose_log_axis(axis, facet["mean"].to_numpy(), bool(baseline))
        has_toggle = has_wide_range and not view.is_log
        yield Figure.from_chart(
            _build_chart(view, series_list, log_axis if view.is_log else axis, bool(baseline)),
            title,
            add_coverage(" ".join([*caption, *sentences]), format_coverage_range(runs, metric)),
            _build_chart(view, series_list, log_axis, bool(baseline)) if has_toggle else None,
        )


def _build_chart(
    view: SweepView, series_list: list[Series], axis: Axis, is_difference: bool
) -> Chart:
    x_key, reference_value = view.encoding.x_key, 0.0 if is_difference else None
    if x_key and view.encoding.is_x_numeric:
        x_axis = choose_axis(x_key, view.sweep.varied[x_key])
        return charts.build_line_chart(series_list, x_axis, axis, reference_value=reference_value)
    return charts.build_interval_chart(
        series_list, axis, reference_value=reference_value, category_title=x_key or ""
    )


def _choose_log_axis(axis: Axis, values: Array, is_difference: bool) -> tuple[Axis, bool]:
    """Return `axis` on a log scale that can show `values`, and whether their range calls for it."""
    magnitudes = [magnitude for magnitude in np.abs(values).tolist() if magnitude] or [1]
    smallest, largest = min(magnitudes), max(magnitudes)
    has_wide_range = largest >= MIN_LOG_RATIO * smallest
    if np.min(values) > 0 and not is_difference:
        return axis._replace(log=True, has_narrow_range=not has_wide_range), has_wide_range
    exponent = math.floor(max(math.log10(smallest), math.log10(largest) - _MAX_SYMLOG_DECADES))
    is_signed = is_difference or bool(np.min(values) < 0)
    return axis._replace(
        symlog=True, is_signed=is_signed, linear_threshold=10.0**exponent
    ), has_wide_range


def _compute_gap_variation(sorted_values: ArrayLike) -> float:
    """Return the coefficient of variation of the gaps between `sorted_values`."""
    gaps = np.diff(sorted_values)
    return float(gaps.std() / gaps.mean())


def _split_by_colour(view: SweepView, rows: pl.DataFrame, default_name: str) -> Iterator[Series]:
    """A value's colour depends only on its index, so it is the same in every chart."""
    x_key, colour_key, *_ = view.encoding
    if colour_key is None:
        yield build_series(rows, x_key, default_name)
        return
    for value, colour in zip(view.sweep.varied[colour_key], charts.PALETTE, strict=False):
        name = (
            value if isinstance(value, str) else format_setting({colour_key: value}, [colour_key])
        )
        if (series_rows := rows.filter(pl.col(colour_key).eq_missing(value))).height:
            yield build_series(series_rows, x_key, name, colour=colour)


def _format_baseline(value: object) -> str:
    return formatting.format_label(format_key_value(value))
