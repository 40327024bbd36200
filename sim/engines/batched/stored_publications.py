"""Publications in the form that the request kernel reads."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from whofriends.peers.api.attack import SILENCE, TRUTH, PerPeerReplies
from whofriends.peers.api.host import Clock
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.types import Array
from whofriends.protocol.wire.codec import SizedPayload
from whofriends.sim.engines.batched.request_kernel import SILENT_ROW, TRUTHFUL_ROW
from whofriends.sim.engines.batched.topic_budget import TopicBudget
from whofriends.sim.engines.batched.value_store import (
    EMPTY_ROW,
    LINK,
    NO_OWNER,
    TIME_MS,
    ValueStore,
)
from whofriends.sim.runtime.publications import PublicationTable
from whofriends.sim.runtime.setup import RunSetup
from whofriends.sim.runtime.topics import Topic, TopicTable


class TopicState:
    """One topic's publications with their history, and the forged replies to open requests."""

    def __init__(self, topic: Topic, store: ValueStore) -> None:
        self.topic, self.store = topic, store
        self.latest_rows = np.zeros(store.population, ID_DTYPE)  # each peer's newest publication
        self.latest_view = self.latest_rows.data
        self._forged_ms = -1
        self._forged_arrays: dict[int, tuple[int, Array]] = {}  # this tick's, by identity

    def store_forged_replies(self, replies: Iterable[tuple[PeerIds, Any]], now_ms: int) -> bytes:
        """Store (peers, reply) pairs; return int32 (peer, row) pairs in ascending order of peer."""
        groups = []
        for peers, reply in replies:
            pairs = np.empty((len(peers), 2), ID_DTYPE)
            if type(reply) is PerPeerReplies:
                distinct = {id(value): value for value in reply}
                rows = {key: self._store_forged(value, now_ms) for key, value in distinct.items()}
                pairs.T[:] = peers, [rows[id(value)] for value in reply]
            else:
                pairs[:, 0], pairs[:, 1] = peers, self._store_forged(reply, now_ms)
            groups.append(pairs)
        if len(groups) > 1:
            pairs = np.concatenate(groups)
            return pairs[pairs[:, 0].argsort()].tobytes()
        return groups[0].tobytes() if groups else b""

    def compact_store(self, oldest_request_ms: int) -> Array | None:
        """Drop what no request from that time on can need; return each old row's new number."""
        table = self.store.table[: self.store.row_count]
        is_live = table[:, TIME_MS] >= oldest_request_ms - 1
        is_live[table[is_live, LINK]] = is_live[self.latest_rows] = True
        if not (compacted := self.store.compact_rows(is_live)):
            return None
        self.store, new_rows = compacted
        self._forged_arrays.clear()
        links = self.store.table[: self.store.row_count, LINK]
        links[:], self.latest_rows[:] = new_rows[links], new_rows[self.latest_rows]
        return new_rows

    def _store_forged(self, value: Any, now_ms: int) -> int:
        if value is TRUTH:
            return TRUTHFUL_ROW
        if value is SILENCE:
            return SILENT_ROW
        if type(value) is not np.ndarray or value.flags.writeable:
            return self.store.add_value(value, now_ms, EMPTY_ROW, NO_OWNER)
        # Many requests often get the same array.
        if self._forged_ms != now_ms:
            self._forged_ms, self._forged_arrays = now_ms, {}
        if id(value) not in self._forged_arrays:
            row = self.store.add_value(value, now_ms, EMPTY_ROW, NO_OWNER)
            self._forged_arrays[id(value)] = row, value
        return self._forged_arrays[id(value)][0]


class StoredPublications:
    """`Publications`. Topics that are outside the budget stay in a `PublicationTable`."""

    def __init__(
        self,
        setup: RunSetup,
        clock: Clock,
        topics: TopicTable,
        request_flush: Callable[[int], None],
    ) -> None:
        self.topic_states: dict[str, TopicState] = {}
        self._clock, self._topics, self._request_flush = clock, topics, request_flush
        self._population, self._tuning = setup.world.size, setup.options.tuning
        self._budget = TopicBudget(self._tuning, self._population)
        self._table = PublicationTable(clock, topics)

    def publish(self, peer: int, topic: str, value: Any) -> None:
        state = self.topic_states.get(topic) or self.admit_topic(topic, 1)
        if state is None:
            return self._table.publish(peer, topic, value)
        latest, now_ms = state.latest_view, self._clock.now
        row = latest[peer] = state.store.add_value(value, now_ms, latest[peer], peer)
        if row > self._population and state.store.needs_compaction():
            self._request_flush(now_ms + 1)

    def get_publication(self, peer: int, topic: str, time_ms: int) -> SizedPayload:
        if state := self.topic_states.get(topic):
            return state.store.find_version(state.latest_view[peer], time_ms)
        return self._table.get_publication(peer, topic, time_ms)

    def clear_peer(self, peer: int) -> None:
        self._table.clear_peer(peer)
        for state in self.topic_states.values():
            if (row := state.latest_view[peer]) != EMPTY_ROW:
                state.latest_view[peer] = state.store.add_value(
                    None, self._clock.now - 1, row, peer
                )

    def admit_topic(self, name: str, message_count: int) -> TopicState | None:
        """Count messages on a topic that has no state yet, and create that if the budget allows."""
        topic = self._topics[name]
        if not self._budget.admit_topic(name, message_count):
            return None
        store = ValueStore(self._population, self._tuning.min_compaction_bytes)
        state = self.topic_states[name] = TopicState(topic, store)
        for peer, (current, changed_ms, previous) in self._table.versions.pop_topic(name):
            row = store.add_payload(*previous, changed_ms - 1, EMPTY_ROW, peer)
            state.latest_view[peer] = store.add_payload(*current, changed_ms, row, peer)
        return state
