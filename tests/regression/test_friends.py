"""Regression tests of the friends protocol, written with `whofriends.testing`."""

import numpy as np
import pytest

RING = {
    "world": {"kind": "ring", "peers": 301, "spread": 30, "resolution": 15},
    "protocol": {"kind": "friends", "discovery": "given"},
}
SMALL_RING = {"world.peers": 61, "world.spread": 10, "world.resolution": 5}
FAULTS = {
    "protocol.timeout": "1s",  # below the default for this latency, so that some replies are late
    "network": {"loss": 0.1, "latency": {"kind": "lognormal", "median": "100ms", "sigma": 1.0}},
    "churn.mass_failure": {"start": "2s", "share": 0.1},
    "byzantine": [{"kind": "collude", "share": 0.1}],
}
parametrize_refinement = pytest.mark.parametrize(
    "refine", ["paper", "witness", "sharp", "robust", "likelihood"]
)


def assert_outputs_are_peer_sets(moment):
    for peer, friends in moment.reports.items():
        assert peer not in friends
        assert len(np.unique(friends)) == len(friends)
        assert np.all((friends >= 0) & (friends < moment.world.size))


@pytest.mark.parametrize(
    ("refine", "error", "messages"),
    [
        ("paper", 0.52, 600),
        ("witness", 0.52, 95),
        ("sharp", 0.2, 230),
        ("robust", 0.28, 165),
        ("likelihood", 0.15, 165),
    ],
)
def test_accuracy_and_traffic(lab, refine, error, messages):
    trial = lab.run(RING, set={"protocol.refine": refine})
    trial.expect("accuracy.error", at_most=error)
    trial.expect("messages.sent", at_most=messages, per_peer=True)
    trial.expect_golden()


@parametrize_refinement
@pytest.mark.engines("simpy", "simpy-exact")
def test_outputs_under_faults(lab, refine):
    overrides = SMALL_RING | FAULTS | {"protocol.refine": refine}
    lab.run(RING, set=overrides, invariant=assert_outputs_are_peer_sets, every="1s").expect_golden()


@pytest.mark.broker
@pytest.mark.engines("simpy", "mqtt")
def test_outputs_live(lab):
    lab.run(RING, set=SMALL_RING | {"protocol.refine": "witness"}).expect_golden()


def test_mirror_attack_defeats_paper_but_not_robust(lab):
    attack = {"byzantine": [{"kind": "mirror", "share": 0.2}]}
    lab.run(RING, set=attack | {"protocol.refine": "paper"}).expect("accuracy.error", at_least=1.5)
    lab.run(RING, set=attack | {"protocol.refine": "robust"}).expect("accuracy.error", at_most=0.5)


@parametrize_refinement
def test_fault_search_finds_no_counterexample(lab, refine):
    overrides = SMALL_RING | {"protocol.refine": refine}
    lab.search(RING, set=overrides, invariant=assert_outputs_are_peer_sets, every="3s", tries=12)
