import numpy as np
import pytest

import whofriends
from whofriends.protocol.base.errors import BadInput

KINDS = [
    "random",
    "empty",
    "everyone",
    "mirror",
    "collude",
    "shift",
    "lure",
    "silent",
    "sybil",
    "malformed",
]


def create_attack(kind, **keys):
    return {"byzantine": [{"kind": kind, "share": 0.2} | keys]}


def get_error(result):
    return result.figures["accuracy.error"]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "lure"])
def test_robust_error_is_bounded_under_attack(run_ring, kind):
    # In a small network, each sybil is also planted on many of the victim's friends.
    peers = 5001 if kind == "sybil" else 1001
    assert get_error(run_ring(peers, 100, 50, create_attack(kind), refine="robust")) <= (
        0.35 if kind == "shift" else 0.25
    )


@pytest.mark.slow
def test_builtin_liars_scenario_meets_its_target():
    keys = {"world.peers": 5001, "world.spread": 100, "world.resolution": 50}
    assert get_error(whofriends.run("ring-liars", set=keys | create_attack("collude"))) <= 0.25


@pytest.mark.parametrize("kind", ["mirror", "collude", "shift"])
@pytest.mark.parametrize(
    ("spread", "resolution", "socialness"), [(30, 15, 1.0), (60, 60, 1.0), (80, 40, [0.5, 1.0])]
)
def test_robust_tolerates_attacks_at_other_parameters(
    run_ring, kind, spread, resolution, socialness
):
    world = {"world.socialness": socialness}
    baseline, attacked = (
        run_ring(601, spread, resolution, world | overrides, refine="robust")
        for overrides in ({}, create_attack(kind))
    )
    assert get_error(attacked) < get_error(baseline) + 0.11


def test_lure_raises_robust_error(run_ring):
    assert 0.5 < get_error(run_ring(1001, 100, 50, create_attack("lure"), refine="robust")) < 0.7


@pytest.mark.parametrize("kind", ["mirror", "everyone", "collude"])
def test_paper_rule_accepts_nearly_every_attacker(run_ring, kind):
    assert (
        run_ring(601, 50, 25, create_attack(kind), refine="paper").figures["accuracy.liars"]
        > 0.9 * 120
    )


def test_witness_rejects_mirror_unless_it_notifies_victims(run_ring):
    def count_accepted_attackers(**keys):
        return run_ring(601, 50, 25, create_attack("mirror", **keys), refine="witness").figures[
            "accuracy.liars"
        ]

    baseline = run_ring(601, 50, 25, refine="witness").figures["accuracy.links"]
    assert count_accepted_attackers(topics=["friends"]) == pytest.approx(0.2 * baseline, rel=0.1)
    assert count_accepted_attackers(topics=["named"], naming=True) > 0.9 * 120


def test_attack_affects_only_victims_after_its_start(run_ring):
    def get_tau(**keys):
        result = run_ring(301, 20, 10, create_attack("mirror", **keys), refine="paper")
        return result.peers["tau"].to_numpy()

    assert np.flatnonzero(get_tau(victims=[5, 7]) > 2).tolist() == [5, 7]
    assert np.nanmax(get_tau(start="1min")) < 2


@pytest.mark.parametrize("discovery", ["all", "given"])
def test_sybils_pass_their_victims_polls(run_ring, discovery):
    baseline, attacked = (
        run_ring(301, 20, 10, overrides, discovery=discovery, refine="none")
        for overrides in (
            {},
            {"byzantine": [{"kind": "sybil", "peers": list(range(30)), "planted": 1.0}]},
        )
    )
    for expected, actual in list(zip(baseline.outputs, attacked.outputs, strict=True))[30:]:
        assert (actual < 30).sum() >= 19
        assert np.array_equal(actual[actual >= 30], expected[expected >= 30])


def test_silent_attackers_send_nothing(run_ring):
    result = run_ring(101, 10, 5, create_attack("silent"), discovery="all", refine="sharp")
    assert result.figures["accuracy.liars"] == 0
    assert result.peers.filter(~result.peers["honest"])["sent"].sum() == 0


@pytest.mark.parametrize(
    "protocol",
    [
        {"refine": "paper", "candidates": "two-hops", "socialness": "estimated"},
        {"refine": "witness", "socialness": "estimated"},
        {"refine": "sharp"},
        {"refine": "likelihood"},
        {"refine": "robust", "discovery": "gossip", "rounds": 3},
        {"kind": "vicinity", "rounds": 3},
    ],
    ids=lambda protocol: protocol.get("refine", "vicinity"),
)
def test_combined_attacks_give_the_same_result_on_both_engines(run_ring, protocol):
    kinds = [*KINDS, "boundary-swap", "independent-sybil"]
    attacks = [{"kind": kind, "share": 0.04} for kind in kinds]
    attacks[0] |= {"victims": 0.5}
    attacks[2] |= {"start": "1s"}
    fast, exact = (
        run_ring(75, 10, 5, {"byzantine": attacks, "engine": engine}, **protocol)
        for engine in ("simpy", "simpy-exact")
    )
    assert fast.summary["digest"] == exact.summary["digest"]
    assert fast.summary["messages"] == exact.summary["messages"]
    for peer in np.flatnonzero(fast.peers["honest"]):
        output = fast.outputs[peer]
        assert peer not in output
        assert (np.diff(output, prepend=-1, append=75) > 0).all()


def test_infeasible_attacks_are_rejected(run_ring):
    edges = {"kind": "edges", "path": np.array([(u, (u + 1) % 10) for u in range(10)])}
    with pytest.raises(BadInput, match="shift needs distances"):
        whofriends.run({"world": edges, "protocol": {"kind": "friends"}} | create_attack("shift"))
    with pytest.raises(BadInput, match="needs `victims`"):
        run_ring(30_001, 2, 1, create_attack("everyone"))
