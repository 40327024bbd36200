"""The parts that every composed engine has, and the `Host` that exposes them to peers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from whofriends.peers.api.answers import Answers
from whofriends.peers.api.host import Handler, Host, TargetSet
from whofriends.protocol.base.ids import PeerIds
from whofriends.sim.runtime.kernel_batch import KernelBatch
from whofriends.sim.runtime.mailboxes import Mailboxes
from whofriends.sim.runtime.metrics import RunMetrics
from whofriends.sim.runtime.peer_table import PeerTable, TaskFactory
from whofriends.sim.runtime.publications import Publications
from whofriends.sim.runtime.ready_queue import ReadyQueue
from whofriends.sim.runtime.requests import RequestClient, RequestSender
from whofriends.sim.runtime.setup import RunSetup
from whofriends.sim.runtime.shared_state import SharedCalls, create_everyone
from whofriends.sim.runtime.topics import TopicTable
from whofriends.sim.runtime.tracer import Tracer, create_tracer


@dataclass(frozen=True, kw_only=True)
class RuntimeParts:
    setup: RunSetup
    everyone: PeerIds
    queue: ReadyQueue
    metrics: RunMetrics
    topics: TopicTable
    mailboxes: Mailboxes
    publications: Publications
    peers: PeerTable
    kernel_batch: KernelBatch
    tracer: Tracer | None

    def create_hosts(
        self,
        *,
        send: Callable[[int, int, str, Any], None],
        tell: Callable[[int, TargetSet, str, Any], None],
        send_request: RequestSender,
        inbox: Callable[[int, str], Answers],
        serve: Callable[[int, str, Handler | None], None],
    ) -> list[Host]:
        """Return each peer's host, made of these parts and of a transport's operations."""
        setup = self.setup
        host = Host(
            clock=self.queue,
            seed=setup.scenario.seed,
            population=setup.world.size,
            everyone=self.everyone,
            timeout_ms=setup.timeout_ms,
            retries=setup.scenario.protocol.retries,
            phase_ms=setup.phase_ms,
            has_link_queues=setup.get_link_rates() is not None,
            publish=self.publications.publish,
            serve=serve,
            ask=RequestClient(self.queue, self.everyone, send_request).ask,
            tell=tell,
            send=send,
            inbox=inbox,
            receive=self.mailboxes.receive,
            spawn=self.peers.spawn_task,
            compute=self.kernel_batch.compute,
            report=self.metrics.set_output,
            record=self.metrics.add_record,
            get_neighbours=setup.get_neighbours,
            get_group_name=setup.get_group_name,
            suspend=self.queue.suspend,
            wake_task=self.queue.wake_task,
            suspend_until=self.queue.suspend_until,
            register_phase=self.metrics.register_phase,
            call_shared=SharedCalls().call_function,
        )
        return setup.create_peer_hosts(host)


def create_parts(
    setup: RunSetup,
    queue: ReadyQueue,
    metrics: RunMetrics,
    topics: TopicTable,
    publications: Publications,
    create_task: TaskFactory,
    *,
    on_first_receive: Callable[[str | None], None] = lambda topic: None,
    on_awaited_done: Callable[[], None] = lambda: None,
) -> RuntimeParts:
    """Build the remaining parts around a scheduler's `queue` and `create_task`."""
    everyone = create_everyone(setup.world.size)
    mailboxes = Mailboxes(queue, topics, everyone, on_first_receive)
    peers = PeerTable(setup, queue, mailboxes, publications, metrics, create_task, on_awaited_done)
    return RuntimeParts(
        setup=setup,
        everyone=everyone,
        queue=queue,
        metrics=metrics,
        topics=topics,
        mailboxes=mailboxes,
        publications=publications,
        peers=peers,
        kernel_batch=KernelBatch(setup.kernel_pool, queue, peers),
        tracer=create_tracer(setup.scenario.traced_peers, setup.world.size),
    )
