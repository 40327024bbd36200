"""The `trace` table: every message that the traced peers send or receive."""

import reprlib
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from whofriends.peers.api.host import TargetSet
from whofriends.protocol.wire.codec import decode_payload
from whofriends.sim.network.delivery import COUNTER_NAMES
from whofriends.sim.network.selection import create_mask, validate_peer_ids
from whofriends.sim.runtime.envelope import Envelope

_KIND_NAMES = ("message", "request", "reply")


class _TraceRow(NamedTuple):
    time_ms: int
    event: str
    kind: str
    sender: int
    receiver: int
    topic: str
    bytes: int
    value: str
    acting_peer: int  # not a column: the sender of a send, or the receiver of an arrival


class Tracer:
    def __init__(self, peers: Sequence[int], population: int) -> None:
        self._is_traced = create_mask(validate_peer_ids(peers, population, "trace"), population)
        self._peers = frozenset(peers)
        self._rows: list[_TraceRow] = []

    def is_involved(self, peer: int, targets: TargetSet) -> bool:
        """Return whether a traced peer is `peer` or among `targets`."""
        return peer in self._peers or bool(self._is_traced[targets].any())

    def record_send(self, time_ms: int, envelope: Envelope, drop_cause: int) -> None:
        """`drop_cause` is an index in `COUNTER_NAMES`, or 0 if the message was not dropped."""
        self._add_row(time_ms, "sent", envelope, envelope.sender)
        if drop_cause:
            self._add_row(time_ms, f"lost: {COUNTER_NAMES[drop_cause]}", envelope, envelope.sender)

    def record_arrival(self, time_ms: int, envelope: Envelope, is_online: bool) -> None:
        event = "delivered" if is_online else "lost: offline"
        self._add_row(time_ms, event, envelope, envelope.peer)

    def get_columns(self) -> dict[str, list[Any]]:
        """Return the table, sorted by time, then by the acting peer, then in order of events."""
        rows = sorted(self._rows, key=attrgetter("time_ms", "acting_peer"))
        return {name: list(map(attrgetter(name), rows)) for name in _TraceRow._fields[:-1]}

    def _add_row(self, time_ms: int, event: str, envelope: Envelope, acting_peer: int) -> None:
        sender, receiver = envelope.sender, envelope.peer
        if receiver < 0:  # blocked by NAT
            receiver = ~receiver
        if sender in self._peers or receiver in self._peers:
            value = decode_payload(envelope.payload)
            text = reprlib.repr(value.tolist() if isinstance(value, np.ndarray) else value)
            kind, topic = _KIND_NAMES[envelope.kind], envelope.topic.name
            self._rows.append(
                _TraceRow(
                    time_ms, event, kind, sender, receiver, topic, envelope.size, text, acting_peer
                )
            )


def create_tracer(peers: Sequence[int], population: int) -> Tracer | None:
    """Return a tracer, or None without `peers`. Raise BadSetting for an unknown id."""
    return Tracer(peers, population) if peers else None
