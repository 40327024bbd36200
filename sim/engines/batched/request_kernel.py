"""Whole requests simulated in compiled code, with no event for any of their messages.

Every target that is reached replies, if only with None, so a request's timing follows from the
network's plan alone. One pass, when it is sent, finds when its task resumes. A second, at that
time, counts the messages and looks up what each target had published when the request arrived.
"""

from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import NEVER, Array
from whofriends.sim.engines.batched.value_store import EMPTY_ROW, LINK, SIZE, TIME_MS
from whofriends.sim.network.delivery import (
    BYTES,
    DELIVERED,
    LATE,
    LIES,
    OFFLINE,
    OUTWARD_LEG,
    SENT,
    LinkModel,
    count_outcome,
    count_sent,
    derive_exchange_key,
    sample_delivery,
)
from whofriends.sim.network.liveness import LivenessIndex, is_online


class RequestHeader(NamedTuple):
    """A row of `RequestBatch.headers`."""

    counted_ms: int  # events up to this time are already in the traffic
    asker: int
    number: int
    requested_ms: int
    deadline_ms: int
    size: int
    required_count: int
    target_count: int
    listed_count: int  # 0 if the request goes to all other peers
    forged_count: int


_COUNTED_MS, _ASKER, _NUMBER, _REQUESTED_MS, _DEADLINE_MS, _REQUEST_SIZE = range(6)
_REQUIRED_COUNT, _TARGET_COUNT, _LISTED_COUNT, _FORGED_COUNT = range(6, 10)
# The columns of `RequestBatch.offsets`.
REPLY_OFFSET, _TARGET_OFFSET, _FORGED_OFFSET, OFFSET_COLUMN_COUNT = range(4)
# The columns of `BatchResult.outcomes`. DUE_MS is -1 if more replies arrive than are required.
REPLY_END, DUE_MS, IN_FLIGHT_COUNT, OUTCOME_COLUMN_COUNT = range(4)
# The columns of `RequestBatch.forged`, and two values that stand in for a row of the store.
FORGED_PEER, FORGED_ROW = range(2)
TRUTHFUL_ROW, SILENT_ROW = -1, -2


class RequestBatch(NamedTuple):
    headers: Array
    targets: Array
    forged: Array  # by request and then by peer
    offsets: Array


class PublicationIndex(NamedTuple):
    latest_rows: Array
    table: Array
    topic_size: int


class BatchResult(NamedTuple):
    outcomes: Array
    senders: Array
    rows: Array
    arrivals_ms: Array  # filled only for requests that need fewer replies than they have targets


@jit_no_alloc
def compute_offsets(headers: Array, offsets: Array) -> tuple[int, int, int]:
    """Fill `offsets`, and return the totals of targets, listed targets and forged replies."""
    target_total = listed_total = forged_total = 0
    for request in range(len(headers)):
        offsets[request, REPLY_OFFSET], offsets[request, _TARGET_OFFSET] = (
            target_total,
            listed_total,
        )
        offsets[request, _FORGED_OFFSET] = forged_total
        target_total += headers[request, _TARGET_COUNT]
        listed_total += headers[request, _LISTED_COUNT]
        forged_total += headers[request, _FORGED_COUNT]
    return target_total, listed_total, forged_total


@jit_no_alloc
def simulate_requests(
    links: LinkModel,
    liveness: LivenessIndex,
    publications: PublicationIndex,
    batch: RequestBatch,
    result: BatchResult,
    through_ms: int,
    start: int,
    stop: int,
    topic_counts: Array,
    peer_counts: Array,
) -> None:
    """Simulate requests `start` to `stop` up to `through_ms`. With NEVER, only find DUE_MS.

    It is one function because a request and its reply share a dozen running counts.
    """
    table, is_counting = publications.table, through_ms != NEVER
    for request in range(start, stop):
        header, offsets = batch.headers[request], batch.offsets[request]
        asker, requested_ms, deadline_ms = (
            header[_ASKER],
            header[_REQUESTED_MS],
            header[_DEADLINE_MS],
        )
        target_count, required_count = header[_TARGET_COUNT], header[_REQUIRED_COUNT]
        counted_ms = header[_COUNTED_MS] if is_counting else NEVER
        is_uncounted, is_listed = counted_ms < requested_ms, header[_LISTED_COUNT] > 0
        key = derive_exchange_key(links, asker, header[_NUMBER])
        reply_end, first_target, forged = (
            offsets[REPLY_OFFSET],
            offsets[_TARGET_OFFSET],
            offsets[_FORGED_OFFSET],
        )
        forged_end = forged + header[_FORGED_COUNT]
        last_reply_ms = in_flight = requests_delivered = replies_sent = reply_bytes = (
            replies_delivered
        ) = 0
        # Planning ends once so many targets have failed that the task must wait for its timeout.
        failure_limit = NEVER if is_counting else target_count - required_count - reply_end
        for index in range(target_count):
            if index - reply_end > failure_limit:
                break
            target = batch.targets[first_target + index] if is_listed else index + (index >= asker)
            delay_ms, duplicate_ms = sample_delivery(
                links, key, asker, target, OUTWARD_LEG, requested_ms
            )
            if is_uncounted:
                count_outcome(topic_counts, delay_ms, duplicate_ms)
            if delay_ms < 0:
                continue
            while forged < forged_end and batch.forged[forged, FORGED_PEER] < target:
                forged += 1
            is_forged = forged < forged_end and batch.forged[forged, FORGED_PEER] == target
            forged_row = batch.forged[forged, FORGED_ROW] if is_forged else TRUTHFUL_ROW
            first_reply_ms, first_row, target_index = NEVER, EMPTY_ROW, np.uint32(target)
            for leg in range(2 if duplicate_ms else 1):
                arrival_ms = requested_ms + (duplicate_ms if leg else delay_ms)
                if arrival_ms > through_ms:
                    in_flight += 1
                    continue
                is_new = arrival_ms > counted_ms
                if not is_online(liveness, target, arrival_ms):
                    topic_counts[OFFLINE] += is_new
                    continue
                if is_new:
                    requests_delivered += 1
                    peer_counts[target_index, DELIVERED] += 1
                    if forged_row != TRUTHFUL_ROW:
                        topic_counts[LIES] += 1
                if forged_row == SILENT_ROW:
                    continue
                row = forged_row
                if is_counting and forged_row == TRUTHFUL_ROW:
                    row = publications.latest_rows[target_index]
                    while table[np.uint32(row), TIME_MS] >= arrival_ms:
                        row = table[row, LINK]
                back_ms, back_duplicate_ms = sample_delivery(
                    links, key, asker, target, 2 + 2 * leg, arrival_ms
                )
                if is_new:
                    size = publications.topic_size + table[np.uint32(row), SIZE]
                    replies_sent, reply_bytes = replies_sent + 1, reply_bytes + size
                    peer_counts[target_index, SENT] += 1
                    peer_counts[target_index, BYTES] += size
                    count_outcome(topic_counts, back_ms, back_duplicate_ms)
                if back_ms < 0:
                    continue
                for copy in range(2 if back_duplicate_ms else 1):
                    reply_ms = arrival_ms + (back_duplicate_ms if copy else back_ms)
                    if reply_ms > through_ms:
                        in_flight += 1
                    elif not is_online(liveness, asker, reply_ms):
                        topic_counts[OFFLINE] += reply_ms > counted_ms
                    else:
                        replies_delivered += reply_ms > counted_ms
                        if reply_ms > deadline_ms:
                            topic_counts[LATE] += reply_ms > counted_ms
                        elif reply_ms < first_reply_ms:
                            first_reply_ms, first_row = reply_ms, row
            if first_reply_ms != NEVER:
                if is_counting:
                    result.senders[np.uint64(reply_end)] = target
                    result.rows[np.uint64(reply_end)] = first_row
                if required_count < target_count:
                    result.arrivals_ms[reply_end] = first_reply_ms
                last_reply_ms = max(last_reply_ms, first_reply_ms)
                reply_end += 1
        if is_counting:
            count_sent(
                topic_counts, peer_counts, asker, target_count * is_uncounted, header[_REQUEST_SIZE]
            )
            topic_counts[SENT] += replies_sent
            topic_counts[BYTES] += reply_bytes
            topic_counts[DELIVERED] += requests_delivered + replies_delivered
            peer_counts[asker, DELIVERED] += replies_delivered
        reply_count, outcome = reply_end - offsets[REPLY_OFFSET], result.outcomes[request]
        due_ms = last_reply_ms if reply_count == required_count else -1
        outcome[DUE_MS] = deadline_ms if reply_count < required_count else due_ms
        outcome[REPLY_END], outcome[IN_FLIGHT_COUNT] = reply_end, in_flight
