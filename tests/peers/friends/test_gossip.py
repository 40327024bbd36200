import numpy as np

from whofriends.peers.api.peer import Peer


def test_gossip_finds_the_given_sets_with_few_polls(run_ring):
    gossip, given = (
        run_ring(1001, 30, 15, discovery=discovery, refine="none")
        for discovery in ("gossip", "given")
    )
    pairs = list(zip(gossip.outputs, given.outputs, strict=True))
    assert all(np.isin(actual, expected).all() for actual, expected in pairs)
    assert sum(len(actual) for actual, _ in pairs) > 0.975 * sum(
        len(expected) for _, expected in pairs
    )
    assert gossip.figures["messages.polls"] / 1001 < 230


def test_large_sets_skip_unlikely_leads_without_losing_near_friends(run_ring):
    gossip, given = (
        run_ring(1001, 100, 50, discovery=discovery, refine="none")
        for discovery in ("gossip", "given")
    )
    assert gossip["accuracy.rho"] > given["accuracy.rho"] - 0.001
    assert gossip["messages.polls"] / 1001 < 500


def test_random_polls_escape_an_eclipse_by_colluders(run_ring):
    attack = {"byzantine": [{"kind": "collude", "share": 0.2}]}
    gossip, given = (
        run_ring(1001, 30, 15, attack, discovery=discovery, refine="none")
        for discovery in ("gossip", "given")
    )
    assert gossip["accuracy.rho"] > 0.97 * given["accuracy.rho"]


def test_gossip_uses_the_membership_only_for_bootstrap_contacts(run_ring, monkeypatch):
    counts, sample = [], Peer.sample
    monkeypatch.setattr(Peer, "sample", lambda peer, n: counts.append(n) or sample(peer, n))
    monkeypatch.delattr(Peer, "everyone")
    monkeypatch.delattr(Peer, "given")
    result = run_ring(301, 20, 10, discovery="gossip", contacts=3)
    assert counts == [3] * 301
    assert result.figures["stages.discovery.accuracy.rho"] > 0.58


def test_one_round_finds_few_friends(run_ring):
    result = run_ring(301, 20, 10, discovery="gossip", rounds=1, refine="none")
    assert 0 < result.figures["accuracy.rho"] < 0.2
