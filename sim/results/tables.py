"""The tables of a finished run. Each is built only when it is read or stored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
lazy import polars

from whofriends.protocol.base.ids import ID_DTYPE
from whofriends.protocol.base.types import Array
from whofriends.sim.results.coverage import get_headline_keys, get_scored_mask
from whofriends.sim.results.records import RecordSeries, accumulate_records
from whofriends.sim.results.scoring import Evaluation
from whofriends.sim.worlds.base import Columns, PeerMasks, World
from whofriends.sim.worlds.overlay import (
    build_link_table,
    build_overlay_sample,
    concatenate_stage_tables,
)

_EXTREME_COUNT = 10


@dataclass
class TableBuilder:
    """The data behind a result's tables. It holds no reference to the engine."""

    world: World
    masks: PeerMasks
    evaluations: dict[str, Evaluation]  # by stage, ending with "final"
    timeline: list[dict[str, Any]]
    peer_timeline: list[dict[str, Array]]
    records: dict[str, RecordSeries]
    engine_tables: dict[str, Columns]
    group_masks: dict[str, Array]
    setup_columns: dict[str, Array]  # of the `peers` table

    def list_tables(self) -> dict[str, Callable[[], polars.DataFrame]]:
        """Return, by table name, a function that builds that table."""
        world = self.world
        outputs = {stage: item.valid_outputs for stage, item in self.evaluations.items()}
        probabilities = {
            stage: columns
            for stage, stage_outputs in outputs.items()
            if (columns := world.estimate_link_probabilities(stage_outputs, self.masks))
        }
        optional_tables = {
            "overlay": build_overlay_sample(world, outputs),
            "overlay_extremes": self._build_overlay_extremes(outputs),
            "distances": probabilities and concatenate_stage_tables(probabilities),
            **world.build_tables(outputs["final"], self.masks),
            **self.engine_tables,
        }
        builders: dict[str, Callable[[], polars.DataFrame]] = {
            "peers": self._build_peers,
            "timeline": self._build_timeline,
            "peer_timeline": self._build_peer_timeline,
            "links": self._build_links,
        }
        if self.records:
            builders["records"] = self._build_records
        for name, table in optional_tables.items():
            if table:
                builders[name] = partial(_create_frame, table)
        return builders

    def _build_overlay_extremes(self, outputs: dict[str, list[Any]]) -> Columns | None:
        """Return the links of the peers at both ends of each headline metric, if any."""
        score, peers = self.evaluations["final"].score, set[int]()
        for key in get_headline_keys(self.world, score) if self.world.has_links else ():
            if (column := score.per_peer.get(key.removeprefix("accuracy."))) is not None:
                ids = np.flatnonzero(get_scored_mask(score, self.masks) & ~np.isnan(column))
                for values in (column[ids], -column[ids]):
                    peers.update(ids[values.argsort(kind="stable")[:_EXTREME_COUNT]].tolist())
        if not peers:
            return None
        return build_overlay_sample(self.world, outputs, np.array(sorted(peers), ID_DTYPE))

    def _build_peers(self) -> polars.DataFrame:
        population = self.world.size
        columns = {"peer": np.arange(population, dtype=ID_DTYPE), **self.world.get_peer_columns()}
        columns |= self.setup_columns
        for stage, evaluation in reversed(self.evaluations.items()):
            prefix = "" if stage == "final" else f"{stage}."
            columns |= {prefix + name: column for name, column in evaluation.score.per_peer.items()}
        for name, series in self.records.items():
            counts = np.bincount(series.peers, minlength=population)
            sums = np.bincount(series.peers, series.values, population)
            columns[f"records.{name}"] = np.where(counts, sums / np.maximum(counts, 1), np.nan)
        return _create_frame(columns)

    def _build_timeline(self) -> polars.DataFrame:
        frame = polars.DataFrame(self.timeline, infer_schema_length=None)
        times_ms = frame["time_ms"].to_numpy()
        columns = accumulate_records(self.records, self.masks.honest, self.group_masks, times_ms)
        return frame.with_columns(_create_frame(columns).get_columns()).fill_nan(None)

    def _build_peer_timeline(self) -> polars.DataFrame:
        return polars.concat(map(_create_frame, self.peer_timeline), how="diagonal_relaxed")

    def _build_links(self) -> polars.DataFrame:
        outputs = self.evaluations["final"].valid_outputs
        peers = np.arange(self.world.size, dtype=ID_DTYPE)
        return _create_frame(build_link_table(self.world, outputs, peers))

    def _build_records(self) -> polars.DataFrame:
        frames = []
        for name, series in self.records.items():
            columns = {
                "time_ms": series.times_ms,
                "peer": series.peers,
                "value": series.values,
                "honest": self.masks.honest[series.peers],
            }
            name_column = polars.lit(name).alias("name")
            frames.append(_create_frame(columns).select(name_column, polars.all()))
        return polars.concat(frames)


def _create_frame(columns: Columns) -> polars.DataFrame:
    series = {
        name: column.tolist()
        if isinstance(column, np.ndarray) and column.dtype == object
        else column
        for name, column in columns.items()
    }
    return polars.DataFrame(series, nan_to_null=True)
