"""A user's quantile function as a latency or a lifetime, and the jitter of a latency matrix."""

import math

import numpy as np
import pytest
from scipy import stats

import whofriends
from whofriends import BadInput
from whofriends.registry import REGISTRY
from whofriends.sim.faults.intervals import sample_transitions
from whofriends.sim.scenario.loader import load_scenario

MATRIX = {"kind": "matrix", "path": [[0, 10], [70, 0]], "unit": "ms", "round_trip": False}


def describe_quantiles(function):
    return {"kind": "quantile", "function": function}


@pytest.fixture
def sample_delays(simulate):
    """Return a function that measures the delays of 2,000 messages in each direction."""

    async def program(peer):
        for _ in range(2000):
            peer.send(1 - peer.id, "hello")
        return [await peer.receive() and peer.now for _ in range(2000)]

    return lambda latency: np.array(simulate(program, network={"latency": latency}).outputs)


def test_delays_follow_the_quantile_function(sample_delays):
    delays = sample_delays(describe_quantiles(lambda p: 100 - 500 * math.log(1 - p)))
    assert stats.kstest(delays.ravel(), stats.expon(100, 500).cdf).pvalue > 0.001


def test_jitter_is_uniform_and_added_to_the_cell(sample_delays):
    for delays, cell in zip(
        sorted(sample_delays(MATRIX | {"jitter": "19ms"}), key=min), (10, 70), strict=True
    ):
        values, counts = np.unique(delays, return_counts=True)
        assert values.tolist() == list(range(cell, cell + 20))
        assert stats.chisquare(counts).pvalue > 0.001


def test_bounds_and_default_timeout_include_the_jitter():
    cells = np.random.default_rng(1).integers(5, 900, (9, 9))
    latency = MATRIX | {"path": cells, "jitter": "400ms"}
    scenario = load_scenario("ring", {"network.latency": latency}, REGISTRY)
    sums = np.add.outer(cells[~np.eye(9, dtype=bool)], np.arange(401))
    assert scenario.protocol.timeout == 2 * np.quantile(sums, 0.99, method="inverted_cdf")
    delays = scenario.network.latency.build_distribution(9, 1)
    assert (delays.get_min_ms(), delays.get_max_ms()) == (cells.min(), cells.max() + 400)


def test_sessions_follow_the_quantile_function_from_a_stationary_start(assert_rate):
    churn = {
        "uptime": describe_quantiles(lambda p: 1000 if p < 0.75 else 9000),
        "downtime": describe_quantiles(lambda p: 1000),
    }
    settings = load_scenario("ring", {"churn": churn}, REGISTRY).churn
    peers, times = sample_transitions(settings.uptime, settings.downtime, 2000, 1, 60_000)
    for time_ms in (0, 1500, 50_000):  # online for a mean of 3 s out of every 4 s
        is_online = np.bincount(peers[times <= time_ms], minlength=2000) % 2 == 0
        assert_rate(is_online.sum(), 2000, 0.75)
    # A peer that starts offline has transitions at 0, at its join, and at its departure.
    lengths = [np.diff(times[peers == peer])[1] for peer in peers[times == 0]]
    assert set(lengths) == {1000, 9000}
    assert_rate(lengths.count(9000), len(lengths), 0.25)


@pytest.mark.parametrize("key", ["network.latency", "churn.uptime"])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p: 100 - p, "must not decrease, but returns 100 at"),
        (lambda p: p - 0.5, "must return milliseconds from 0 to"),
        (lambda p: math.inf if p > 0.9 else 1, "got inf for the probability 0.9"),
        (lambda p: math.nan, "got nan"),
        (lambda p: 1e12, "got 1000000000000.0"),
        (lambda p: "5ms", "got '5ms'"),
        (lambda p: math.log(-p), "(?s:ValueError.*test_quantiles.py)"),
        (lambda: 5, "takes 0 positional arguments"),
    ],
)
def test_invalid_quantile_function_is_rejected(key, function, message):
    with pytest.raises(BadInput, match=f"{key}.function: .*{message}"):
        whofriends.run("ring", set={key: describe_quantiles(function)})
