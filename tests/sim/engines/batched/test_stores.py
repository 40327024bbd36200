import numpy as np
import pytest

import whofriends
from whofriends.protocol.base.ragged import get_id_list_schema
from whofriends.protocol.wire.codec import decode_payload
from whofriends.sim.engines.batched import inbox_store, one_way_batcher, stored_publications
from whofriends.sim.engines.batched.stored_answers import StoredAnswers
from whofriends.sim.engines.batched.value_store import EMPTY_ROW, ValueStore
from whofriends.sim.network.liveness import Liveness, Transitions
from whofriends.sim.network.traffic import Traffic
from whofriends.sim.runtime.per_message import AFTER_ARRIVALS
from whofriends.sim.runtime.topics import Topic


def read_values(store, rows):
    return [decode_payload(payload) for payload in store.get_payloads(np.array(rows))]


def test_find_version_returns_the_latest_earlier_value():
    store = ValueStore(4, compaction_bytes=0)
    row = store.add_value("second", 20, store.add_value("first", 10, EMPTY_ROW, 0), 0)
    values = [store.find_version(row, time_ms)[0] for time_ms in (10, 11, 20, 21)]
    assert values == [None, "first", "first", "second"]


def test_compaction_keeps_live_rows_and_earlier_answers():
    store = ValueStore(4, compaction_bytes=0)
    values = [np.arange(index, dtype=np.int32) if index % 2 else [index] for index in range(200)]
    rows = [store.add_value(value, 0, EMPTY_ROW, 0) for value in values]
    is_live = np.isin(range(store.row_count), [rows[4], rows[151]])
    compacted, new_rows = store.compact_rows(is_live)
    assert compacted.row_count == 3
    first, second = read_values(compacted, new_rows[[rows[4], rows[151]]])
    assert first == [4] and second.tolist() == list(range(151))
    assert read_values(store, [rows[6]]) == [[6]]


def test_invalid_id_lists_are_empty():
    store = ValueStore(4, compaction_bytes=0)
    values = [np.int32([3, 1]), [2, 0], [1, 1], np.int32([9]), "text", None]
    rows = np.int32([store.add_value(value, 0, EMPTY_ROW, 0) for value in values])
    answers = StoredAnswers(np.zeros(6, np.int32), rows, store)
    lists = answers.get_arrays(get_id_list_schema(4))
    assert [ids.tolist() for ids in lists] == [[3, 1], [2, 0], [], [], [], []]


def test_inbox_returns_arrivals_up_to_the_cursor_and_counts_each_once():
    traffic, liveness = Traffic(3), Liveness(3)
    liveness.set_churn(Transitions(np.int32([2]), np.int64([5])))
    store = inbox_store.InboxStore(Topic("t", traffic), liveness, traffic.peer_counts, 0)
    headers = np.int64([[1, 1, 0, 0, 2], [2, 1, 0, 0, 1], [1, 2, 0, 0, 1]])
    delays = np.int32([[10, 30], [10, 0], [10, 0], [-6, 0]])
    store.add_messages(["a", "b", "lost"], headers, np.int32([0, 2, 0, 0]), delays)
    assert list(store.read_answers(0, 9, AFTER_ARRIVALS)) == []
    assert list(store.read_answers(0, 10, (1, 5))) == [(1, "a")]
    assert store.count_arrivals(10) == 1
    assert list(store.read_answers(0, 30, AFTER_ARRIVALS)) == [(1, "a"), (2, "b")]
    assert store.count_arrivals(30) == 0
    assert (traffic.get_totals()["delivered"], traffic.get_totals()["offline"]) == (3, 1)


@pytest.mark.parametrize(
    ("module", "name"), [(one_way_batcher, "InboxStore"), (stored_publications, "TopicState")]
)
def test_topic_per_peer_creates_a_bounded_number_of_stores(module, name, monkeypatch):
    created, store_type = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: created.append(0) or store_type(*args))

    async def program(peer):
        peer.publish(f"topic {peer.id}", 1)
        peer.tell(peer.sample(30), f"topic {peer.id}")

    whofriends.run({"world": {"kind": "plain", "peers": 300}}, protocol=program)
    assert len(created) == 16
