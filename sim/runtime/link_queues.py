"""Limited upload and download rates, for the per-message transport."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, inf

from whofriends.sim.network.delivery import OFFLINE
from whofriends.sim.network.settings import LinkRates
from whofriends.sim.runtime.envelope import REPLY, Envelope
from whofriends.sim.runtime.link_order import LinkOrder
from whofriends.sim.runtime.parts import RuntimeParts

# The kinds of a marker: an envelope whose payload is (queue, queued envelope), and which arrives
# when that leaves the queue.
UPLOADED, _DOWNLOADED = REPLY + 1, REPLY + 2


@dataclass(slots=True)
class _LinkQueue:
    """One direction of one peer's access link. It is replaced when its contents are dropped."""

    bytes_per_ms: float
    idle_from_ms: float = 0.0
    message_count: int = 0
    order: LinkOrder | None = None


class LinkQueues:
    """Each peer has a FIFO uplink and downlink. `transmit` gets a message as its upload ends.

    Upload and download overlap, so an idle path takes the latency plus the time on its slower link.
    """

    def __init__(
        self, parts: RuntimeParts, rates: list[LinkRates], transmit: Callable[[Envelope], None]
    ) -> None:
        self._parts, self._transmit = parts, transmit
        self._fault_counts = parts.setup.network.fault_counts
        self._is_ordered = parts.setup.network.settings.ordered
        self._uplinks = [_LinkQueue(rate.upload) for rate in rates]
        self._downlinks = [_LinkQueue(rate.download) for rate in rates]

    def upload_message(self, envelope: Envelope) -> None:
        uplink, now_ms = self._uplinks[envelope.sender], self._parts.queue.now
        if uplink.bytes_per_ms == inf:
            return self._transmit(envelope)
        uplink.message_count += 1
        self._add_marker(UPLOADED, uplink, envelope, self._reserve_link(uplink, now_ms, envelope))

    def process_arrivals(self, envelopes: list[Envelope], now_ms: int) -> list[Envelope]:
        """Send the uploaded messages, queue the arriving ones, and return those to deliver now."""
        ready = []
        for envelope in envelopes:
            if envelope.kind <= REPLY:
                if not self._start_download(envelope, now_ms):
                    ready.append(envelope)
                continue
            link, message = envelope.payload
            if envelope.kind == UPLOADED:
                link.message_count -= 1
                if link is self._uplinks[message.sender]:
                    self._transmit(message)
            elif link is self._downlinks[message.peer]:
                message.arrival_ms = now_ms
                ready.append(message)
            else:
                message.topic.counters[OFFLINE] += 1
                if self._parts.tracer:
                    self._parts.tracer.record_arrival(now_ms, message, is_online=False)
        return ready

    def drop_queued_messages(self, peers: list[int], is_graceful: bool) -> None:
        """Empty the queues of `peers`, which stop. After a graceful leave, uploads continue."""
        for peer in peers:
            self._downlinks[peer] = _LinkQueue(self._downlinks[peer].bytes_per_ms)
            if not is_graceful:
                self._fault_counts["unsent"] += self._uplinks[peer].message_count
                self._uplinks[peer] = _LinkQueue(self._uplinks[peer].bytes_per_ms)

    def _start_download(self, envelope: Envelope, now_ms: int) -> bool:
        """Return whether the message has to wait for its receiver's downlink."""
        downlink = self._downlinks[envelope.peer]
        if downlink.bytes_per_ms == inf or not self._parts.peers.online[envelope.peer]:
            return False
        first_byte_ms = now_ms - envelope.size / self._uplinks[envelope.sender].bytes_per_ms
        end_ms = self._reserve_link(downlink, first_byte_ms, envelope)
        if end_ms > now_ms:
            self._add_marker(_DOWNLOADED, downlink, envelope, end_ms)
        return end_ms > now_ms

    def _reserve_link(self, link: _LinkQueue, start_ms: float, envelope: Envelope) -> int:
        """Return the tick at which `envelope`, available from `start_ms`, has crossed `link`."""
        if link.idle_from_ms > start_ms:
            self._fault_counts["queued"] += 1
            start_ms = link.idle_from_ms
        link.idle_from_ms = start_ms + envelope.size / link.bytes_per_ms
        end_ms = ceil(link.idle_from_ms)
        if not self._is_ordered:
            return end_ms
        clock = self._parts.queue
        link.order = link.order or LinkOrder(clock)
        return link.order.reserve_tick(envelope, max(end_ms, clock.now))

    def _add_marker(self, kind: int, link: _LinkQueue, message: Envelope, time_ms: int) -> None:
        identity = message.initiator, message.number, message.leg, message.target
        marker = Envelope(
            *identity, message.peer, kind, message.topic, (link, message), 0, 0, time_ms
        )
        self._parts.queue.events.add_event(time_ms, marker)
