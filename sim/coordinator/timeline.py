"""Snapshots of a run's metrics, and the timeline that they form."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.sim.results.group_metrics import compute_group_metrics
from whofriends.sim.results.scoring import Scorer
from whofriends.sim.runtime.interfaces import Engine
from whofriends.sim.runtime.metrics import RunMetrics
from whofriends.sim.runtime.setup import RunSetup
from whofriends.sim.scenario.schema import MAX_SNAPSHOTS
from whofriends.sim.worlds.base import PeerMasks, RunState, Score

_SNAPSHOTS_PER_DURATION = 40
_MAX_PHASE_SNAPSHOTS = 200
# Beyond these, the per-peer timeline has evenly spaced peers.
_MAX_TIMELINE_PEERS, _MAX_PEER_ROWS = 20_000, 5_000_000


def schedule_periodic(engine: Engine, interval_ms: int, action: Callable[[], None]) -> None:
    """Call `action` every `interval_ms`, starting one interval from now."""

    def run_action() -> None:
        action()
        engine.schedule_at(engine.now + interval_ms, run_action)

    engine.schedule_at(engine.now + interval_ms, run_action)


class Timeline:
    """It has a row at each interval or, without an interval, at the end of each phase."""

    def __init__(self, setup: RunSetup, engine: Engine) -> None:
        scenario, duration_ms = setup.scenario, setup.scenario.duration_ms or 0
        self.rows: list[dict[str, Any]] = []
        self.peer_rows: list[dict[str, Array]] = []
        self.scorer = Scorer(scenario, setup.world)
        self._setup, self._engine = setup, engine
        self._interval_ms = int(scenario.timeline or -(-duration_ms // _SNAPSHOTS_PER_DURATION))
        row_count = duration_ms // (self._interval_ms or 1) + 1
        peer_count = min(_MAX_TIMELINE_PEERS, _MAX_PEER_ROWS // row_count)
        self._peer_stride = math.ceil(setup.world.size / peer_count)
        self._group_masks = setup.groups.get_masks()
        self._final_score: Score | None = None

    def schedule_snapshots(self) -> None:
        if self._interval_ms:
            schedule_periodic(self._engine, self._interval_ms, self._record_snapshot)

    def schedule_phase_snapshot(self, deadline_ms: int) -> None:
        # Peers that joined late have deadlines of their own, off this grid.
        is_on_grid = deadline_ms % self._setup.timeout_ms == 0
        if is_on_grid and not self._interval_ms and len(self.rows) < _MAX_PHASE_SNAPSHOTS:
            self._engine.schedule_at(deadline_ms, self._record_snapshot)

    def get_masks(self) -> PeerMasks:
        online = np.frombuffer(bytes(self._engine.online), bool)
        return PeerMasks(self._setup.adversary.is_honest, online)

    def measure_run(self) -> Score:
        """Return every metric so far."""
        return self._final_score or self._compute_score(self._engine.take_snapshot())

    def record_final_snapshot(self, metrics: RunMetrics) -> Score:
        """Add the row for the end of the run, and return its metrics."""
        self._final_score = self._compute_score(metrics, is_final=True)
        self._add_row(self._final_score)
        return self._final_score

    def _record_snapshot(self) -> None:
        if len(self.rows) < MAX_SNAPSHOTS:
            metrics = self._engine.take_snapshot()
            self._add_row(self._compute_score(metrics, with_overlay=bool(self._interval_ms)))

    def _compute_score(
        self, metrics: RunMetrics, *, with_overlay: bool = True, is_final: bool = False
    ) -> Score:
        masks, traffic = self.get_masks(), metrics.traffic
        overall, per_peer = self.scorer.compute_metrics(
            metrics.outputs, masks, self._engine.now, with_overlay=with_overlay, is_final=is_final
        )
        peer_counts = {
            "peers.online": int(masks.online.sum()),
            "peers.honest": int(masks.honest.sum()),
        }
        traffic_columns, group_metrics = traffic.get_peer_columns(), {}
        if self._group_masks:
            group_metrics = compute_group_metrics(
                self._group_masks,
                self._setup.world,
                self._setup.scenario.world.family,
                self.scorer.evaluate_outputs(metrics.outputs, masks) if overall else None,
                RunState(masks.honest, masks.online, self._engine.now),
                traffic_columns,
            )
        return Score(
            overall | traffic.get_metrics() | peer_counts | group_metrics,
            masks._asdict() | per_peer | traffic_columns,
        )

    def _add_row(self, score: Score) -> None:
        """A later row for the same time replaces the earlier one."""
        now_ms, stride = self._engine.now, self._peer_stride
        if self.rows and self.rows[-1]["time_ms"] == now_ms:
            del self.rows[-1], self.peer_rows[-1]
        self.rows.append({"time_ms": now_ms, **score.overall})
        columns = {name: np.array(column[::stride]) for name, column in score.per_peer.items()}
        peers = np.arange(0, self._setup.world.size, stride, dtype=np.int32)
        self.peer_rows.append({"time_ms": np.full(len(peers), now_ms), "peer": peers, **columns})
