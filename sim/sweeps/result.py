"""The result of a sweep: its runs as a table, their means and their paired differences."""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

import msgspec
lazy import polars as pl

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.sweeps.cache.store import read_manifest, read_records, read_scenario_toml
from whofriends.sim.sweeps.records import METADATA_COLUMNS, RunRecord, SweepManifest
from whofriends.sim.sweeps.statistics import compute_intervals
from whofriends.sim.sweeps.tables import build_runs_table
lazy from whofriends.sim.reports.notebook import render_sweep_preview
lazy from whofriends.sim.sweeps.text import format_sweep


class SweepResult:
    """`runs` has a row per finished run: the varied keys, the seed, its status and its metrics."""

    def __init__(
        self,
        manifest: SweepManifest,
        runs: pl.DataFrame,
        scenario_toml: str = "",
        directory: Path | None = None,
    ) -> None:
        self.name = manifest.name
        self.varied = manifest.varied
        self.seeds = manifest.seeds
        self.planned_run_count = math.prod(map(len, manifest.varied.values())) * len(manifest.seeds)
        self.runs = runs
        self.scenario_toml = scenario_toml
        self.directory = directory
        self._headline = manifest.headline

    @classmethod
    def open(cls, directory: str | os.PathLike[str]) -> Self:
        """Return the sweep in `directory`, even if interrupted. Raise `BadInput` if it has none."""
        path = Path(directory)
        manifest = read_manifest(path)
        records = read_records(path, manifest.runs)
        return cls.from_records(manifest, records, read_scenario_toml(path), path)

    @classmethod
    def from_records(
        cls,
        manifest: SweepManifest,
        records: Mapping[str, RunRecord],
        scenario_toml: str = "",
        directory: Path | None = None,
    ) -> Self:
        """Return the result for those runs of `manifest` whose cache keys are in `records`."""
        names = (name for key in manifest.runs if key in records for name in records[key].headline)
        manifest = msgspec.structs.replace(manifest, headline=list(dict.fromkeys(names)))
        return cls(manifest, build_runs_table(manifest, records), scenario_toml, directory)

    @property
    def figures(self) -> list[str]:
        """The columns of `runs` that are numeric metrics."""
        excluded = {*METADATA_COLUMNS, *self.varied, "format"}
        columns = self.runs.schema.items()
        return [name for name, dtype in columns if dtype.is_numeric() and name not in excluded]

    @property
    def headline(self) -> list[str]:
        """The primary metrics, which tables and charts show first."""
        metrics = self.figures
        return [name for name in self._headline if name in metrics]

    @property
    def failures(self) -> pl.DataFrame:
        """The runs that failed, each with its `error` and the command to `replay` it."""
        return self.runs.filter("failed").select(*self.varied, "seed", "error", "replay")

    @property
    def status_text(self) -> str:
        """The counts of finished, planned and failed runs, such as "3 of 8 runs, 1 failed"."""
        finished_count, failed_count = self.runs.height, self.failures.height
        of_planned = (
            "" if finished_count == self.planned_run_count else f" of {self.planned_run_count:,}"
        )
        failed = f", {failed_count:,} failed" if failed_count else ""
        return f"{finished_count:,}{of_planned} runs{failed}"

    def means(self, *figures: str, confidence: float = 0.95) -> pl.DataFrame:
        """Return `runs`, `mean`, `low`, `high` and `deviation` for each setting and metric.

        `figures` defaults to all metrics. `runs` counts the successful runs that have a value, and
        a single run has no interval. Raise `BadInput` for an unknown metric.
        """
        return compute_intervals(self._get_samples(figures), list(self.varied), confidence)

    def differences(
        self, column: str, *figures: str, baseline: object = None, confidence: float = 0.95
    ) -> pl.DataFrame:
        """Return the table of `means` for each value of `column` minus `baseline`, paired by seed.

        `baseline` defaults to the first value. Raise `BadInput` if it or `column` was not varied.
        """
        if column not in self.varied:
            raise BadInput(f"{column} was not varied; these were: {', '.join(self.varied)}")
        baseline = self.varied[column][0] if baseline is None else baseline
        if baseline not in self.varied[column]:
            raise BadInput(f"{column} took the values {self.varied[column]}, not {baseline!r}")
        samples, is_baseline = self._get_samples(figures), pl.col(column).eq_missing(baseline)
        join_keys = [name for name in (*self.varied, "seed", "figure") if name != column]
        # "deviation" is a reserved column name, so it cannot collide with a varied key.
        baseline_samples = samples.filter(is_baseline).select(*join_keys, deviation="mean")
        pairs = samples.filter(~is_baseline).join(
            baseline_samples, on=join_keys, nulls_equal=True, maintain_order="left"
        )
        differences = pairs.with_columns(mean=pl.col("mean") - pl.col("deviation"))
        return compute_intervals(differences, list(self.varied), confidence)

    def check_metrics(self, names: Iterable[str]) -> None:
        """Raise `BadInput` if any of `names` is neither a metric nor "seconds"."""
        available = [*self.figures, "seconds"]
        for name in names:
            if name not in available:
                raise BadInput(f"no run measured {name}; the metrics are: {', '.join(available)}")

    def _get_samples(self, metrics: tuple[str, ...]) -> pl.DataFrame:
        """Return a row per successful run and metric, with the finite value in `mean`."""
        self.check_metrics(metrics)
        runs = self.runs.filter(~pl.col("failed"))
        labels = runs.select(*self.varied, "seed")
        frames = [
            labels.with_columns(figure=pl.lit(name), mean=runs[name].cast(pl.Float64))
            for name in list(dict.fromkeys(metrics)) or self.figures
        ]
        empty = labels.with_columns(figure=pl.lit(""), mean=pl.lit(0.0)).clear()
        return pl.concat([empty, *frames]).filter(pl.col("mean").is_finite())

    def __repr__(self) -> str:
        return f"<sweep {self.name}: {self.status_text}>"

    def _repr_html_(self) -> str:
        return render_sweep_preview(self)

    def __str__(self) -> str:
        return format_sweep(self)
