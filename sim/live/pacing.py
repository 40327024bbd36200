"""Compares a live run's simulated time with real time, and optionally paces it."""

import heapq
import time
from typing import NamedTuple

from whofriends.protocol.base.types import NEVER

_PACED_STEP_REAL_MS = 50


class _ClockSample(NamedTuple):
    simulated_ms: int
    real_ms: float


class RealTimePacer:
    """Measures lag from its construction on. `pace` caps the ratio of simulated to real time."""

    def __init__(self, pace: float | None) -> None:
        self.stretched_phase_count = 0  # phases that took longer in real than in simulated time
        self.max_lag_ms = 0.0
        self.max_step_ms = max(1, int(_PACED_STEP_REAL_MS * pace)) if pace else NEVER
        self._pace = pace
        self._started_at = time.monotonic()
        self._lag_ms = 0.0
        self._last_advance = self._last_phase_end = _ClockSample(0, 0.0)
        self._phase_deadlines_ms: list[int] = []

    @property
    def elapsed_s(self) -> float:
        """The real time from construction to the last `advance_to`."""
        return self._last_advance.real_ms / 1000

    def add_phase_deadline(self, deadline_ms: int) -> None:
        """Register a phase that ends at the simulated time `deadline_ms`."""
        heapq.heappush(self._phase_deadlines_ms, deadline_ms)

    def advance_to(self, time_ms: int) -> None:
        """Record that all events before `time_ms` have run. Sleep if the run is ahead of `pace`."""
        now = _ClockSample(time_ms, self._read_real_ms())
        # Lag is never negative: a real-time clock could not use idle time later.
        self._lag_ms = max(0.0, self._lag_ms + _compute_overrun_ms(self._last_advance, now))
        self.max_lag_ms = max(self.max_lag_ms, self._lag_ms)
        phase_end_ms = None
        while self._phase_deadlines_ms and self._phase_deadlines_ms[0] <= time_ms:
            phase_end_ms = heapq.heappop(self._phase_deadlines_ms)
        if self._pace:
            time.sleep(max(0.0, time_ms / self._pace - now.real_ms) / 1000)
        self._last_advance = _ClockSample(time_ms, self._read_real_ms())
        if phase_end_ms is not None:
            phase_end = _ClockSample(phase_end_ms, now.real_ms)
            self.stretched_phase_count += _compute_overrun_ms(self._last_phase_end, phase_end) > 0
            self._last_phase_end = _ClockSample(phase_end_ms, self._last_advance.real_ms)

    def _read_real_ms(self) -> float:
        return (time.monotonic() - self._started_at) * 1000


def _compute_overrun_ms(start: _ClockSample, end: _ClockSample) -> float:
    return (end.real_ms - start.real_ms) - (end.simulated_ms - start.simulated_ms)
