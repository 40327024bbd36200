"""The "Accuracy" section of a run's report."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from whofriends.protocol.base.types import Array
from whofriends.sim.reports import charts, formatting
from whofriends.sim.reports.charts import Axis, Series
from whofriends.sim.reports.coverage import add_coverage, format_run_coverage, merge_coverages
from whofriends.sim.reports.histogram import build_histogram
from whofriends.sim.reports.page import Figure, ReportTable, Section
from whofriends.sim.reports.statistics import estimate_mean
from whofriends.sim.reports.view import ROLE_COLUMN, RunView

MAX_HISTOGRAMS = 6
MAX_CLUSTER_BARS = 12
QUANTILE_BIN_COUNT = 8
_METRICS_SHOWN_IF_NONZERO = ("accuracy.stale", "accuracy.liars")


def build_accuracy_section(run: RunView) -> Section:
    """Return the section, with the figures and tables for which `run` has data."""
    population = "honest, prevalent" if "prevalent" in run.scored_peers else "honest"
    return Section(
        "Accuracy",
        f"{run.scored_peers.height:,} of {run.metrics['peers.total']:,} peers are scored: those "
        f"that are {population} and online at the end of the run.",
        figures=[
            *plot_link_probability(run),
            *_plot_error_by_rating_count(run),
            *_plot_calibration(run),
            *plot_distributions(run),
            *_plot_cluster_statistics(run),
        ],
        tables=list(tabulate_stages(run)),
    )


def tabulate_stages(run: RunView) -> Iterator[ReportTable]:
    """Yield a table of the headline metrics by stage, with closed forms and baselines, if any."""
    metrics = run.headline + [name for name in _METRICS_SHOWN_IF_NONZERO if run.metrics.get(name)]
    rows = []

    def add_row(label: str, keys: list[str], stage_prefix: str = "") -> None:
        values = {
            metric: run.metrics.get(stage_prefix + key)
            for metric, key in zip(metrics, keys, strict=True)
        }
        coverage = merge_coverages(
            (run.get_title(metric), format_run_coverage(run.metrics, key, stage_prefix))
            for metric, key in zip(metrics, keys, strict=True)
        )
        if coverage or any(value is not None for value in values.values()):
            rows.append([label, *values.values(), coverage])

    for stage in run.stages:
        add_row(stage.label, metrics, stage.metric_prefix)
        add_row(f"{stage.label}, closed form", [f"expected.{stage.key}.{name}" for name in metrics])
    for baseline in run.summary.get("baselines", {}):
        keys = [f"baselines.{baseline}.{name.removeprefix('accuracy.')}" for name in metrics]
        add_row(f"baseline: {baseline.replace('_', ' ')}", keys)
    if len(rows) > 1:
        yield ReportTable("Comparison", ["", *map(run.get_title, metrics), "peers covered"], rows)


def plot_link_probability(run: RunView) -> Iterator[Figure]:
    """Yield the probability of a link against distance, if the world has distances."""
    table = run.get_table("distances")
    if table is None:
        return
    series_list = [
        Series(stage.label, *_get_sorted_points(rows, "distance", "chance"), colour=stage.colour)
        for stage in run.stages
        if (rows := table.filter(pl.col("stage") == stage.key)).height
    ]
    resolution = float(table.filter(pl.col("ideal") > 0)["distance"].to_numpy().max(initial=0))
    distances = [0, resolution, resolution, float(table["distance"].to_numpy().max())]
    ideal = Series("ideal", distances, [1, 1, 0, 0], style="reference", colour=charts.BLACK)
    chart = charts.build_line_chart(
        [*series_list, ideal], Axis("distance", zero=True), Axis("link probability", zero=True)
    )
    caption = "The ideal overlay links all peers within Δ, and no others."
    coverage = run.format_stage_coverages("accuracy.error")
    yield Figure.from_chart(chart, "Link probability by distance", add_coverage(caption, coverage))


def plot_distributions(run: RunView) -> Iterator[Figure]:
    """Yield a histogram over the scored peers for each headline metric with a per-peer column."""
    metrics_by_column: dict[str, str] = {}
    for metric in run.ordered_headline:
        if metric in run.columns_by_metric:
            metrics_by_column.setdefault(run.columns_by_metric[metric], metric)
    for column, metric in list(metrics_by_column.items())[:MAX_HISTOGRAMS]:
        samples = {
            stage: values
            for stage in run.stages
            if len(values := run.get_finite_values(stage.column_prefix + column))
        }
        if samples and np.ptp(np.concatenate(list(samples.values()))):
            title = run.get_title(column)
            chart = build_histogram(
                {stage.label: values for stage, values in samples.items()},
                run.create_axis(column),
                [stage.colour for stage in samples],
            )
            caption = _format_percentiles(run.get_finite_values(column))
            coverage = run.format_stage_coverages(metric)
            yield Figure.from_chart(
                chart, f"{title}, across peers", add_coverage(caption, coverage)
            )


def _format_percentiles(values: Array) -> str:
    if not len(values):
        return ""
    p5, median, p95 = map(
        formatting.format_value, np.percentile(values, [5, 50, 95], method="nearest")
    )
    return f"Final values: median {median}, 5th to 95th percentile {p5} to {p95}."


def _plot_cluster_statistics(run: RunView) -> Iterator[Figure]:
    """Billboard worlds: errors and probes of each cluster, and of the esoteric users."""
    peers = run.peers.filter("honest", "online")
    if "prevalent" not in peers or peers.is_empty():
        return
    cluster = pl.col("cluster") if "cluster" in peers else pl.lit(-1)
    label = (
        pl.when(~pl.col("prevalent"))
        .then(pl.lit("esoteric"))
        .when(cluster < 0)
        .then(pl.lit("prevalent"))
        .otherwise(pl.format("cluster {}", cluster))
    )
    label += (
        pl.when(pl.col(ROLE_COLUMN) == "victim").then(pl.lit(", victims")).otherwise(pl.lit(""))
    )
    groups = peers.sort(~pl.col("prevalent"), cluster).group_by(label=label, maintain_order=True)
    for column in ("errors", "probes"):
        table = groups.agg(mean=pl.mean(column), max=pl.max(column), peer_count=pl.count(column))
        table = table.sort("max", descending=True, maintain_order=True).head(MAX_CLUSTER_BARS)
        labels = table["label"].to_list()
        series_list = [Series(name, labels, table[name].to_list()) for name in ("mean", "max")]
        if not charts.has_variation(series_list):
            continue
        axis = run.create_axis(column)._replace(symlog=column == "errors")
        caption = add_coverage(
            f"Up to {MAX_CLUSTER_BARS} sets of honest, online users, in descending order of max.",
            f"{table['peer_count'].sum():,} of {run.metrics['peers.total']:,} peers",
        )
        yield Figure.from_chart(
            charts.build_bar_chart(series_list, axis, "users"), f"{column} by cluster", caption
        )


def _plot_error_by_rating_count(run: RunView) -> Iterator[Figure]:
    """Ratings worlds: cold-start behaviour of the protocol and of each baseline."""
    error_column = run.error_column
    if "ratings" not in run.scored_peers or error_column is None:
        return
    peers = run.scored_peers.drop_nulls(error_column)
    if peers.height < 5 * QUANTILE_BIN_COUNT:
        return
    columns = {"this protocol": error_column}
    for baseline in run.summary.get("baselines", {}):
        if (column := f"{baseline}.{error_column}") in peers:
            columns[f"baseline: {baseline.replace('_', ' ')}"] = column
    bin_index = pl.col("ratings").rank("min") * QUANTILE_BIN_COUNT // (peers.height + 1)
    bins = [rows for _, rows in peers.sort("ratings").group_by(bin_index, maintain_order=True)]
    if len(bins) < 2:
        return
    medians = [float(np.median(rows["ratings"].to_numpy())) for rows in bins]
    series_list = []
    for name, column in columns.items():
        means, lows, highs = zip(*(estimate_mean(rows, column) for rows in bins), strict=True)
        series_list.append(Series(name, medians, means, lows, highs))
    chart = charts.build_line_chart(
        series_list,
        Axis("training ratings per user", log=medians[0] > 0),
        run.create_axis(error_column),
    )
    caption = add_coverage(
        "Each point pools the test ratings of one quantile bin of users, and is drawn at their "
        "median number of training ratings. The CI treats users as the independent samples.",
        format_run_coverage(run.metrics, f"accuracy.{error_column}"),
    )
    yield Figure.from_chart(chart, f"{run.get_title(error_column)} by number of ratings", caption)


def _plot_calibration(run: RunView) -> Iterator[Figure]:
    table = run.get_table("predictions")
    if table is None or run.error_column != "rmse":
        return
    table = table.drop_nulls("rating")  # sampled negatives and watched items have no true rating
    if table["prediction"].n_unique() < QUANTILE_BIN_COUNT:
        return
    quantile = pl.col("prediction").rank("min") / (table.height + 1)
    bins = table.group_by(bin=(quantile * 2 * QUANTILE_BIN_COUNT).floor())
    means = bins.agg(pl.mean("prediction", "rating"))
    predicted, actual = _get_sorted_points(means, "prediction", "rating")
    series_list = [
        Series("measured", predicted, actual),
        Series("calibrated", predicted, predicted, style="reference", colour=charts.GREY),
    ]
    chart = charts.build_line_chart(
        series_list, Axis("mean predicted rating"), Axis("mean true rating")
    )
    caption = add_coverage(
        "Each point is one quantile bin of the test ratings, by predicted value.",
        format_run_coverage(run.metrics, "accuracy.rmse"),
    )
    yield Figure.from_chart(chart, "Calibration of predictions", caption)


def _get_sorted_points(
    table: pl.DataFrame, x_column: str, y_column: str
) -> tuple[list[float], list[float]]:
    rows = table.sort(x_column)
    return rows[x_column].to_list(), rows[y_column].to_list()
