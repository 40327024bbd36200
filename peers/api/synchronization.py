"""Waiting for other tasks of the same peer, on simulated time."""

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from whofriends.peers.api.host import Host, TaskHandle
from whofriends.peers.api.livelock import AWAIT_COST
from whofriends.protocol.base.settings import to_milliseconds

if TYPE_CHECKING:
    from whofriends.peers.api.peer import Peer

type Timeout = int | str | None
type WaitList = dict[TaskHandle, None]  # the waiting tasks, oldest first


class Event:
    """A flag that tasks can wait for. Create it with `peer.create_event()`."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._is_set = False
        self._set_count = 0
        self._waiters: WaitList = {}

    def is_set(self) -> bool:
        return self._is_set

    def set(self) -> None:
        """Set the flag, and wake all the waiting tasks in this tick."""
        self._is_set = True
        self._set_count += 1
        for task in self._waiters:
            self._peer._host.wake_task(task)

    def clear(self) -> None:
        self._is_set = False

    async def wait(self, timeout: Timeout = None) -> bool:
        """Return True once the flag is set, or False after `timeout`."""
        deadline_ms, set_count = _start_wait(self._peer, timeout), self._set_count
        if not self._is_set:
            await _suspend_task(self._peer._host, [self._waiters], deadline_ms)
        return self._is_set or self._set_count > set_count


class Queue[Item]:
    """A FIFO queue between tasks. Create it with `peer.create_queue()`."""

    def __init__(self, peer: Peer, max_size: int | None) -> None:
        self._peer, self._max_size = peer, max_size
        self._items: deque[Item] = deque()
        self._getters: WaitList = {}
        self._putters: WaitList = {}

    def __len__(self) -> int:
        return len(self._items)

    def is_full(self) -> bool:
        return len(self._items) == self._max_size

    def put_nowait(self, item: Item) -> None:
        """Append `item`. Raise OverflowError if the queue is full."""
        if self.is_full():
            raise OverflowError(
                f"the queue is full, at max_size={self._max_size}; await put instead"
            )
        self._items.append(item)
        self._wake_waiters()

    async def put(self, item: Item, timeout: Timeout = None) -> bool:
        """Append `item` once there is room, and return True; or return False after `timeout`."""
        deadline_ms = _start_wait(self._peer, timeout)
        try:
            while self.is_full():
                if not await _suspend_task(self._peer._host, [self._putters], deadline_ms):
                    return False
            self._items.append(item)
            return True
        finally:
            self._wake_waiters()

    async def get(self, timeout: Timeout = None) -> Item | None:
        """Remove and return the oldest item once there is one, or return None after `timeout`."""
        deadline_ms = _start_wait(self._peer, timeout)
        try:
            while not self._items:
                if not await _suspend_task(self._peer._host, [self._getters], deadline_ms):
                    return None
            return self._items.popleft()
        finally:
            self._wake_waiters()

    def _wake_waiters(self) -> None:
        """Wake the oldest task that can proceed. It calls this in turn, even if it is cancelled."""
        if self._items and self._getters:
            self._peer._host.wake_task(next(iter(self._getters)))
        if self._putters and not self.is_full():
            self._peer._host.wake_task(next(iter(self._putters)))


async def wait_for_first(
    peer: Peer, tasks: Iterable[TaskHandle], timeout: Timeout
) -> TaskHandle | None:
    """Return the first of `tasks` that has ended once one has, or None after `timeout`."""
    if isinstance(tasks, set | frozenset):  # its order would depend on memory addresses
        tasks = sorted(tasks, key=lambda task: getattr(task, "order", 0))
    tasks, deadline_ms = list(tasks), _start_wait(peer, timeout)
    for task in tasks:
        if not hasattr(task, "get_joiners"):
            raise TypeError(f"wait_any takes results of peer.spawn, got {task!r}")
    if not tasks and deadline_ms is None:
        raise ValueError("wait_any needs at least one task, or a timeout")
    if not any(task.done() for task in tasks):
        await _suspend_task(peer._host, [task.get_joiners() for task in tasks], deadline_ms)
    return next((task for task in tasks if task.done()), None)


def _start_wait(peer: Peer, timeout: Timeout) -> int | None:
    """Return the deadline for `timeout`."""
    peer._count_zero_time_call(AWAIT_COST)
    return None if timeout is None else peer._host.clock.now + to_milliseconds(timeout)


async def _suspend_task(host: Host, wait_lists: list[WaitList], deadline_ms: int | None) -> bool:
    """Wait on `wait_lists` until woken or until the deadline; return False if that has passed."""
    if deadline_ms is not None and deadline_ms <= host.clock.now:
        return False
    task = host.clock.current_task
    for wait_list in wait_lists:
        wait_list[task] = None
    try:
        await (host.suspend() if deadline_ms is None else host.suspend_until(deadline_ms))
    finally:
        for wait_list in wait_lists:
            wait_list.pop(task, None)
    return True
