import threading
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import whofriends
from whofriends.peers.api.parameters import bind_parameters

WORLD = {"world": {"kind": "plain", "peers": 3}}


def bind_value(value):
    return bind_parameters(lambda value: value, {"value": value})


@pytest.mark.parametrize(
    ("value", "get_container"),
    [
        ([1], lambda value: value),
        ({1}, lambda value: value),
        ({"a": 1}, lambda value: value),
        (deque([1]), lambda value: value),
        (bytearray(b"a"), lambda value: value),
        ({"a": [[1]]}, lambda value: value["a"][0]),
        ((0, [1]), lambda value: value[1]),
        (SimpleNamespace(items=[1]), lambda value: value.items),
    ],
)
def test_each_call_gets_its_own_copy(value, get_container):
    get_value = bind_value(value)
    get_container(get_value()).clear()
    assert len(get_container(get_value())) == len(get_container(value)) == 1


@pytest.mark.parametrize(
    "value", [(1, ("a",)), frozenset({1}), Path(), object(), len, np.add, threading.Lock()]
)
def test_immutable_or_uncopyable_value_is_passed_by_reference(value):
    assert bind_value(value)() is value


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda array: array, lambda value: value),
        (lambda array: {"a": [array]}, lambda value: value["a"][0]),
        (lambda array: SimpleNamespace(array=array), lambda value: value.array),
    ],
)
def test_array_is_read_only_and_not_copied(wrap, unwrap):
    array = np.zeros(3)
    received = unwrap(bind_value(wrap(array))())
    assert np.shares_memory(received, array)
    assert (received.flags.writeable, array.flags.writeable) == (False, True)


def test_data_frame_is_copied_on_write():
    frame = pd.DataFrame({"a": [1, 2]})
    received = bind_value(frame)()
    assert np.shares_memory(received["a"].to_numpy(), frame["a"].to_numpy())
    received.loc[0, "a"] = 9
    assert frame["a"].tolist() == [1, 2]


@pytest.mark.parametrize("overrides", [{}, {"protocol.contacts": [2, 3]}])
def test_peers_and_incarnations_do_not_share_a_list(overrides):
    async def join(peer, contacts: list[int] = [0, 1]):  # noqa: B006
        contacts.append(peer.id)
        peer.record("contact_count", len(contacts))

    churn = {"mass_failure": {"share": 0.5, "start": "1s", "end": "2s"}}
    scenario = WORLD | {"duration": "3s", "churn": churn}
    records = whofriends.run(scenario, protocol=join, set=overrides).table("records")
    assert records["value"].to_list() == [3] * 5


def test_attack_calls_do_not_share_a_list():
    async def ask_last_peer(peer):
        return (await peer.ask([2], "count")).values[0] if peer.id < 2 else None

    def count_askers(question, view, askers=[]):  # noqa: B006
        askers.append(question.asker)
        return len(askers)

    scenario = WORLD | {"byzantine": [{"kind": count_askers, "peers": [2]}]}
    assert list(whofriends.run(scenario, protocol=ask_last_peer).outputs)[:2] == [1, 1]
