"""The peers of one process: their incarnations, tasks and handlers."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from whofriends.peers.api.host import AnyCoroutine, Handler, Host
from whofriends.peers.api.peer import (
    Peer,
    clear_peer_memory,
    get_leave_callback,
    set_peer_host,
    set_world_access,
)
from whofriends.protocol.base.errors import RunFailed
from whofriends.sim.runtime.commands import StartPeers, StopPeers
from whofriends.sim.runtime.mailboxes import Mailboxes
from whofriends.sim.runtime.metrics import RunMetrics
from whofriends.sim.runtime.muted_host import create_muted_host, preserve_world_counters
from whofriends.sim.runtime.publications import Publications
from whofriends.sim.runtime.ready_queue import ReadyQueue
from whofriends.sim.runtime.setup import RunSetup
from whofriends.sim.runtime.task import NOT_DUE, Task
from whofriends.sim.runtime.versioned_table import VersionedTable
from whofriends.sim.tracebacks import call_for_peer, describe_wait, format_time, wrap_error

type TaskFactory = Callable[[PeerTable, int, int, AnyCoroutine], Task]


class PeerTable:
    """`on_awaited_done` is called when the last awaited program ends."""

    def __init__(
        self,
        setup: RunSetup,
        queue: ReadyQueue,
        mailboxes: Mailboxes,
        publications: Publications,
        metrics: RunMetrics,
        create_task: TaskFactory,
        on_awaited_done: Callable[[], None],
    ) -> None:
        population = setup.world.size
        self.online = bytearray(population)
        self.handlers = VersionedTable[Handler | None](None)
        self.awaited_count = 0
        self._world, self._adversary = setup.world, setup.adversary
        self._queue, self._mailboxes, self._publications = queue, mailboxes, publications
        self._metrics, self._create_task = metrics, create_task
        self._on_awaited_done = on_awaited_done
        self._peers: list[Peer | None] = [None] * population
        self._programs: list[Task | None] = [None] * population
        self._background_tasks: dict[int, dict[int, Task]] = {}  # by peer and order; none is empty
        # Programs step in the world's order, and then background tasks in the order of their start.
        self._program_orders: list[int] = np.argsort(setup.world.get_locality_order()).tolist()
        self._last_order = population
        self._muted_host: Host | None = None

    # Incarnations

    def start_peers(self, hosts: list[Host], command: StartPeers) -> None:
        programs, world_access = self._adversary.programs, self._adversary.world_access
        is_honest, queue = self._adversary.is_honest.data, self._queue
        for peer_id in command.peers:
            peer = Peer(hosts[peer_id], world_access[peer_id], peer_id, self._peers[peer_id])
            self._peers[peer_id], self.online[peer_id] = peer, True
            coroutine = call_for_peer(peer_id, queue.now, programs[peer_id], peer)
            task = self._create_task(self, peer_id, self._program_orders[peer_id], coroutine)
            self._programs[peer_id] = task
            task.due_ms = queue.now
            queue.runnable.append(task)
            if command.is_awaited and is_honest[peer_id]:
                task.is_awaited = True
                self.awaited_count += 1

    def stop_peers(self, hosts: list[Host], command: StopPeers) -> None:
        for peer_id in command.peers:
            peer = self._peers[peer_id]
            assert peer is not None
            if command.is_graceful and (callback := get_leave_callback(peer)):
                call_for_peer(peer_id, self._queue.now, callback)
            if not command.is_graceful:  # a crashed process runs no `finally` block
                set_peer_host(peer, self._get_muted_host(hosts))
            self._cancel_tasks(peer_id)
            set_peer_host(peer, hosts[peer_id])  # `peer.memory` may keep this object
            self.online[peer_id] = False
            self._mailboxes.clear_peer(peer_id)
            if not command.keeps_state:
                clear_peer_memory(peer)
                self._publications.clear_peer(peer_id)
                self._metrics.clear_outputs(peer_id)

    def activate_attack(self, hosts: list[Host], index: int) -> None:
        """Make the members of an attack Byzantine, and restart those whose program changes."""
        reprogrammed = self._adversary.activate_attack(index, self._queue.now)
        self._adversary.wrap_hosts(index, hosts)
        for peer, world_access in zip(self._peers, self._adversary.world_access, strict=True):
            if peer is not None:
                set_world_access(peer, world_access)
                set_peer_host(peer, hosts[peer.id])
        for peer_id in filter(self.online.__getitem__, reprogrammed):
            self._cancel_tasks(peer_id)
            self.start_peers(hosts, StartPeers([peer_id], is_awaited=False))

    def close(self, hosts: list[Host]) -> None:
        """Cancel every task. Their `finally` blocks run, and change nothing in the result."""
        with preserve_world_counters(self._world):
            has_tasks = self._background_tasks or any(self._programs)
            for peer in filter(None, self._peers if has_tasks else ()):
                while self._programs[peer.id] or peer.id in self._background_tasks:
                    set_peer_host(peer, self._get_muted_host(hosts))
                    with suppress(RunFailed):
                        self._cancel_tasks(peer.id)

    def set_handler(self, peer: int, topic: str, handler: Handler | None) -> None:
        self.handlers.set_value(peer, topic, handler, self._queue.now)

    # Tasks

    def spawn_task(self, peer: int, coroutine: AnyCoroutine) -> Task:
        order = self._last_order = self._last_order + 1
        task = self._create_task(self, peer, order, coroutine)
        self._background_tasks.setdefault(peer, {})[order] = task
        self._queue.wake_task(task)
        return task

    def has_single_task(self, peer: int) -> bool:
        """Return whether `peer`, whose task is running, has no other."""
        tasks = self._background_tasks.get(peer)
        return tasks is None or (len(tasks) == 1 and self._programs[peer] is None)

    def wait_for_task(self, task: Task) -> Awaitable[None]:
        task.get_joiners()[self._queue.current_task] = None
        return self._queue.pause

    def finish_task(self, task: Task, result: Any) -> None:
        """Record that the coroutine of `task` has returned `result`."""
        if task is not self._programs[task.peer]:
            task.result = result
            if task.on_return:
                call_for_peer(task.peer, self._queue.now, task.on_return, result)
        elif result is not None:
            try:
                self._metrics.set_output(task.peer, result, None)
            except (TypeError, ValueError, OverflowError) as error:
                time = format_time(self._queue.now)
                raise RunFailed(f"peer {task.peer} returned at {time}: {error}") from None
        self._remove_task(task)

    def fail_task(self, task: Task, error: BaseException) -> BaseException:
        """Record that the coroutine of `task` has raised, and return the exception for the run."""
        self._remove_task(task)
        return wrap_error(f"peer {task.peer}", self._queue.now, error)

    def cancel_task(self, task: Task) -> None:
        if (coroutine := task.coroutine) is None:
            return
        if coroutine.cr_running:
            raise RuntimeError("a task cannot cancel itself; return from it instead")
        self._queue.unschedule_task(task)
        task.result = None
        self._remove_task(task)
        call_for_peer(task.peer, self._queue.now, coroutine.close)

    def count_running_programs(self) -> int:
        """Return the number of honest peers whose program has not returned."""
        is_running = np.frombuffer(bytes(map(bool, self._programs)), bool)
        return int(np.count_nonzero(is_running & self._adversary.is_honest))

    def list_waits(self) -> Iterator[tuple[int, str]]:
        """Yield (peer, what it waits for) for each awaited program."""
        for task in filter(None, self._programs):
            if task.is_awaited:
                topics = self._mailboxes.get_awaited_topics(task)
                yield task.peer, describe_wait(task.coroutine, topics, task.due_ms != NOT_DUE)

    def _get_muted_host(self, hosts: list[Host]) -> Host:
        self._muted_host = self._muted_host or create_muted_host(hosts[0])
        return self._muted_host

    def _cancel_tasks(self, peer: int) -> None:
        """Cancel the tasks of `peer`, newest first, and remove its handlers."""
        while True:
            if tasks := self._background_tasks.get(peer):
                for task in reversed(list(tasks.values())):
                    self.cancel_task(task)
            elif program := self._programs[peer]:
                self.cancel_task(program)
            else:
                break
        self.handlers.clear_peer(peer)

    def _remove_task(self, task: Task) -> None:
        peer, task.coroutine = task.peer, None
        task.release()
        if task.is_receiver:
            self._mailboxes.remove_receiver(task)
        if task is self._programs[peer]:
            self._programs[peer] = None
        elif len(self._background_tasks[peer]) == 1:
            del self._background_tasks[peer]
        else:
            del self._background_tasks[peer][task.order]
        if task.is_awaited:
            self.awaited_count -= 1
            if not self.awaited_count:
                self._on_awaited_done()
        for joiner in task.joiners or ():
            self._queue.wake_task(joiner)
