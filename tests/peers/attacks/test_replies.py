"""The messages of Byzantine peers, as received by a victim that only sends requests."""

from functools import partial
from typing import get_args

import numpy as np
import pytest

import whofriends
from whofriends.peers.attacks.friends.base import Topic
from whofriends.peers.friends import topics

POPULATION, SPREAD, RESOLUTION = 1001, 40, 20
ATTACKERS = list(range(0, POPULATION, 5))
VICTIM = 502
ONE_WAY_TOPICS = [topics.NAMED, topics.MET]
REQUEST_TOPICS = [topic for topic in get_args(Topic) if topic not in ONE_WAY_TOPICS]


def collect_replies(kind, observe, **keys):
    """Return the result of `observe(peer)` at the victim. Ids are positions."""
    observations = []

    async def run_peer(peer):
        for topic in REQUEST_TOPICS:
            peer.publish(topic, "true value")
        if peer.id in ATTACKERS:
            peer.tell(peer.given(), topics.NAMED)
        if peer.id == VICTIM:
            observations.append(await observe(peer))

    world = {"kind": "ring", "peers": POPULATION, "spread": SPREAD, "resolution": RESOLUTION}
    attack = {"kind": kind, "peers": ATTACKERS, "victims": [VICTIM]} | keys
    whofriends.run({"world": world | {"shuffle": False}, "byzantine": [attack]}, protocol=run_peer)
    return observations[0]


def collect_reported_sets(kind):
    async def observe(peer):
        return peer.given().tolist(), dict(await peer.ask(ATTACKERS, topics.FRIENDS))

    return collect_replies(kind, observe)


def test_every_protocol_topic_can_be_falsified():
    protocol_topics = {value for name, value in vars(topics).items() if name.isupper()}
    assert set(get_args(Topic)) == protocol_topics - {
        topics.GOODBYE
    }  # which concerns only its sender


@pytest.mark.parametrize(
    "kind", ["random", "empty", "everyone", "mirror", "collude", "shift", "lure", "sybil"]
)
def test_no_request_gets_the_true_value(kind):
    async def observe(peer):
        return [(await peer.ask(ATTACKERS[95:105], topic)).values for topic in REQUEST_TOPICS]

    for values in collect_replies(kind, observe):
        assert len(values) == 10
        assert not any(isinstance(value, str) for value in values)


@pytest.mark.parametrize("kind", ["random", "shift"])
def test_forged_sets_have_honest_size_statistics(kind):
    sets = collect_reported_sets(kind)[1]
    for attacker, ids in sets.items():
        assert attacker not in ids
        assert (np.diff(ids) > 0).all()
    assert len({ids.tobytes() for ids in sets.values()}) == len(ATTACKERS)
    sizes = [len(ids) for ids in sets.values()]
    assert np.mean(sizes) == pytest.approx(SPREAD - 1, abs=1.2)
    assert np.std(sizes) == pytest.approx(np.sqrt(SPREAD / 2), rel=0.2)


def test_shifted_sets_follow_eq_1_around_a_point_one_resolution_away():
    members = np.concatenate(list(collect_reported_sets("shift")[1].values()))
    centre = np.median(members)
    assert abs(centre - VICTIM) == pytest.approx(RESOLUTION, abs=1)
    assert np.abs(members - centre).mean() == pytest.approx(SPREAD / 2, rel=0.06)


def test_colluders_mirror_as_candidates_and_report_far_attackers_as_voters():
    friends, sets = collect_reported_sets("collude")
    far_attackers = [attacker for attacker in ATTACKERS if abs(attacker - VICTIM) > RESOLUTION]
    nearest_far_attackers = sorted(
        sorted(far_attackers, key=lambda attacker: abs(attacker - VICTIM))[: SPREAD - 1]
    )
    assert set(friends) & set(ATTACKERS)
    for attacker, ids in sets.items():
        assert ids.tolist() == (nearest_far_attackers if attacker in friends else friends)


def test_attackers_notify_their_claimed_friends():
    async def observe(peer):
        await peer.sleep("1s")
        return set(peer.inbox(topics.NAMED).senders.tolist()), set(peer.given().tolist())

    honest, friends = collect_replies("mirror", observe)
    assert 0 < len(honest) < 20
    assert (
        collect_replies("everyone", observe)[0]
        == collect_replies("mirror", observe, naming=True)[0]
        == set(ATTACKERS)
    )
    assert collect_replies("empty", observe)[0] == set()
    sybils, victim_set = collect_replies("sybil", observe)
    assert len(sybils) == 20
    assert victim_set == friends | sybils


@pytest.mark.parametrize("flaw", ["wrong-type", "unknown-ids", "repeated-ids"])
def test_malformed_replies_count_as_empty_lists(flaw):
    async def observe(peer):
        answers = await peer.ask([*ATTACKERS[:60:2], 7, 8], "anything")
        return len(answers), answers.lists.lengths.sum(), sum(v is not None for v in answers.values)

    reply_count, id_count, non_null_count = collect_replies("malformed", observe, flaws=[flaw])
    assert (reply_count, id_count) == (32, 0)
    assert non_null_count > 20


@pytest.mark.parametrize(
    "kind", ["random", "everyone", "mirror", "collude", "shift", "lure", "sybil", "malformed"]
)
def test_mutating_a_reply_does_not_change_later_replies(kind):
    def mutate_value(value):
        if isinstance(value, np.ndarray) and value.flags.writeable:
            value[...] = 0
        elif isinstance(value, list | dict):
            value.clear()

    async def collect_values(peer, is_mutating):
        received = []
        for topic in REQUEST_TOPICS * 3:
            values = (await peer.ask(ATTACKERS[90:110], topic)).values
            received.append(repr(values))
            for value in values if is_mutating else []:
                mutate_value(value)
        return received

    mutated, expected = (
        collect_replies(kind, partial(collect_values, is_mutating=flag)) for flag in (True, False)
    )
    assert mutated == expected
