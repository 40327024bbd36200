"""`simpy` equals the reference engine for generated programs, faults and batching thresholds."""

import operator

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.sim.engines.generated_programs import (
    ACTIONS,
    act_at_random,
    inject_at_random,
    reply_at_random,
)
from whofriends.registry import REGISTRY
from whofriends.sim.coordinator.run import RunOptions, run_scenario
from whofriends.sim.runtime.setup import EngineTuning
from whofriends.sim.scenario.loader import load_scenario

SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)


def draw_ms(low, high):
    return st.integers(low, high).map("{}ms".format)


def draw_table(required=None, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional)


def draw_kind(name, **keys):
    return draw_table({"kind": st.just(name), **keys})


def draw_ring(peers, **keys):
    return draw_kind(
        "ring", peers=peers, spread=st.integers(2, 12), resolution=st.integers(1, 3), **keys
    )


SHARES = st.sampled_from([0.1, 0.3, 0.6])
LIFETIMES = draw_kind("exponential", mean=draw_ms(30, 300)) | draw_kind(
    "weibull", mean=draw_ms(30, 300), shape=st.just(0.6)
)
NETWORKS = draw_table(
    {
        "latency": draw_kind("constant", delay=draw_ms(1, 6))
        | draw_kind("uniform", min=draw_ms(1, 3), max=draw_ms(3, 25))
        | draw_kind("uniform", min=draw_ms(4, 8), max=draw_ms(8, 25))
        | draw_kind("lognormal", median=draw_ms(2, 9), sigma=st.just(1.0))
    },
    loss=SHARES,
    duplicate=SHARES,
    burst=draw_table({"share": SHARES, "length": draw_ms(1, 20)}),
    nat=draw_table({"share": SHARES, "timeout": draw_ms(1, 60)}),
)
FAULTS = {
    "churn": draw_table(
        {"uptime": LIFETIMES, "downtime": LIFETIMES.map(lambda table: table | {"mean": "15ms"})},
        leave=st.just("graceful"),
        rejoin=st.just("with-state"),
        flash_crowd=draw_table({"share": SHARES, "start": draw_ms(1, 50)}),
        mass_failure=draw_table({"share": SHARES, "start": draw_ms(0, 50)}, end=draw_ms(51, 90)),
    ),
    "partition": st.lists(
        draw_table(
            {"share": SHARES, "start": draw_ms(0, 40), "end": draw_ms(41, 99)},
            direction=st.sampled_from(["in", "out"]),
        ),
        max_size=2,
    ),
    "noise": draw_table(false_positive=st.just(0.05), false_negative=SHARES),
    "duration": draw_ms(20, 400),
    "timeline": draw_ms(7, 50),
    "script": st.just(inject_at_random),
    "trace": st.sampled_from([1, [0, 5]]),
}
TIMEOUTS = {"timeout": draw_ms(2, 40), "retries": st.integers(0, 2)}
# Small thresholds, so that small runs meet the batching, chunking and compaction of large ones.
TUNINGS = st.builds(
    EngineTuning,
    min_batch_messages=st.sampled_from([1, 1, 4, 24]),
    free_batched_topics=st.sampled_from([16, 16, 1]),
    min_topic_messages=st.just(1),
    max_backlog_calls=st.sampled_from([3, 1024]),
    tasks_per_chunk=st.sampled_from([2, 1024]),
    targets_per_chunk=st.sampled_from([8, 1000]),
    min_unsettled_requests=st.just(2),
    min_compaction_bytes=st.just(256),
)


def assert_engines_agree(scenario, tuning):
    actual, expected = (
        run_scenario(
            load_scenario(scenario, {"engine": name}, REGISTRY), REGISTRY, RunOptions(tuning=tuning)
        )
        for name in ("simpy", "simpy-exact")
    )
    assert actual.digest == expected.digest
    for key in ("time_ms", "messages", "traffic", "faults", "phases", "peers"):
        assert actual.summary[key] == expected.summary[key]
    for name in ("peers", "timeline", "trace")[: 2 + ("trace" in scenario)]:
        assert actual.table(name).equals(expected.table(name))
    counts = actual.summary["messages"]
    ended_count = counts["delivered"] + counts["lost"] + counts["in_flight"]
    assert counts["sent"] + counts["duplicated"] == ended_count


def draw_generated_scenario(networks):
    actions = st.sets(st.sampled_from(ACTIONS), max_size=12).map(
        lambda excluded: [action for action in ACTIONS if action not in excluded]
    )
    attack = draw_table(
        {"kind": st.just(reply_at_random), "share": st.just(0.2)}, start=draw_ms(0, 60)
    )
    return draw_table(
        {
            "seed": st.integers(0, 10**6),
            "world": draw_ring(st.integers(8, 14), outputs_are_links=st.just(False)),
            "protocol": draw_table(
                {"kind": st.just(act_at_random), "actions": actions, **TIMEOUTS}
            ),
            "network": networks,
        },
        byzantine=st.lists(attack, max_size=2),
        **FAULTS,
    )


@pytest.mark.slow
@settings(SEEDED, max_examples=250)
@given(draw_generated_scenario(NETWORKS), TUNINGS)
def test_generated_program_under_generated_faults(scenario, tuning):
    assert_engines_agree(scenario, tuning)


QUEUES = draw_table(
    bandwidth=st.sampled_from(
        ["20kB/s", {"download": "10kB/s"}, {"upload": "30kB/s", "download": "9kB/s"}]
    ),
    ordered=st.just(True),
)


@settings(SEEDED, max_examples=70)
@given(draw_generated_scenario(st.builds(operator.or_, NETWORKS, QUEUES)), TUNINGS)
def test_generated_program_with_link_queues(scenario, tuning):
    assert_engines_agree(scenario, tuning)


@st.composite
def draw_friends_protocol(draw):
    discovery = draw(st.sampled_from(["all", "given", "gossip", "sample"]))
    refine = draw(st.sampled_from(["paper", "case-study", "witness", "sharp", "robust"]))
    keys = {
        "kind": "friends",
        "discovery": discovery,
        "refine": refine,
        **draw(draw_table(TIMEOUTS)),
    }
    return keys | ({"polls": 10} if discovery == "sample" else {})


ATTACKS = [
    "random",
    "empty",
    "everyone",
    "mirror",
    "collude",
    "shift",
    "silent",
    "sybil",
    "malformed",
]


@pytest.mark.slow
@settings(SEEDED, max_examples=80)
@given(
    draw_table(
        {
            "seed": st.integers(0, 10**6),
            "world": draw_ring(st.integers(20, 45)),
            "protocol": draw_friends_protocol(),
            "network": NETWORKS,
        },
        byzantine=st.lists(
            draw_table(
                {"kind": st.sampled_from(ATTACKS), "share": st.just(0.15)},
                start=draw_ms(0, 60),
                victims=st.just(0.5),
            ),
            max_size=2,
        ),
        **FAULTS,
    ),
    TUNINGS,
)
def test_built_in_protocols_under_generated_faults(scenario, tuning):
    assert_engines_agree(scenario, tuning)
