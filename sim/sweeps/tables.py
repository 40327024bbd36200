"""Construction of a sweep's runs table, and lookups in its table of means."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

lazy import polars as pl

from whofriends.sim.sweeps.records import RunRecord, SweepManifest

# A summary omits these counters when nothing incremented them.
_SPARSE_COUNTER = re.compile(
    r"""(traffic | faults | live\.dropped | (stages\..+\.)?covered) \..+
    | (groups\.[^.]+\. | ungrouped\.)? (records\..+\.count | covered\..+)
    | peers\.at_earlier_stage""",
    re.VERBOSE | re.DOTALL,
)


def build_runs_table(manifest: SweepManifest, records: Mapping[str, RunRecord]) -> pl.DataFrame:
    """Return a row, in grid order, for each run of `manifest` that is in `records`.

    A counter that a successful run lacks is 0. Any other absent metric is null.
    """
    axes = {**manifest.varied, "seed": manifest.seeds}
    all_labels = zip(manifest.runs, product(*axes.values()), strict=True)
    row_labels = [labels for key, labels in all_labels if key in records]
    runs = [records[key] for key in manifest.runs if key in records]
    columns = {
        name: pl.Series([labels[index] for labels in row_labels], dtype=pl.Series(values).dtype)
        for index, (name, values) in enumerate(axes.items())
    }
    columns["failed"] = pl.Series([run.error is not None for run in runs], dtype=pl.Boolean)
    columns["error"] = pl.Series([run.error for run in runs], dtype=pl.String)
    columns["replay"] = pl.Series([run.replay for run in runs], dtype=pl.String)
    columns["notes"] = pl.Series([" ".join(run.notes) or None for run in runs], dtype=pl.String)
    columns["seconds"] = pl.Series([run.seconds for run in runs], dtype=pl.Float64)
    columns["digest"] = pl.Series([run.figures.get("digest") for run in runs], dtype=pl.String)
    for name in dict.fromkeys(name for run in runs for name in run.figures):
        if name not in columns:
            default = 0 if _SPARSE_COUNTER.fullmatch(name) else None
            values = [run.figures.get(name, default) if run.error is None else None for run in runs]
            columns[name] = pl.Series(unify_types(values))
    return pl.DataFrame(columns)


def unify_types(values: Sequence[Any]) -> list[Any]:
    """Return `values` in one type, keeping None. Mixed or compound values become strings."""
    non_null = [value for value in values if value is not None]
    types = {type(value) for value in non_null}
    if types == {int} and not all(-(2**63) <= value < 2**63 for value in non_null):
        types = {object}
    if types in ({bool}, {int}, {float}, {str}):
        return list(values)
    convert = float if types == {int, float} else format_label
    return [None if value is None else convert(value) for value in values]


def format_label(value: object) -> str:
    """Return a string unchanged, and any other value as JSON if possible."""
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except TypeError:  # a dict with keys such as tuples
        return str(value)


def select_record_means(metrics: Iterable[str]) -> list[str]:
    """Return those of `metrics` that are the mean of values passed to `peer.record`."""
    return [name for name in metrics if name.startswith("records.") and name.endswith(".mean")]


def list_group_prefixes(metrics: Iterable[str]) -> dict[str, str]:
    """Return the label of each `[[group]]` in `metrics`, and of the other peers, by key prefix."""
    matches = (
        re.fullmatch(r"(groups\.([^.]+)\.|ungrouped\.)peers\.total", name) for name in metrics
    )
    return {match[1]: match[2] or "(ungrouped)" for match in matches if match}


def group_by_setting(
    means: pl.DataFrame, varied: Collection[str]
) -> dict[tuple[Any, ...], dict[str, dict[str, Any]]]:
    """Return the rows of `SweepResult.means`, by their labels in `varied` and then by metric."""
    groups: dict[tuple[Any, ...], dict[str, dict[str, Any]]] = {}
    for row in means.iter_rows(named=True):
        groups.setdefault(tuple(row[key] for key in varied), {})[row["figure"]] = row
    return groups
