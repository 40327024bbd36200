"""Line, interval and bar charts, built with Altair and rendered as static SVG.

User text reaches a chart only as a data value or a title, never as a field name or an expression.
"""

import textwrap
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import altair as alt
import vl_convert

from whofriends.sim.reports.formatting import (
    format_label,
    format_value,
    is_finite_number,
    sanitize_xml_text,
)

# The first six are the Okabe-Ito palette, which is safe for the common kinds of colour blindness.
BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"
PINK, SKY_BLUE, AMBER = "#cc79a7", "#56b4e9", "#e69f00"
PURPLE, BROWN, BLACK, GREY = "#7b3294", "#8c6d31", "#1f2933", "#7b8794"
PALETTE = (BLUE, ORANGE, GREEN, PINK, AMBER, SKY_BLUE, PURPLE, BROWN)
FONT_FAMILY = "Liberation Sans, Arial, Helvetica, sans-serif"
WIDTH_PX, HEIGHT_PX = 420, 240
MAX_VISIBLE_MARKERS = 25

# A marker follows from the colour, so a series that keeps its colour keeps its marker.
_MARKERS_BY_COLOUR = {
    BLUE: "circle",
    ORANGE: "square",
    GREEN: "triangle-up",
    PINK: "diamond",
    AMBER: "triangle-down",
    SKY_BLUE: "cross",
    PURPLE: "triangle-right",
    BROWN: "triangle-left",
}
_DASHED_LINE_SHAPE = "M-1.5 0h1.1M0.4 0h1.1"
_DENSE_MARKER_COUNT = 6
_LEGEND_WIDTH_CHARS = 68
_MAX_ANNOTATION_ROWS = 3
_AXIS_TITLE_WIDTH_CHARS = {"X": 60, "Y": 42}
# The title is horizontal and above the labels, because a chart of few categories is not tall.
_CATEGORY_AXIS: dict[str, Any] = {
    "titleAngle": 0,
    "titleAlign": "right",
    "titleX": -8,
    "titleY": -6,
    "ticks": False,
    "labelPadding": 8,
    "grid": True,
    "tickBand": "extent",
}

_TEXT_STYLE = {
    "labelFontSize": 12,
    "labelColor": "#3e4c59",
    "titleFontSize": 12,
    "titleColor": BLACK,
}
_VEGA_CONFIG: dict[str, Any] = {
    "font": FONT_FAMILY,
    "background": "white",
    "padding": 8,
    "view": {"stroke": None},
    "axis": {
        **_TEXT_STYLE,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "gridColor": "#eceff2",
        "domainColor": "#cbd2d9",
        "tickColor": "#cbd2d9",
        "labelLimit": 360,
    },
    "legend": {
        **_TEXT_STYLE,
        "orient": "top",
        "title": None,
        "labelLimit": 360,
        "columnPadding": 22,
    },
}

type ChartSpec = alt.Chart | alt.LayerChart | alt.FacetChart
type DataRow = dict[str, Any]
# A "reference" is dashed. The interval of a "spread" is a percentile band; any other is a 95% CI.
type SeriesStyle = Literal["line", "reference", "spread", "step"]


class Chart(NamedTuple):
    """A Vega-Lite chart, the data that it shows, and sentences that explain its marks."""

    spec: ChartSpec
    columns: list[str]
    rows: list[list[object]]
    note: str = ""


class Axis(NamedTuple):
    """The title, scale and tick labels of a quantitative axis."""

    title: str
    log: bool = False
    zero: bool = False  # whether the domain includes 0
    symlog: bool = False
    percent: bool = False
    ticks: Sequence[float] = ()
    is_signed: bool = False  # whether a symlog scale extends below 0
    has_narrow_range: bool = False  # whether a log scale spans less than a decade
    linear_threshold: float = 1  # a symlog scale is nearly linear below this magnitude


class Series(NamedTuple):
    """Points (`x`, `y`), with an optional interval from `low` to `high` at each."""

    name: str
    x: Sequence[Any]
    y: Sequence[Any]
    low: Sequence[Any] | None = None
    high: Sequence[Any] | None = None
    style: SeriesStyle = "line"
    colour: str | None = None


class Annotation(NamedTuple):
    """A labelled interval of the x axis, or a point if `start` equals `end`."""

    name: str
    start: float
    end: float


def render_svg(chart: Chart) -> str:
    """Return `chart` as an SVG document in the report's style. Nothing is fetched."""
    spec = chart.spec.to_dict(validate=False)
    legend = _VEGA_CONFIG["legend"] | spec.get("config", {}).get("legend", {})
    spec["config"] = _VEGA_CONFIG | {"legend": legend}
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


def build_line_chart(
    series_list: Sequence[Series],
    x_axis: Axis,
    y_axis: Axis,
    *,
    annotations: Sequence[Annotation] = (),
    reference_value: float | None = None,
) -> Chart:
    """Return a line chart with interval bands, and a horizontal rule at `reference_value`."""
    x, y = encode_position(alt.X, "x", x_axis), encode_position(alt.Y, "y", y_axis)
    colour, shape = encode_colour(series_list), _encode_shape(series_list)
    layers = _build_annotation_layers(annotations, x_axis)
    layers += _build_reference_layers(alt.Y, reference_value, y_axis)
    floor = _find_log_floor(series_list, y_axis)
    for series in series_list:
        rows = [
            row
            for row in _build_rows(series, floor)
            if _is_plottable(row["x"], x_axis) and _is_plottable(row["y"], y_axis)
        ]
        if band_rows := [row for row in rows if row["low"] is not None]:
            y_low = encode_position(alt.Y, "low", y_axis)
            # A constant colour keeps the band out of the legend, where it would fill the markers.
            fill = alt.value(_assign_colours(series_list)[format_label(series.name)])
            band = create_chart(band_rows).encode(x=x, y=y_low, color=fill, y2="high:Q")
            layers.append(band.mark_area(opacity=0.18, aria=False))
            if len(band_rows) <= MAX_VISIBLE_MARKERS and series.style != "spread":
                layers.append(band.mark_rule(opacity=0.7, aria=False))
        # Dense markers are transparent instead of absent, so that they still have tooltips.
        stride = 1 if len(rows) <= MAX_VISIBLE_MARKERS else len(rows) // _DENSE_MARKER_COUNT
        for index, row in enumerate(rows):
            row["opacity"] = int(index % stride == stride // 2)
        base = create_chart(rows).encode(x=x, y=y, color=colour)
        layers += _build_line_layers(base, series.style, shape)
    annotation_row_count = min(_MAX_ANNOTATION_ROWS, len({item.name for item in annotations}))
    chart = alt.layer(*layers).properties(width=WIDTH_PX, height=HEIGHT_PX)
    chart = chart.configure_legend(offset=18 + 13 * annotation_row_count)
    return _attach_data(chart, series_list, x_axis.title, y_axis, "Bands")


def build_interval_chart(
    series_list: Sequence[Series],
    value_axis: Axis,
    *,
    reference_value: float | None = None,
    category_title: str = "",
) -> Chart:
    """Return a chart with a point and a horizontal error bar for each category in `Series.x`."""
    floor = _find_log_floor(series_list, value_axis)
    rows = [
        row
        for series in series_list
        for row in _build_rows(series, floor)
        if _is_plottable(row["y"], value_axis)
    ]
    categories = _encode_categories(series_list, category_title)
    points = create_chart(rows).mark_point(size=60, strokeWidth=1.6, opacity=1, fill="white")
    error_bars = create_chart([row for row in rows if row["low"] is not None])
    chart = alt.layer(
        *_build_reference_layers(alt.X, reference_value, value_axis),
        error_bars.mark_rule(strokeWidth=2, aria=False).encode(
            x=encode_position(alt.X, "low", value_axis), x2="high:Q", **categories
        ),
        points.encode(
            x=encode_position(alt.X, "y", value_axis),
            shape=_encode_shape(series_list),
            description="tooltip:N",
            **categories,
        ),
    ).properties(width=WIDTH_PX - 70, height=_compute_height_px(series_list))
    return _attach_data(chart, series_list, category_title, value_axis, "Error bars")


def build_bar_chart(
    series_list: Sequence[Series], value_axis: Axis, category_title: str = ""
) -> Chart:
    """Return a chart with a horizontal bar for each category in `Series.x`."""
    rows = [
        row for series in series_list for row in _build_rows(series) if is_finite_number(row["y"])
    ]
    x = encode_position(alt.X, "y", value_axis._replace(zero=True)).stack(None)
    categories = _encode_categories(series_list, category_title)
    chart = create_chart(rows).mark_bar(cornerRadiusEnd=2)
    chart = chart.encode(x=x, description="tooltip:N", **categories)
    chart = chart.properties(width=WIDTH_PX - 50, height=_compute_height_px(series_list))
    return _attach_data(chart, series_list, category_title, value_axis, "")


def has_variation(series_list: Sequence[Series]) -> bool:
    """Return whether a chart of `series_list` would show more than a single value."""
    columns = (column for item in series_list for column in (item.y, item.low, item.high) if column)
    return len({value for column in columns for value in column if is_finite_number(value)}) > 1


def create_chart(rows: list[DataRow]) -> alt.Chart:
    """Return a chart of `rows`, with no mark or encoding yet."""
    # Altair would validate each row, which takes longer than rendering it.
    with alt.utils.schemapi.debug_mode(False):
        return alt.Chart(alt.InlineData(values=rows))


def encode_position[Channel: (alt.X, alt.Y)](
    channel: type[Channel], field: str, axis: Axis
) -> Channel:
    """Return the encoding of the quantitative `field` on `channel`, as `axis` specifies."""
    scale: dict[str, Any] = {"type": "log"} if axis.log else {"zero": axis.zero}
    if not axis.zero:
        scale |= {"nice": False, "padding": 12}
    scale_name = ", symmetric log scale" if axis.symlog else ", log scale" if axis.log else ""
    options: dict[str, Any] = {
        "title": _wrap_title(axis.title, channel.__name__, scale_name),
        "tickCount": 6,
        "labelOverlap": "greedy",
    }
    if axis.percent:
        options["format"] = ".3~%"
    elif not axis.ticks:
        domain_max = f"domain('{channel.__name__.lower()}')[1]"
        needs_prefix = f"abs(datum.value) >= 1000 && max({domain_max}, -datum.value) >= 1e5"
        options["labelExpr"] = f"format(datum.value, {needs_prefix} ? '~s' : ',.6~g')"
    if axis.log:
        options["values"] = [
            digit * 10.0**power for power in range(-6, 13) for digit in (1, 2, 3, 5)
        ]
        if axis.has_narrow_range:  # it may contain none of those, so Vega chooses the ticks
            del options["values"]
    if axis.symlog:
        scale = {"type": "symlog", "constant": axis.linear_threshold, "zero": True, "nice": False}
        options["values"] = _list_symlog_ticks(axis.linear_threshold)
    if axis.ticks:
        options |= {"values": list(axis.ticks), "format": ",.12~g"}
    if "values" in options:
        options["tickCount"] = len(options["values"])
    return channel(f"{field}:Q", scale=scale, axis=options)


def encode_colour(series_list: Sequence[Series]) -> alt.Color:
    """Return the encoding of the "series" field by `Series.colour`, or else by `PALETTE`."""
    colours = _assign_colours(series_list)
    scale = {"domain": list(colours), "range": list(colours.values())}
    return alt.Color("series:N", scale=scale, legend=_build_legend(list(colours)))


def _assign_colours(series_list: Sequence[Series]) -> dict[str, str]:
    colours: dict[str, str] = {}
    for series in series_list:
        default_colour = PALETTE[len(colours) % len(PALETTE)]
        colours.setdefault(format_label(series.name), series.colour or default_colour)
    return colours


def _attach_data(
    spec: ChartSpec,
    series_list: Sequence[Series],
    x_title: str,
    y_axis: Axis,
    interval_marks: str,
) -> Chart:
    rows: list[list[object]] = []
    interval_name = ""
    for series in series_list:
        for x, row in zip(series.x, _build_rows(series), strict=True):
            rows.append([x, series.name, row["y"], row["low"], row["high"]])
            if row["low"] is not None:
                interval_name = "5th to 95th percentile" if series.style == "spread" else "95% CI"
    columns = [x_title, "series", y_axis.title, f"{interval_name}: low", "high"]
    indices = [0, *[1] * (len(series_list) > 1), 2, *[3, 4] * bool(interval_name)]
    note = f"{interval_marks}: {interval_name}." if interval_name else ""
    if _find_log_floor(series_list, y_axis) is not None:
        note += " On the log scale, an interval that reaches zero is clipped."
    rows = [[row[index] for index in indices] for row in rows]
    return Chart(spec, [columns[index] for index in indices], rows, note)


def _find_log_floor(series_list: Sequence[Series], axis: Axis) -> float | None:
    """Return where to clip the intervals that a log `axis` cannot show, or None if it shows all."""
    lows = [low for series in series_list for low in series.low or () if is_finite_number(low)]
    if axis.symlog:
        return None if axis.is_signed or min(lows, default=0) >= 0 else 0
    if not axis.log or min(lows, default=1) > 0:
        return None
    values = [*lows, *(y for series in series_list for y in series.y)]
    return min((value for value in values if _is_plottable(value, axis)), default=1) / 2


def _list_symlog_ticks(threshold: float) -> list[float]:
    ticks = [digit * 10**power * threshold for power in range(12) for digit in (1, 3)]
    return sorted([0, *ticks, *(-tick for tick in ticks)])


def _wrap_title(title: str, channel_name: str, suffix: str = "") -> list[str]:
    width = _AXIS_TITLE_WIDTH_CHARS[channel_name]
    return textwrap.wrap(sanitize_xml_text(title[: 3 * width]) + suffix, width) or [""]


def _encode_shape(series_list: Sequence[Series]) -> alt.Shape:
    """Hollow markers distinguish series that overlap, or that are printed in greyscale."""
    dashed_names = {format_label(item.name) for item in series_list if item.style == "reference"}
    shapes = {
        name: _DASHED_LINE_SHAPE
        if name in dashed_names
        else _MARKERS_BY_COLOUR.get(colour, "circle")
        for name, colour in _assign_colours(series_list).items()
    }
    scale = {"domain": list(shapes), "range": list(shapes.values())}
    return alt.Shape("series:N", scale=scale, legend=_build_legend(list(shapes)))


def _encode_categories(series_list: Sequence[Series], title: str) -> dict[str, Any]:
    names = list(dict.fromkeys(format_label(series.name) for series in series_list))
    scale = {"domain": _list_categories(series_list), "paddingInner": 0.3, "type": "band"}
    axis = _CATEGORY_AXIS | {"title": format_label(title) or None}
    return {
        "y": alt.Y("category:N", scale=scale, axis=axis),
        "yOffset": alt.YOffset("series:N", scale={"domain": names}),
        "color": encode_colour(series_list),
    }


def _build_line_layers(base: alt.Chart, style: SeriesStyle, shape: alt.Shape) -> list[alt.Chart]:
    if style == "reference":
        line = base.mark_line(strokeWidth=1.5, strokeDash=[5, 4], aria=False)
        return [line.encode(order="index:Q")]
    markers = base.mark_point(size=60, strokeWidth=1.6).encode(
        opacity=alt.Opacity("opacity:Q", scale=None)
    )
    return [
        base.mark_line(
            strokeWidth=1.8, aria=False, interpolate="step-after" if style == "step" else "linear"
        ),
        markers.encode(shape=shape, description="tooltip:N"),
    ]


def _build_annotation_layers(annotations: Sequence[Annotation], x_axis: Axis) -> list[alt.Chart]:
    layers = []
    x = encode_position(alt.X, "x", x_axis)
    for index, name in enumerate(dict.fromkeys(annotation.name for annotation in annotations)):
        rows = [
            {"x": annotation.start, "end": annotation.end, "tooltip": format_label(name)}
            for annotation in annotations
            if annotation.name == name
        ]
        top_px = -14 - 13 * (index % _MAX_ANNOTATION_ROWS)
        regions = create_chart(rows).encode(x=x, x2="end:Q", description="tooltip:N")
        rules = create_chart(rows).encode(x=x, y=alt.value(top_px), y2=alt.value(HEIGHT_PX))
        label = create_chart(rows[:1]).encode(x=x, text="tooltip:N", y=alt.value(top_px + 5))
        layers += [
            regions.mark_rect(color=AMBER, opacity=0.14),
            rules.mark_rule(color=GREY, strokeDash=[2, 3], aria=False),
            label.mark_text(align="left", dx=4, fontSize=11, color="#52606d", aria=False),
        ]
    return layers


def _build_reference_layers[Channel: (alt.X, alt.Y)](
    channel: type[Channel], value: float | None, axis: Axis
) -> list[alt.Chart]:
    if not _is_plottable(value, axis):
        return []
    rule = create_chart([{"y": value}]).mark_rule(color=GREY, aria=False)
    return [rule.encode(encode_position(channel, "y", axis))]


def _build_rows(series: Series, log_floor: float | None = None) -> list[DataRow]:
    lows = [None] * len(series.x) if series.low is None else series.low
    highs = [None] * len(series.x) if series.high is None else series.high
    name = format_label(series.name)
    rows: list[DataRow] = []
    for x, y, low, high in zip(series.x, series.y, lows, highs, strict=True):
        tooltip = f"{name} at {format_label(format_value(x))}: {format_value(y, 4)}"
        if has_interval := is_finite_number(low) and is_finite_number(high):
            tooltip += f" ({format_value(low, 4)} to {format_value(high, 4)})"
            if log_floor is not None and is_finite_number(low):
                low = max(low, log_floor)
        rows.append(
            {
                "series": name,
                "index": len(rows),
                "x": x if is_finite_number(x) else None,
                "category": format_label(x),
                "y": y,
                "low": low if has_interval else None,
                "high": high if has_interval else None,
                "tooltip": tooltip,
            }
        )
    return rows


def _is_plottable(value: object, axis: Axis) -> bool:
    return is_finite_number(value) and (value > 0 or not axis.log)


def _build_legend(names: list[str]) -> dict[str, int] | None:
    if len(names) < 2:
        return None
    widths = [len(name) + 6 for name in names]
    fits_one_row = sum(widths) <= _LEGEND_WIDTH_CHARS
    column_count = len(names) if fits_one_row else max(1, _LEGEND_WIDTH_CHARS // max(widths))
    return {"columns": column_count, "symbolOpacity": 1}


def _list_categories(series_list: Sequence[Series]) -> list[str]:
    return list(dict.fromkeys(format_label(x) for series in series_list for x in series.x))


def _compute_height_px(series_list: Sequence[Series]) -> int:
    return max(60, len(_list_categories(series_list)) * (14 + 12 * len(series_list)))
