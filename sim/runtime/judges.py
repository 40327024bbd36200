"""Judging of recorded values by the world's `judge_NAME` methods, as they are recorded."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from whofriends.peers.api.host import Clock
from whofriends.protocol.base.types import NEVER, Array
from whofriends.sim.network.liveness import Liveness, LivenessIndex
from whofriends.sim.runtime.setup import RunSetup
from whofriends.sim.worlds.base import JUDGE_PREFIX, RunState, describe_value
from whofriends.sim.worlds.signatures import locate_function


class RecordJudges:
    """`methods` has the world's judges by record name. They run in the recording peer's process."""

    def __init__(self, setup: RunSetup, clock: Clock) -> None:
        self.methods: dict[str, Callable[[int, Any, RunState], Any]] = {
            name.removeprefix(JUDGE_PREFIX): getattr(setup.world, name)
            for name in dir(type(setup.world))
            if name.startswith(JUDGE_PREFIX) and callable(getattr(setup.world, name))
        }
        self._adversary, self._clock = setup.adversary, clock
        self._online = _OnlineTracker(setup.network.liveness)

    def judge_value(self, peer: int, name: str, value: Any) -> list[tuple[str, float]]:
        """Return the (record name, number) pairs that the judge of `name` gives for `value`."""
        now_ms, judge = self._clock.now, self.methods[name]
        state = RunState(self._adversary.is_honest, self._online.get_mask(now_ms), now_ms)
        returned = judge(peer, value, state)
        results = (
            {f"{name}_{key}": item for key, item in returned.items()}
            if isinstance(returned, Mapping)
            else {name: returned}
        )
        if not all(item is None or isinstance(item, Real | np.bool_) for item in results.values()):
            raise TypeError(
                f"{locate_function(judge)} must return a number, None or a dict of these, "
                f"got {describe_value(returned)}"
            )
        return [(key, float(item)) for key, item in results.items() if item is not None]


class _OnlineTracker:
    """The online mask at a non-decreasing time, which costs only the transitions in between."""

    _mask: Array

    def __init__(self, liveness: Liveness) -> None:
        self._liveness = liveness
        self._plan: LivenessIndex | None = None
        self._next_transition_ms = NEVER

    def get_mask(self, time_ms: int) -> Array:
        liveness = self._liveness
        if self._plan is not liveness.index:  # churn was extended, or a script changed it
            self._plan, self._mask = liveness.index, liveness.get_online_mask(time_ms)
            self._next_transition_ms = liveness.find_next_transition(time_ms) or NEVER
        elif self._next_transition_ms <= time_ms:
            self._mask = self._mask.copy()  # a judge may have kept the previous one
            while (transition_ms := self._next_transition_ms) <= time_ms:
                leaving, joining = liveness.get_transitions_at(transition_ms)
                self._mask[leaving], self._mask[joining] = False, True
                self._next_transition_ms = liveness.find_next_transition(transition_ms) or NEVER
        return self._mask
