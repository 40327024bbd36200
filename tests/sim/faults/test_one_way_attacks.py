"""`silent` and `malformed` act on `send` and `tell`."""

import numpy as np
import pytest

import whofriends
from whofriends.testing import Counterexample, Lab

ENGINES = ["simpy", "simpy-exact", pytest.param("mqtt", marks=pytest.mark.broker)]


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


async def count_intact_messages(peer):
    """Peer 0 sends to each peer twice at 0 s and at 1 s. Return [intact count, total count]."""
    for second in range(2 * (peer.id == 0)):
        await peer.sleep_until(1000 * second)
        peer.tell(peer.everyone, "vote", "intact")
        for target in range(1, peer.population):
            peer.send(target, "vote", "intact", size=100)
    await peer.sleep_until("2s")
    values = peer.inbox("vote").values
    return [sum(type(value) is str and value == "intact" for value in values), len(values)]


@pytest.mark.parametrize("network", [{}, {"bandwidth": "10MB/s"}], ids=["unlimited", "limited"])
@pytest.mark.parametrize(("kind", "expected"), [("silent", [2, 2]), ("malformed", [2, 4])])
def test_only_messages_to_victims_after_the_start_are_affected(simulate, kind, expected, network):
    attack = {"kind": kind, "peers": [0], "victims": [1, 3], "start": "500ms"}
    result = simulate(count_intact_messages, 5, byzantine=[attack], network=network)
    assert result.outputs[1:] == [expected, [4, 4], expected, [4, 4]]
    assert result["faults.lies"] == 4
    assert not any("byzantine.0 never fired" in note for note in result["notes"])


def test_attack_that_sends_to_no_victim_never_fires(simulate):
    attack = {"kind": "malformed", "peers": [1], "victims": [2]}
    result = simulate(count_intact_messages, 3, byzantine=[attack])
    assert "lies" not in result["faults"]
    assert any("byzantine.0 never fired" in note for note in result["notes"])


def test_malformed_values_have_the_selected_flaw_and_differ_between_victims(simulate):
    async def program(peer):
        if peer.id == 0:
            return peer.tell(peer.everyone, "ids", [1, 2])
        return np.asarray((await peer.receive()).value).tolist()

    attack = {"kind": "malformed", "peers": [0], "flaws": ["repeated-ids"]}
    values = simulate(program, 7, byzantine=[attack]).outputs[1:]
    assert all(len(set(value)) < len(value) for value in values)
    assert len(set(map(tuple, values))) == 3


@pytest.mark.parametrize("protocol", [{"refine": "witness"}, {"discovery": "gossip", "rounds": 3}])
def test_built_in_notifications_ignore_malformed_values(protocol):
    """`named`, `met` and `goodbye` carry no value, and must be read as if they had none."""
    scenario = {
        "world": {"kind": "ring", "peers": 61, "spread": 10, "resolution": 5},
        "protocol": {"kind": "friends"} | protocol,
        "byzantine": [{"kind": "malformed", "share": 0.2}],
    }
    result = whofriends.run(scenario)
    assert result["faults.lies"] > 0
    assert result.digest == whofriends.run(scenario, engine="simpy-exact").digest


def test_fault_search_finds_a_protocol_that_trusts_one_way_values():
    async def sum_votes(peer):
        peer.tell(peer.everyone, "vote", 1)
        await peer.phase("vote")
        return sum(map(int, peer.inbox("vote").values))

    with pytest.raises(Counterexample, match="malformed"):
        Lab().search(
            {"world": {"kind": "plain", "peers": 20}}, protocol=sum_votes, faults=["liars"]
        )
