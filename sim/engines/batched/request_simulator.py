"""Batches of requests, packed for the request kernel and run on the kernel pool."""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import attrgetter

import msgspec
import numpy as np

from whofriends.peers.api.answers import Answers
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.types import NEVER, Array
from whofriends.protocol.wire.codec import Payload
from whofriends.sim.engines.batched import request_kernel as kernel
from whofriends.sim.engines.batched.stored_answers import StoredAnswers
from whofriends.sim.engines.batched.stored_publications import TopicState
from whofriends.sim.runtime.setup import RunSetup
from whofriends.sim.runtime.task import Task

_HEADER = struct.Struct(f"={len(kernel.RequestHeader._fields)}q")
pack_header = _HEADER.pack
_MIN_TARGETS_PER_THREAD = 100_000
_PADDED_COUNTER_COUNT = 64  # so that threads share no cache line
_get_group, _get_target_count = attrgetter("topic_state", "epoch"), attrgetter("target_count")
_get_header, _get_targets, _get_forged = map(attrgetter, ("packed_header", "targets", "forged"))


class BatchedRequest(msgspec.Struct, eq=False):
    topic_state: TopicState
    epoch: int
    packed_header: bytes
    targets: PeerIds  # empty if it goes to all other peers
    target_count: int
    payload: Payload
    forged: bytes  # see `TopicState.store_forged_replies`
    task: Task | None  # until it has its replies, or is cancelled
    on_cancel: Callable[[BatchedRequest], None]
    answers: Answers | None = None

    @property
    def header(self) -> kernel.RequestHeader:
        return kernel.RequestHeader._make(_HEADER.unpack(self.packed_header))

    @property
    def forged_pairs(self) -> Array:
        return np.frombuffer(self.forged, ID_DTYPE).reshape(-1, 2)

    def mark_counted(self, through_ms: int) -> None:
        counted_ms, *others = _HEADER.unpack(self.packed_header)
        self.packed_header = pack_header(max(counted_ms, through_ms), *others)

    def close_request(self) -> Answers | None:
        answers, self.answers = self.answers, None
        if answers is None:
            self.on_cancel(self)
        return answers


class RequestSimulator:
    def __init__(self, setup: RunSetup, peer_counts: Array) -> None:
        self._network, self._pool = setup.network, setup.kernel_pool
        self._max_batch_targets = 8 * setup.options.tuning.targets_per_chunk
        # One array for each thread. The first is the run's own.
        self._peer_counts = [peer_counts]
        self._peer_counts += [
            np.zeros_like(peer_counts) for _ in range(self._pool.thread_count - 1)
        ]

    def split_into_batches(
        self, requests: Iterable[BatchedRequest]
    ) -> Iterator[list[BatchedRequest]]:
        """Yield batches of a bounded size, each of one topic and epoch."""
        groups: defaultdict[object, list[BatchedRequest]] = defaultdict(list)
        for group, members in groupby(requests, _get_group):
            groups[group] += members
        for batch in groups.values():
            size = max(1, self._max_batch_targets // max(map(_get_target_count, batch)))
            for start in range(0, len(batch), size):
                yield batch[start : start + size]

    def find_due_times(self, batch: list[BatchedRequest]) -> list[int]:
        """Return when each request's task resumes, if the network's plan does not change."""
        result, starts = self._run_kernel(batch, NEVER)
        due_ms = result.outcomes[:, kernel.DUE_MS]
        for index in (due_ms < 0).nonzero()[0].tolist():
            arrivals_ms = result.arrivals_ms[
                starts[index] : result.outcomes[index, kernel.REPLY_END]
            ]
            due_ms[index] = np.sort(arrivals_ms)[batch[index].header.required_count - 1]
        return due_ms.tolist()

    def collect_replies(self, batch: list[BatchedRequest], now_ms: int) -> list[BatchedRequest]:
        """Set each request's `answers`, and return those that still have messages in flight."""
        (outcomes, senders, rows, arrivals_ms), starts = self._run_kernel(batch, now_ms)
        senders.flags.writeable = False
        store, unsettled = batch[0].topic_state.store, []
        for request, start, (end, due_ms, in_flight_count) in zip(
            batch, starts.tolist(), outcomes.tolist(), strict=True
        ):
            answers: Answers = StoredAnswers(senders[start:end], rows[start:end], store)
            if due_ms < 0:
                earliest = arrivals_ms[start:end].argsort(kind="stable")
                answers = answers.take(np.sort(earliest[: request.header.required_count]))
            request.answers, request.task = answers, None
            if in_flight_count:
                request.mark_counted(now_ms)
                unsettled.append(request)
        return unsettled

    def count_messages(self, batch: list[BatchedRequest], through_ms: int) -> list[int]:
        """Add events up to `through_ms` to the traffic; return each request's number in flight."""
        result, _ = self._run_kernel(batch, through_ms)
        for request in batch:
            request.mark_counted(through_ms)
        return result.outcomes[:, kernel.IN_FLIGHT_COUNT].tolist()

    def merge_thread_counts(self) -> None:
        for peer_counts in self._peer_counts[1:]:
            self._peer_counts[0] += peer_counts
            peer_counts.fill(0)

    def _run_kernel(
        self, requests: list[BatchedRequest], through_ms: int
    ) -> tuple[kernel.BatchResult, Array]:
        """Return the result, and each request's offset among its replies."""
        count, state = len(requests), requests[0].topic_state
        batch, target_total = _pack_batch(requests)
        result = kernel.BatchResult(
            np.empty((count, kernel.OUTCOME_COLUMN_COUNT), np.int64),
            np.empty(target_total, ID_DTYPE),
            np.empty(target_total, ID_DTYPE),
            np.empty(target_total, np.int64),
        )
        publications = kernel.PublicationIndex(
            state.latest_rows, state.store.table, state.topic.size
        )
        links, liveness = self._network.link_models[requests[0].epoch], self._network.liveness.index
        arguments = links, liveness, publications, batch, result, through_ms
        part_count = min(self._pool.thread_count, target_total // _MIN_TARGETS_PER_THREAD)
        if part_count < 2:
            kernel.simulate_requests(*arguments, 0, count, state.topic.counts, self._peer_counts[0])
        else:
            topic_counts = np.zeros((part_count, _PADDED_COUNTER_COUNT), np.int64)

            def simulate_part(part: int) -> None:
                bounds = count * part // part_count, count * (part + 1) // part_count
                kernel.simulate_requests(
                    *arguments, *bounds, topic_counts[part], self._peer_counts[part]
                )

            self._pool.run_parts(simulate_part, part_count)
            state.topic.counts += topic_counts.sum(axis=0)[: len(state.topic.counts)]
        return result, batch.offsets[:, kernel.REPLY_OFFSET]


def _pack_batch(requests: list[BatchedRequest]) -> tuple[kernel.RequestBatch, int]:
    """Return the kernel's input, and the total number of targets."""
    headers = np.frombuffer(b"".join(map(_get_header, requests)), np.int64).reshape(
        len(requests), -1
    )
    offsets = np.empty((len(requests), kernel.OFFSET_COLUMN_COUNT), np.int64)
    target_total, listed_total, forged_total = kernel.compute_offsets(headers, offsets)
    targets = (
        b"".join(map(np.ndarray.tobytes, map(_get_targets, requests))) if listed_total else b""
    )
    forged = b"".join(map(_get_forged, requests)) if forged_total else b""
    forged_pairs = np.frombuffer(forged, ID_DTYPE).reshape(-1, 2)
    batch = kernel.RequestBatch(headers, np.frombuffer(targets, ID_DTYPE), forged_pairs, offsets)
    return batch, target_total
