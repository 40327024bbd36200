"""Ordered delivery between each sender and receiver."""

from whofriends.sim.runtime.envelope import Envelope, Forward, get_identity
from whofriends.sim.runtime.ready_queue import ReadyQueue

_MIN_PRUNED_LINK_COUNT = 64

type _Position = tuple[int, tuple[int, ...]]  # a tick, and the identity that orders within it


class LinkOrder:
    """One stage of the path, which each link's messages must leave in their order of entry."""

    __slots__ = ("_clock", "_last_positions", "_max_link_count")

    def __init__(self, clock: ReadyQueue) -> None:
        self._clock = clock
        self._last_positions: dict[tuple[int, int], _Position] = {}
        self._max_link_count = _MIN_PRUNED_LINK_COUNT

    def reserve_tick(self, envelope: Envelope, time_ms: int) -> int:
        """Return the first tick from `time_ms` in which `envelope` overtakes no earlier message."""
        link, identity = (envelope.sender, envelope.peer), get_identity(envelope)
        if last := self._last_positions.get(link):
            time_ms = max(time_ms, last[0] + (identity < last[1]))
        self._last_positions[link] = time_ms, identity
        if len(self._last_positions) > self._max_link_count:
            now_ms = self._clock.now
            busy = {link: last for link, last in self._last_positions.items() if last[0] >= now_ms}
            self._last_positions = busy
            self._max_link_count = max(2 * len(busy), _MIN_PRUNED_LINK_COUNT)
        return time_ms

    def forward_in_order(self, forward: Forward, arrival_ms: int, envelope: Envelope) -> None:
        envelope.arrival_ms = self.reserve_tick(envelope, arrival_ms)
        forward(envelope.arrival_ms, envelope)
