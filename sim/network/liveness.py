"""When each peer is online: the whole plan, past and future, as its state transitions."""

from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE, NO_PEERS, PeerIds
from whofriends.protocol.base.jit import jit_inline
from whofriends.protocol.base.types import NEVER, Array
from whofriends.sim.network.selection import create_mask


class Transitions(NamedTuple):
    """Each peer starts online, and changes state at each of its `times`, which may include 0."""

    peers: Array
    times: Array


class LivenessOverride(NamedTuple):
    """Peers that are kept online or offline for an interval, regardless of churn."""

    peers: PeerIds
    is_online: bool
    start_ms: int
    end_ms: int = NEVER


class LivenessIndex(NamedTuple):
    """The transition times of peer p are `times[bounds[p]:bounds[p + 1]]`, in ascending order."""

    times: Array
    bounds: Array


@jit_inline
def is_online(liveness: LivenessIndex, peer: int, time_ms: int) -> bool:
    if len(liveness.times) == 0:
        return True
    first = low = liveness.bounds[peer]
    high = liveness.bounds[peer + 1]
    while low < high:
        middle = (low + high) >> 1
        if liveness.times[middle] <= time_ms:
            low = middle + 1
        else:
            high = middle
    return (low - first) & 1 == 0


class Liveness:
    """The churn plan with its overrides applied. `index` is the form that kernels read."""

    def __init__(self, population: int) -> None:
        self.population = population
        self._overrides: list[LivenessOverride] = []
        self._set_transitions(Transitions(NO_PEERS, np.empty(0, np.int64)))

    def set_churn(self, churn: Transitions) -> None:
        """Replace the churn plan. `churn` must agree with the previous plan on the past."""
        for override in self._overrides:
            churn = self._apply_override(churn, override)
        self._set_transitions(churn)

    def add_override(self, override: LivenessOverride) -> None:
        self._overrides.append(override)
        self._set_transitions(self._apply_override(self._by_time, override))

    def get_online_mask(self, time_ms: int) -> Array:
        return self._compute_mask(self._by_time, time_ms)

    def get_transitions_at(self, time_ms: int) -> tuple[list[int], list[int]]:
        """Return (peers that go offline, peers that come online) at `time_ms`."""
        peers, times = self._by_time
        leaving: list[int] = []
        joining: list[int] = []
        for peer in peers[slice(*times.searchsorted((time_ms, time_ms + 1)))].tolist():
            (joining if is_online(self.index, peer, time_ms) else leaving).append(peer)
        return leaving, joining

    def find_next_transition(self, after_ms: int) -> int | None:
        """Return the time of the first transition later than `after_ms`, if there is one."""
        times = self._by_time.times
        index = times.searchsorted(after_ms, "right")
        return int(times[index]) if index < len(times) else None

    def _compute_mask(self, transitions: Transitions, time_ms: int) -> Array:
        past = transitions.peers[transitions.times <= time_ms]
        return np.bincount(past, minlength=self.population) % 2 == 0

    def _apply_override(self, transitions: Transitions, override: LivenessOverride) -> Transitions:
        peers, times = transitions
        members, state, start_ms, end_ms = override
        is_overridden = (start_ms <= times) & (times <= end_ms)
        is_kept = ~(is_overridden & create_mask(members, self.population)[peers])
        at_start = members[self._compute_mask(transitions, start_ms - 1)[members] != state]
        at_end = NO_PEERS
        if end_ms != NEVER:
            at_end = members[self._compute_mask(transitions, end_ms)[members] != state]
        new_times = np.repeat([start_ms, end_ms], [len(at_start), len(at_end)])
        return Transitions(
            np.concatenate([peers[is_kept], at_start, at_end]),
            np.concatenate([times[is_kept], new_times]),
        )

    def _set_transitions(self, transitions: Transitions) -> None:
        order = np.lexsort((transitions.peers, transitions.times))
        peers, times = transitions.peers[order].astype(ID_DTYPE), transitions.times[order]
        self._by_time = Transitions(peers, times)
        bounds = np.zeros(self.population + 1, np.int64)
        np.cumsum(np.bincount(peers, minlength=self.population), out=bounds[1:])
        by_peer = times[peers.argsort(kind="stable")].astype(np.int64, copy=False)
        self.index = LivenessIndex(by_peer, bounds)
