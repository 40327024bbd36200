"""Many peers' messages in one frame: building batches, and validating those that arrive."""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from whofriends.protocol.wire.codec import MIN_SHARED_BYTES, Payload, decode_payload, freeze_value
from whofriends.protocol.wire.frames import (
    Batch,
    WireMessage,
    decode_frozen_value,
    encode_frozen_value,
)
from whofriends.sim.runtime.envelope import REPLY, Envelope
from whofriends.sim.runtime.topics import TopicTable

# A batch is sent early at either limit, so that the broker works while the peers still do.
_MAX_MESSAGES, _MAX_BYTES = 8192, 1 << 20
# Where link rates are limited, each value is a msgpack array [message size as a uint64, value].
_SIZE_PREFIX, _SIZE_MARKER = struct.Struct(">2sQ"), b"\x92\xcf"


class BatchBuilder:
    """The next batch for one worker. A payload that many messages carry is encoded once."""

    def __init__(self, has_sizes: bool) -> None:
        self._has_sizes = has_sizes
        self.batch = Batch([], [], [], [], [])
        self._topic_indices: dict[str, int] = {}
        # By `id`. Holding the payload keeps its id from being reused.
        self._value_indices: dict[object, tuple[int, Payload]] = {}
        self._byte_count = 0

    @property
    def is_full(self) -> bool:
        return len(self.batch.letters) >= _MAX_MESSAGES or self._byte_count >= _MAX_BYTES

    def add_envelope(self, envelope: Envelope) -> None:
        topic = envelope.topic.name
        if topic not in self._topic_indices:
            self._topic_indices[topic] = len(self.batch.topics)
            self.batch.topics.append(topic)
        self.batch.letters.append(
            WireMessage(
                envelope.kind,
                envelope.arrival_ms,
                envelope.initiator,
                envelope.target,
                envelope.number,
                envelope.leg,
                self._topic_indices[topic],
                self._add_payload(envelope.payload, envelope.size),
                envelope.epoch,
                envelope.requested_ms,
                envelope.deadline_ms,
            )
        )

    def add_post(self, sender: int, payload: Payload) -> None:
        self.batch.posts.append((sender, self._add_payload(payload, 0)))

    def add_nat_mappings(self, sender: int, time_ms: int, targets: list[int]) -> None:
        self.batch.holes.append((sender, time_ms, targets))

    def _add_payload(self, payload: Payload, size: int) -> int:
        key = (id(payload), size) if self._has_sizes else id(payload)
        if key not in self._value_indices:
            self._value_indices[key] = len(self.batch.values), payload
            encoded = encode_frozen_value(payload)
            self.batch.values.append(
                _SIZE_PREFIX.pack(_SIZE_MARKER, size) + encoded if self._has_sizes else encoded
            )
            self._byte_count += len(encoded)
        index, _ = self._value_indices[key]
        return index


class BatchDecoder:
    """The valid parts of a batch. The broker authenticates the worker `source`, and nothing else.

    `owners` has each peer's worker. What is dropped is added to `counts`.
    """

    def __init__(
        self,
        batch: Batch,
        source: int,
        owners: list[int],
        counts: Counter[str],
        has_sizes: bool = False,
    ) -> None:
        self._batch, self._source, self._owners, self._counts = batch, source, owners, counts
        self._payloads: dict[int, Payload] = {}
        self._sizes: dict[int, int] = {}
        for index, encoded in enumerate(batch.values):
            with suppress(ValueError, struct.error):
                if has_sizes:
                    _, self._sizes[index] = _SIZE_PREFIX.unpack_from(encoded)
                    encoded = encoded[_SIZE_PREFIX.size :]
                self._payloads[index] = _decode_shared(encoded)

    def decode_envelopes(
        self, worker: int, topic_table: TopicTable, last_tick_ms: int, epoch_count: int
    ) -> Iterator[Envelope]:
        """Yield the messages for the peers of `worker`, which has run up to `last_tick_ms`."""
        owners, topics = self._owners, {}
        for index, name in enumerate(self._batch.topics):
            with suppress(ValueError):  # too many topics
                topics[index] = topic_table[name]
        for row in self._batch.letters:
            is_reply = row.kind == REPLY
            sender, receiver = (
                (row.target, row.initiator) if is_reply else (row.initiator, row.target)
            )
            if not self._check_sender(sender):
                continue
            is_hosted = receiver < len(owners) and owners[receiver] == worker
            is_known = (
                row.topic in topics and row.value in self._payloads and row.epoch < epoch_count
            )
            if not is_hosted or not is_known or is_reply != (row.leg > 1):
                self._counts["dropped.garbage"] += 1
            elif row.arrival_ms <= last_tick_ms:
                self._counts["dropped.replayed"] += 1
            else:
                yield Envelope(
                    row.initiator,
                    row.number,
                    row.leg,
                    row.target,
                    receiver,
                    row.kind,
                    topics[row.topic],
                    self._payloads[row.value],
                    self._sizes.get(row.value, 0),
                    row.epoch,
                    row.arrival_ms,
                    row.asked_ms,
                    row.deadline_ms,
                )

    def decode_posts(self) -> Iterator[tuple[int, Payload]]:
        for sender, value_index in self._batch.posts:
            if self._check_sender(sender):
                if value_index in self._payloads:
                    yield sender, self._payloads[value_index]
                else:
                    self._counts["dropped.garbage"] += 1

    def decode_nat_mappings(self) -> Iterator[tuple[int, int, list[int]]]:
        """Yield (sender behind NAT, time_ms, its targets)."""
        for sender, time_ms, targets in self._batch.holes:
            if self._check_sender(sender):
                yield sender, time_ms, [target for target in targets if target < len(self._owners)]

    def _check_sender(self, sender: int) -> bool:
        is_authentic = sender < len(self._owners) and self._owners[sender] == self._source
        if not is_authentic:
            self._counts["dropped.forged"] += 1
        return is_authentic


def _decode_shared(encoded: bytes) -> Payload:
    """Return a payload whose large items all receivers in this process share."""
    payload = decode_frozen_value(encoded)
    if len(encoded) > MIN_SHARED_BYTES:
        payload, _ = freeze_value(decode_payload(payload))
    return payload
