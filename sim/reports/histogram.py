"""Histograms of a per-peer value."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import altair as alt
import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.sim.reports import charts
from whofriends.sim.reports.charts import Axis, Chart, Series
from whofriends.sim.reports.formatting import format_label, format_value

TARGET_BIN_COUNT = 32


def build_histogram(
    samples: Mapping[str, Array], x_axis: Axis, colours: Sequence[str] = charts.PALETTE
) -> Chart:
    """Return a grouped histogram of the non-empty `samples`, over shared bins."""
    edges = _compute_bin_edges(np.concatenate(list(samples.values())))
    bin_width = float(edges[1] - edges[0])
    bar_width = 0.86 * bin_width / len(samples)
    series_list, rows = [], []
    table_rows: list[list[object]] = [list(bounds) for bounds in pairwise(edges.tolist())]
    for index, ((name, values), colour) in enumerate(zip(samples.items(), colours, strict=False)):
        counts, _ = np.histogram(values, edges)
        for table_row, count in zip(table_rows, counts.tolist(), strict=True):
            table_row.append(count)
        label, offset = format_label(name), 0.07 * bin_width + index * bar_width
        series_list.append(Series(name, [], [], colour=colour))
        rows += [
            {
                "series": label,
                "x": start + offset,
                "end": start + offset + bar_width,
                "y": count / len(values),
                "tooltip": f"{label} near {format_value(start + bin_width / 2)}: {count:,} peers",
            }
            for start, count in zip(edges.tolist(), counts.tolist(), strict=False)
            if count
        ]
    chart = charts.create_chart(rows).mark_rect()
    chart = chart.encode(
        x=charts.encode_position(alt.X, "x", x_axis),
        x2="end:Q",
        y=charts.encode_position(alt.Y, "y", Axis("fraction of peers", zero=True, percent=True)),
        y2=alt.datum(0),
        color=charts.encode_colour(series_list),
        description="tooltip:N",
    ).properties(width=charts.WIDTH_PX, height=charts.HEIGHT_PX)
    columns = [f"{x_axis.title}: from", "to", *(f"peers, {name}" for name in samples)]
    return Chart(chart, columns, table_rows)


def _compute_bin_edges(values: Array) -> Array:
    """Ratios of small counts lie on a lattice. Bins are aligned to it, to avoid aliasing."""
    distinct_values = np.unique(values).astype(float)
    min_value, value_range = distinct_values[0], np.ptp(distinct_values)
    gaps = np.diff(distinct_values)
    gaps = gaps[gaps > value_range * 1e-6]
    step = gaps.min() if len(gaps) else max(abs(min_value), 1) / TARGET_BIN_COUNT
    bin_width = step * max(1, np.ceil(value_range / step / TARGET_BIN_COUNT))
    edge_count = int((value_range + step / 2) / bin_width) + 2
    return min_value - step / 2 + bin_width * np.arange(edge_count)
