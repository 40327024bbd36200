"""The "Groups" section of a run's report: scores, records and traffic for each `[[group]]`."""

from collections.abc import Iterator
from itertools import islice

import polars as pl

from whofriends.sim.reports import charts, records
from whofriends.sim.reports.charts import Axis, Series
from whofriends.sim.reports.coverage import format_run_coverage, merge_coverages
from whofriends.sim.reports.formatting import format_label
from whofriends.sim.reports.page import Figure, ReportTable, Section
from whofriends.sim.reports.statistics import compute_cdf
from whofriends.sim.reports.timeline import (
    MAX_HEADLINE_CHARTS,
    MIN_POINTS,
    TimeAxis,
    downsample_timeline,
)
from whofriends.sim.reports.view import RunView
from whofriends.sim.sweeps.tables import list_group_prefixes

MAX_PLOTTED_RECORDS = 4


class _Group:
    """One group's part of a run. Its `metrics` have the keys of the run's own."""

    def __init__(self, run: RunView, prefix: str, name: str) -> None:
        self.name, self.prefix = name, prefix
        self.metrics = {
            key.removeprefix(prefix): value
            for key, value in run.metrics.items()
            if key.startswith(prefix)
        }
        is_member = pl.col("group").eq_missing(None if prefix == "ungrouped." else name)
        self._members = run.result.peers.filter(is_member).select("peer")

    def filter_members(self, table: pl.DataFrame) -> pl.DataFrame:
        """Return the rows of `table` whose `peer` is in this group."""
        return table.join(self._members, on="peer", how="semi", maintain_order="left")

    def divide_by_size(self, metric: str) -> float:
        """Return the group's total of `metric` per member."""
        return self.metrics[metric] / max(1, self.metrics["peers.total"])


def build_groups_section(run: RunView) -> Section:
    """Return the section, which is empty if the scenario has no groups."""
    groups = [_Group(run, *item) for item in list_group_prefixes(run.metrics).items()]
    if not groups:
        return Section("Groups")
    plotted_groups = groups[: len(charts.PALETTE)]
    intro = "Scores and recorded values are those of a group's honest peers."
    if len(groups) > len(plotted_groups):
        intro += f" The first {len(plotted_groups)} groups are plotted."
    figures = [
        *_plot_scores(run, plotted_groups),
        *_plot_records(run, plotted_groups),
        *_plot_traffic(plotted_groups),
    ]
    tables = [_tabulate_scores(run, groups), _tabulate_records(run, groups)]
    return Section("Groups", intro, figures=figures, tables=[item for item in tables if item.rows])


def _tabulate_scores(run: RunView, groups: list[_Group]) -> ReportTable:
    metrics = [
        name for name in run.ordered_headline if any(name in group.metrics for group in groups)
    ]
    costs = {"messages sent per peer": "messages.sent", "bytes sent per peer": "messages.bytes"}
    costs = costs if run.metrics["messages.sent"] else {}
    columns = ["group", "peers", "online", "honest", *map(run.get_title, metrics), *costs]
    rows = []
    for group in groups:
        keys = ["peers.total", "peers.online", "peers.honest", *metrics]
        row = [
            group.name,
            *map(group.metrics.get, keys),
            *map(group.divide_by_size, costs.values()),
        ]
        coverages = (
            (run.get_title(key), format_run_coverage(group.metrics, key)) for key in metrics
        )
        rows.append([*row, merge_coverages(coverages)] if metrics else row)
    return ReportTable("Peers by group", [*columns, "peers covered"] if metrics else columns, rows)


def _tabulate_records(run: RunView, groups: list[_Group]) -> ReportTable:
    rows = [
        [f"{name}, {group.name}", *records.compute_statistics(values, group.metrics["peers.total"])]
        for name, all_values in run.records.items()
        for group in groups
        if (values := group.filter_members(all_values)).height
    ]
    return ReportTable(
        "Recorded values by group", ["name, group", *records.STATISTIC_COLUMNS], rows
    )


def _plot_scores(run: RunView, groups: list[_Group]) -> Iterator[Figure]:
    timeline, time_axis = downsample_timeline(run.result.timeline), TimeAxis(run)
    for metric in run.ordered_headline[:MAX_HEADLINE_CHARTS]:
        series_list = [
            Series(
                group.name,
                time_axis.convert_times(rows["time_ms"]),
                rows[key].to_list(),
                colour=colour,
            )
            for group, colour in zip(groups, charts.PALETTE, strict=False)
            if (key := group.prefix + metric) in timeline
            and (rows := timeline.drop_nulls(key)).height >= MIN_POINTS
        ]
        if any(charts.has_variation([series]) for series in series_list):
            chart = time_axis.build_chart(series_list, run.create_axis(metric))
            yield Figure.from_chart(
                chart,
                f"{run.get_title(metric)} by group, over time",
                _name_only_series(series_list),
            )
    for column in list(dict.fromkeys(run.columns_by_metric.values()))[:MAX_HEADLINE_CHARTS]:
        values = run.scored_peers.select("peer", value=pl.col(column).cast(pl.Float64))
        y_axis = records.CDF_AXIS._replace(title="fraction of scored peers at or below")
        yield from _plot_cdf(
            groups,
            values.filter(pl.col("value").is_finite()),
            run.get_title(column),
            run.create_axis(column),
            y_axis,
        )


def _plot_records(run: RunView, groups: list[_Group]) -> Iterator[Figure]:
    time_axis = TimeAxis(run)
    for name, values in islice(records.select_plotted_records(run).items(), MAX_PLOTTED_RECORDS):
        title = f"Recorded {format_label(name)}"
        yield from _plot_cdf(groups, values, title, Axis(name), records.CDF_AXIS)
        bins_by_group = {
            (group.name, colour): records.compute_percentiles_over_time(run, rows)
            for group, colour in zip(groups, charts.PALETTE, strict=False)
            if (rows := group.filter_members(values)).height
        }
        for label in records.PERCENTILES:
            series_list = [
                Series(
                    group_name,
                    time_axis.convert_times(bins["time_ms"]),
                    bins[label].to_list(),
                    colour=colour,
                )
                for (group_name, colour), bins in bins_by_group.items()
            ]
            if any(charts.has_variation([series]) for series in series_list):
                chart = time_axis.build_chart(series_list, Axis(f"{name}, {label}"))
                caption = f"{records.describe_time_bins(run)} {_name_only_series(series_list)}"
                yield Figure.from_chart(
                    chart, f"{title}, {label} by group, over time", caption.strip()
                )


def _plot_cdf(
    groups: list[_Group], values: pl.DataFrame, title: str, x_axis: Axis, y_axis: Axis
) -> Iterator[Figure]:
    series_list = [
        Series(group.name, *compute_cdf(rows["value"].to_numpy()), style="step", colour=colour)
        for group, colour in zip(groups, charts.PALETTE, strict=False)
        if (rows := group.filter_members(values)).height
    ]
    if len(series_list) > 1 and values["value"].n_unique() > 1:
        chart = charts.build_line_chart(series_list, x_axis, y_axis)
        yield Figure.from_chart(chart, f"{title}, CDF by group")


def _plot_traffic(groups: list[_Group]) -> Iterator[Figure]:
    names = [group.name for group in groups]
    series = Series("bytes", names, [group.divide_by_size("messages.bytes") for group in groups])
    if charts.has_variation([series]):
        chart = charts.build_bar_chart([series], Axis("bytes sent per peer"), "group")
        yield Figure.from_chart(chart, "Bytes sent by group")


def _name_only_series(series_list: list[Series]) -> str:
    """A chart of one series has no legend."""
    return f"Only {format_label(series_list[0].name)} has values." if len(series_list) == 1 else ""
