"""A sweep as its report's sections read it: metrics, the roles of its keys, and display options."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import polars as pl

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.reports import charts
from whofriends.sim.reports.formatting import is_finite_number
from whofriends.sim.reports.metrics import MetricInfo, describe_metric
from whofriends.sim.sweeps.result import SweepResult
from whofriends.sim.sweeps.tables import list_group_prefixes, select_record_means

COST_METRICS = ("messages.sent", "messages.bytes")
# No scenario key has a space, so this cannot collide with a varied key.
GROUP_KEY = "peer group"
_RECORD_STATISTICS = ("p50", "p90", "p99", "mean")


class SweepOptions(NamedTuple):
    """The arguments of `whofriends.report` that apply only to a sweep."""

    baseline: object = None
    hide: Sequence[object] = ()
    log: bool = False


class KeyEncoding(NamedTuple):
    """The assignment of a sweep's varied keys to the x axis, to colour and to facets."""

    x_key: str | None
    colour_key: str | None
    facet_keys: list[str]
    is_x_numeric: bool


class SweepView:
    """Raise `BadInput` if `options` name a value that `sweep` does not have, or hide all values."""

    def __init__(self, sweep: SweepResult, options: SweepOptions) -> None:
        self.sweep, self.is_log = sweep, options.log
        self._metric_names = set(sweep.figures)
        self._group_labels = list_group_prefixes(sweep.figures)
        hideable = sweep.varied | (
            {GROUP_KEY: [*self._group_labels.values()]} if self._group_labels else {}
        )
        self.hidden_values = [_find_value(hideable, item, "--hide") for item in options.hide]
        for key, values in hideable.items():
            if all((key, value) in self.hidden_values for value in values):
                raise BadInput(f"--hide: every value of {key} is hidden; keep at least one")
        x_key, colour_key, facet_keys, _ = self.encoding = self._choose_encoding()
        keys = [key for key in (colour_key, x_key, *facet_keys) if key]
        # The compared key, and its value that the others are compared with.
        self.baseline: tuple[str, object] | None = None
        if options.baseline is not None:
            self.baseline = _find_value(sweep.varied, options.baseline, "--baseline")
            if self.baseline[0] not in keys:
                raise BadInput(f"--baseline: {self.baseline[0]} has no other value to compare")
        elif keys:
            key = min(keys, key=self._is_numeric)
            self.baseline = key, sweep.varied[key][0]

    @cached_property
    def metrics(self) -> list[str]:
        """The headline metrics, then the statistics of each recorded name, then the costs."""
        available = self.sweep.figures
        scores = self.sweep.headline or [name for name in available if name.startswith("accuracy.")]
        scores = [name for name in scores if not name.startswith("baselines.")]
        records = [
            f"{name.removesuffix('.mean')}.{statistic}"
            for name in select_record_means(available)
            for statistic in _RECORD_STATISTICS
        ]
        metrics = [*sorted(scores, key=lambda name: name != "accuracy.error"), *records]
        costs = [name for name in COST_METRICS if name in available and self.sweep.runs[name].sum()]
        return [name for name in dict.fromkeys([*metrics, *costs]) if name in available]

    def describe_metric(self, metric: str) -> MetricInfo:
        """Return how to display `metric`."""
        return describe_metric(metric, self._metric_names)

    def compute_differences(self, key: str, baseline: object, metrics: list[str]) -> pl.DataFrame:
        """Return `SweepResult.differences` from `baseline`, which may be the value None."""
        sweep = copy.copy(self.sweep)
        sweep.varied = sweep.varied | {
            key: sorted(sweep.varied[key], key=lambda item: item != baseline)
        }
        return sweep.differences(key, *metrics)

    def split_by_group(self) -> SweepView | None:
        """Return a view with `GROUP_KEY` as a further varied key, or None without groups."""
        if not self._group_labels:
            return None
        runs, frames = self.sweep.runs, []
        for prefix, name in self._group_labels.items():
            columns = {
                column.removeprefix(prefix): runs[column]
                for column in runs.columns
                if column.startswith(prefix)
                and column.removeprefix(prefix) not in self.sweep.varied
            }
            labels = runs.select(
                *self.sweep.varied, "seed", "failed", pl.lit(name).alias(GROUP_KEY)
            )
            frames.append(labels.with_columns(**columns).filter(pl.col("peers.total") > 0))
        view = copy.copy(self)
        view.sweep = copy.copy(self.sweep)
        view.sweep.runs = pl.concat(frames, how="diagonal_relaxed")
        # Groups differ in size, so their totals are not comparable.
        costs = {
            f"{name}_per_peer": pl.col(name) / pl.col("peers.total")
            for name in self.metrics
            if name in COST_METRICS
        }
        view.sweep.runs = view.sweep.runs.with_columns(**costs).drop(COST_METRICS, strict=False)
        view.sweep.varied = self.sweep.varied | {GROUP_KEY: list(self._group_labels.values())}
        view.metrics = [name for name in (*self.metrics, *costs) if name in view.sweep.figures]
        view.encoding = view._choose_encoding()
        return view

    def _is_numeric(self, key: str) -> bool:
        return all(map(is_finite_number, self.sweep.varied[key]))

    def _choose_encoding(self) -> KeyEncoding:
        varied = self.sweep.varied
        keys = [key for key in varied if len(varied[key]) > 1 or key == GROUP_KEY]
        x_key = max(
            keys,
            key=lambda key: (self._is_numeric(key), key != GROUP_KEY, len(varied[key])),
            default=None,
        )
        other_keys = [key for key in keys if key != x_key]
        other_keys.sort(key=lambda key: (key != GROUP_KEY, self._is_numeric(key)))
        colour_key = next(
            (key for key in other_keys if len(varied[key]) <= len(charts.PALETTE)), None
        )
        facet_keys = [key for key in other_keys if key != colour_key]
        return KeyEncoding(x_key, colour_key, facet_keys, bool(x_key and self._is_numeric(x_key)))


def format_key_value(value: object) -> str:
    """Return a varied key's `value` as it is written on the command line."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def format_setting(row: Mapping[str, object], keys: Sequence[str]) -> str:
    """Return "KEY = VALUE" for each of `keys` in `row`."""
    return ", ".join(f"{key} = {format_key_value(row[key])}" for key in keys)


def _find_value(
    varied: Mapping[str, Sequence[object]], argument: object, option: str
) -> tuple[str, object]:
    """Return the (key, value) in `varied` that `argument`, VALUE or KEY=VALUE, names."""
    text = format_key_value(argument)
    matches = [
        (key, value)
        for key, values in varied.items()
        for value in values
        if _is_equal(value, text) or _is_equal(value, text.removeprefix(f"{key}="))
    ]
    if len(matches) > 1:
        choices = " or ".join(f"{key}={format_key_value(value)}" for key, value in matches)
        raise BadInput(f"{option}: {text!r} is a value of several keys; write {choices}")
    if not matches:
        listing = "; ".join(
            f"{key}: {', '.join(map(format_key_value, values))}" for key, values in varied.items()
        )
        raise BadInput(
            f"{option}: {text!r} is not a varied value ({listing or 'no key was varied'})"
        )
    return matches[0]


def _is_equal(value: object, text: str) -> bool:
    try:
        return format_key_value(value) == text or (is_finite_number(value) and float(text) == value)
    except ValueError:
        return False
