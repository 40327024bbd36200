"""The mqtt engine returns the same results as the simulated ones, with one or several workers."""

import random
from pathlib import Path

import pytest

import whofriends
from whofriends.sim.live.worker import Worker

pytestmark = pytest.mark.broker

GENERATED = Path(__file__).parents[1] / "engines" / "generated_programs.py"
RING = {"world.peers": 121, "world.spread": 20, "world.resolution": 10}
GIVEN = RING | {"protocol.discovery": "given"}
PLANTED = {"world.peers": 200, "world.objects": 256, "world.distance": 4}
BUILT_IN_CASES = {
    "paper": ("ring", RING | {"world.peers": 61, "protocol.refine": "paper"}),
    "witness": ("ring", GIVEN | {"protocol.refine": "witness"}),
    "sharp": ("ring", GIVEN | {"protocol.refine": "sharp"}),
    "ratings": ("ratings", {"world.users": 60, "world.items": 100, "world.ratings": 2000}),
    "algorithm-s": ("planted", PLANTED | {"protocol.kind": "algorithm-s"}),
    "vote": ("planted", PLANTED | {"protocol.kind": "vote"}),
    "billboard faults": ("planted-liars", PLANTED | {"network.loss": 0.3, "noise.probes": 0.01}),
}


def assert_same_results(live, simulated):
    assert live.digest == simulated.digest
    for key in live.summary.keys() - {"engine", "live", "notes"}:
        assert live.summary[key] == simulated.summary[key], key
    assert set(simulated.summary["notes"]) <= set(live.summary["notes"])
    assert live.peers.equals(simulated.peers)
    assert live.timeline.equals(simulated.timeline)
    assert "dropped" not in live.summary["live"]


@pytest.mark.parametrize("name", BUILT_IN_CASES)
def test_built_in_protocol_matches_the_default_engine(name, run_with_workers):
    scenario, keys = BUILT_IN_CASES[name]
    simulated = whofriends.run(scenario, set=keys)
    for live in (
        whofriends.run(scenario, set=keys, engine="mqtt"),
        run_with_workers(scenario, set=keys),
    ):
        assert_same_results(live, simulated)
        # Every message crossed the broker, even those within one worker.
        assert live.figures["live.messages"] >= max(1, live.figures["messages.delivered"])


def generate_scenario(seed):
    draw = random.Random(seed)

    def draw_subset(**keys):
        return {key: value for key, value in keys.items() if draw.random() < 0.5}

    def draw_ms(low, high):
        return f"{draw.randint(low, high)}ms"

    latency = {"kind": "uniform", "min": draw_ms(1, 8), "max": draw_ms(8, 25)}
    churn = {
        "uptime": {"kind": "exponential", "mean": draw_ms(50, 300)},
        "downtime": {"kind": "exponential", "mean": "15ms"},
        **draw_subset(
            leave="graceful", rejoin="with-state", flash_crowd={"share": 0.3, "start": "30ms"}
        ),
    }
    return {
        "seed": seed,
        "world": {
            "kind": "ring",
            "peers": 12,
            "spread": 6,
            "resolution": 2,
            "outputs_are_links": False,
        },
        "protocol": {
            "kind": f"{GENERATED}:act_at_random",
            "timeout": draw_ms(5, 40),
        },
        "network": {"latency": latency}
        | draw_subset(
            loss=0.1,
            duplicate=0.2,
            bandwidth={"upload": "20kB/s", "download": "9kB/s"},
            ordered=True,
            nat={"share": 0.3, "timeout": draw_ms(1, 60)},
        ),
        **draw_subset(
            timeline=draw_ms(20, 50),
            churn=churn,
            partition=[{"share": 0.3, "start": draw_ms(0, 40), "end": draw_ms(41, 99)}],
            byzantine=[
                {"kind": f"{GENERATED}:reply_at_random", "share": 0.2, "start": draw_ms(0, 60)}
            ],
            noise={"false_positive": 0.05},
            duration=draw_ms(50, 300),
            script=f"{GENERATED}:inject_at_random",
        ),
    }


@pytest.mark.parametrize("seed", range(16))
def test_generated_program_under_generated_faults(seed, run_with_workers):
    scenario = generate_scenario(seed)
    simulated = whofriends.run(scenario, engine="simpy-exact")
    assert_same_results(whofriends.run(scenario, engine="mqtt"), simulated)
    assert_same_results(
        run_with_workers(scenario, [Worker] * (2 + seed % 2), [GENERATED]), simulated
    )
