import math
import tomllib

import numpy as np
import pytest
from scipy import stats

import whofriends
from whofriends.registry import REGISTRY
from whofriends.sim.scenario.loader import load_scenario

LOGNORMAL_P99_MS = stats.lognorm(s=1.0, scale=100).ppf(0.99)


def load_timeout_ms(latency, **overrides):
    scenario = load_scenario("ring", {"network.latency": latency, **overrides}, REGISTRY)
    stored = load_scenario(tomllib.loads(scenario.to_toml()), {}, REGISTRY)
    assert stored.stated_timeouts == ("protocol",)
    assert stored.protocol.timeout == scenario.protocol.timeout
    return scenario.protocol.timeout


@pytest.mark.parametrize(
    ("latency", "expected_ms"),
    [
        (None, 1000),
        ({"kind": "constant", "delay": "500ms"}, 1000),
        ({"kind": "constant", "delay": "600ms"}, 1200),
        ({"kind": "constant", "delay": "1d"}, 86_400_000),
        ({"kind": "uniform", "min": "1ms", "max": "2s"}, 2 * 1980),
        (
            {"kind": "lognormal", "median": "100ms", "sigma": 1.0},
            pytest.approx(2 * LOGNORMAL_P99_MS, abs=3),
        ),
    ],
)
def test_default_timeout_is_twice_the_99th_percentile(latency, expected_ms):
    assert load_timeout_ms(latency) == expected_ms


def test_default_timeout_of_a_matrix_excludes_the_diagonal(tmp_path):
    round_trips_ms = 2 * np.random.default_rng(1).integers(1, 3000, (20, 20))
    np.fill_diagonal(round_trips_ms, 0)
    np.savetxt(tmp_path / "rtt.csv", round_trips_ms, "%d", ",")
    ordered = sorted(round_trips_ms[round_trips_ms > 0])
    latency = {"kind": "matrix", "path": tmp_path / "rtt.csv", "unit": "ms"}
    assert load_timeout_ms(latency) == ordered[math.ceil(0.99 * len(ordered)) - 1]


def test_stated_timeout_is_kept_even_if_it_equals_the_minimum_default():
    latency = {"kind": "constant", "delay": "600ms"}
    assert load_timeout_ms(latency, **{"Protocol.Timeout": "1s"}) == 1000


@pytest.mark.parametrize(
    "engine", ["simpy", "simpy-exact", pytest.param("mqtt", marks=pytest.mark.broker)]
)
def test_requests_succeed_under_high_latency_with_the_default_timeout(engine):
    async def count_answers(peer):
        peer.publish("id", peer.id)
        return len((await peer.ask([1 - peer.id], "id", retries=0)).values)

    scenario = {
        "world": {"kind": "plain", "peers": 2},
        "network": {"latency": {"kind": "constant", "delay": "600ms"}},
    }
    assert list(whofriends.run(scenario, protocol=count_answers, engine=engine).outputs) == [1, 1]
