"""The delay or loss of each message, as a pure function of its identity and its send time.

No outcome depends on the order of events, so every engine gets the same from `sample_delivery`.
"""

from typing import Any, NamedTuple

import numpy as np

from whofriends.protocol.base.jit import jit_fixed_signature, jit_inline, jit_no_alloc
from whofriends.protocol.base.rng import hash_counter
from whofriends.protocol.base.types import Array

# The counters of one topic. A dropped message's delay is minus the index of its cause.
COUNTER_NAMES = (
    "sent", "delivered", "bytes", "late", "duplicated", "lies",
    "loss", "burst", "partition", "nat", "offline",
)  # fmt: skip
SENT, DELIVERED, BYTES, LATE, DUPLICATED, LIES, LOSS, BURST, PARTITION, NAT, OFFLINE = range(11)
# A peer has only the first three: messages sent, messages received and bytes sent.
PEER_COUNTER_COUNT = 3

# The legs of an exchange: 0 is outward, and 2 and 4 are the replies to a request and to its
# duplicate. The duplicate of a leg has the next odd number.
OUTWARD_LEG, _LEGS_PER_TARGET = 0, 8

# The columns of `LinkModel.partitions`, and the flags of its direction.
PARTITION_START, PARTITION_END, PARTITION_DIRECTION, PARTITION_HAS_DROPPED = range(4)
BLOCKS_OUTBOUND, BLOCKS_INBOUND = 1, 2

# The columns of the header rows that `route_fan_outs` takes.
SENDER, NUMBER, SIZE, SENT_MS, TARGET_COUNT, HEADER_COLUMN_COUNT = range(6)

# `route_message` returns a duplicate's delay in the bits from this one.
DUPLICATE_SHIFT = 32
DELAY_MASK = (1 << DUPLICATE_SHIFT) - 1
_HIGH_HALF, _LOW_HALF = np.uint64(32), np.uint64(0xFFFFFFFF)


class LinkModel(NamedTuple):
    """The network's conditions in one epoch. Probabilities are multiples of 2**-32."""

    key: int
    loss: int
    duplicate: int
    burst: int
    burst_ms: int
    min_delay_ms: int
    delay_range_ms: int
    delay_quantiles: Array
    sites: Array
    delay_matrix: Array
    partitions: Array
    partition_members: Array  # for each partition, a mask of the peers that it isolates


_LINK_MODEL_TYPE = (
    "Tuple((int64, int64, int64, int64, int64, int64, int64, "
    "int32[::1], int32[::1], int32[:, ::1], int64[:, ::1], boolean[:, ::1]))"
)


@jit_inline
def derive_exchange_key(links: LinkModel, initiator: int, number: int) -> np.uint64:
    return hash_counter(hash_counter(links.key, initiator), number)


@jit_no_alloc
def find_outage(links: LinkModel, source: int, destination: int, time_ms: int) -> int:
    """Return why the link is down at `time_ms`: PARTITION, BURST, or 0 if it is up."""
    for index in range(len(links.partitions)):
        partition, members = links.partitions[index], links.partition_members[index]
        is_active = partition[PARTITION_START] <= time_ms < partition[PARTITION_END]
        if is_active and members[source] != members[destination]:
            direction = BLOCKS_OUTBOUND if members[source] else BLOCKS_INBOUND
            if partition[PARTITION_DIRECTION] & direction:
                partition[PARTITION_HAS_DROPPED] = 1
                return PARTITION
    if links.burst:
        low, high = min(source, destination), max(source, destination)
        link_key = hash_counter(hash_counter(~links.key, low), high)
        # Each link's intervals have their own offset, so that links do not fail together.
        interval = (time_ms + np.int64(link_key >> _HIGH_HALF)) // links.burst_ms
        if np.int64(hash_counter(link_key, interval) >> _HIGH_HALF) < links.burst:
            return BURST
    return 0


@jit_inline
def _sample_delay(links: LinkModel, source: int, destination: int, bits: np.uint64) -> int:
    draw = np.int64(bits & _LOW_HALF)
    quantiles = links.delay_quantiles
    if len(links.sites):
        jitter_ms = quantiles[(draw * len(quantiles)) >> 32] if len(quantiles) else 0
        return links.delay_matrix[links.sites[source], links.sites[destination]] + jitter_ms
    if len(quantiles):
        return quantiles[(draw * len(quantiles)) >> 32]
    return links.min_delay_ms + ((draw * links.delay_range_ms) >> 32)  # type: ignore[return-value]


@jit_inline
def sample_delivery(
    links: LinkModel, key: np.uint64, initiator: int, target: Any, leg: int, time_ms: int
) -> tuple[int, int]:
    """Return (delay_ms, the duplicate's delay_ms or 0) for one leg of the exchange with `key`.

    A negative delay is minus the cause of a drop. A `target` given as ~id is blocked by NAT.
    """
    if target < 0:
        return -NAT, 0
    source, destination = (initiator, target) if leg == OUTWARD_LEG else (target, initiator)
    if links.burst or len(links.partitions):
        cause = find_outage(links, source, destination, time_ms)
        if cause:
            return -cause, 0
    bits = hash_counter(key, target * _LEGS_PER_TARGET + leg)
    if np.int64(bits >> _HIGH_HALF) < links.loss:
        return -LOSS, 0
    duplicate_delay_ms = 0
    if links.duplicate:
        duplicate_bits = hash_counter(key, target * _LEGS_PER_TARGET + leg + 1)
        if np.int64(duplicate_bits >> _HIGH_HALF) < links.duplicate:
            duplicate_delay_ms = _sample_delay(links, source, destination, duplicate_bits)
    return _sample_delay(links, source, destination, bits), duplicate_delay_ms


@jit_no_alloc
def sample_service_transfer(
    links: LinkModel, peer: int, draw: int, max_attempts: int, timeout_ms: int
) -> tuple[int, int, int]:
    """Return (lost, late, duplicated) among the attempts of `peer` to reach peer 0's site."""
    key = derive_exchange_key(links, peer, -draw)
    lost_count = late_count = 0
    for attempt in range(max_attempts):
        request_bits, reply_bits = (
            hash_counter(key, 2 * attempt),
            hash_counter(key, 2 * attempt + 1),
        )
        request_ms = _sample_delay(links, peer, 0, request_bits)
        if np.int64(request_bits >> _HIGH_HALF) < links.loss:
            lost_count += 1
        elif request_ms + _sample_delay(links, 0, peer, reply_bits) > timeout_ms:
            late_count += 1
        else:
            return lost_count, late_count, int(np.int64(reply_bits >> _HIGH_HALF) < links.duplicate)
    return lost_count, late_count, 0


@jit_inline
def count_outcome(topic_counts: Array, delay_ms: int, duplicate_delay_ms: int) -> None:
    if delay_ms < 0:
        topic_counts[-delay_ms] += 1
    elif duplicate_delay_ms:
        topic_counts[DUPLICATED] += 1


@jit_inline
def count_sent(
    topic_counts: Array, peer_counts: Array, sender: int, message_count: int, size: int
) -> None:
    topic_counts[SENT] += message_count
    topic_counts[BYTES] += message_count * size
    peer_counts[sender, SENT] += message_count
    peer_counts[sender, BYTES] += message_count * size


@jit_fixed_signature(f"{_LINK_MODEL_TYPE}, int64[::1], int64[:, ::1]" + ", int64" * 6)
def route_message(
    link_fields: LinkModel,
    topic_counts: Array,
    peer_counts: Array,
    initiator: int,
    number: int,
    leg: int,
    target: int,
    size: int,
    time_ms: int,
) -> int:
    """Count one message as sent, and return both results of `sample_delivery` in one integer."""
    links = LinkModel(*link_fields)
    key = derive_exchange_key(links, initiator, number)
    delay_ms, duplicate_delay_ms = sample_delivery(links, key, initiator, target, leg, time_ms)
    count_sent(topic_counts, peer_counts, initiator if leg == OUTWARD_LEG else target, 1, size)
    count_outcome(topic_counts, delay_ms, duplicate_delay_ms)
    return delay_ms | duplicate_delay_ms << DUPLICATE_SHIFT


@jit_no_alloc
def route_fan_outs(
    links: LinkModel,
    topic_counts: Array,
    peer_counts: Array,
    headers: Array,
    targets: Array,
    delays: Array,
) -> None:
    """Count one-way messages as sent, and write `sample_delivery` for each to a row of `delays`.

    Each row of `headers` owns the next TARGET_COUNT entries of `targets`.
    """
    index = 0
    for row in range(len(headers)):
        header = headers[row]
        sender, sent_ms = header[SENDER], header[SENT_MS]
        key = derive_exchange_key(links, sender, header[NUMBER])
        count_sent(topic_counts, peer_counts, sender, header[TARGET_COUNT], header[SIZE])
        for _ in range(header[TARGET_COUNT]):
            target = np.int64(targets[index])
            delay_ms, duplicate_ms = sample_delivery(
                links, key, sender, target, OUTWARD_LEG, sent_ms
            )
            count_outcome(topic_counts, delay_ms, duplicate_ms)
            delays[index, 0], delays[index, 1] = delay_ms, duplicate_ms
            index += 1
