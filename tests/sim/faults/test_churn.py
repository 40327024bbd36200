from collections import defaultdict

import numpy as np
import pytest
from scipy import integrate, special, stats

HORIZON_MS = 6000
DISTRIBUTIONS = {
    "exponential": ({}, lambda mean: stats.expon(scale=mean)),
    "weibull": ({"shape": 0.6}, lambda m: stats.weibull_min(0.6, scale=m / special.gamma(8 / 3))),
    "pareto": ({"shape": 1.7}, lambda mean: stats.pareto(1.7, scale=mean * 0.7 / 1.7)),
}


@pytest.fixture
def measure_transitions(simulate):
    """Return every peer's alternating join and departure times, as it observes them."""

    def run_and_measure(peers, duration, **churn):
        times = defaultdict(list)

        async def program(peer):
            times[peer.id].append(peer.now)
            peer.on_leave(lambda: times[peer.id].append(peer.now))

        result = simulate(program, peers, duration=duration, churn={"leave": "graceful", **churn})
        return [times[peer] for peer in range(peers)], result

    return run_and_measure


@pytest.fixture
def measure_online(simulate):
    """Return the set of online peers at every time in `times_ms`."""

    def run_and_measure(peers, times_ms, **churn):
        online_sets = []

        async def do_nothing(peer):
            pass

        async def script(run):
            for time_ms in times_ms:
                await run.sleep_until(time_ms)
                online_sets.append(set(run.online.tolist()))

        duration = f"{times_ms[-1] + 1}ms"
        return online_sets, simulate(
            do_nothing, peers, duration=duration, script=script, churn=churn
        )

    return run_and_measure


@pytest.mark.parametrize(
    "engine", ["simpy"]
)  # the coordinator schedules churn equally for all engines
@pytest.mark.parametrize("kind", DISTRIBUTIONS)
def test_intervals_follow_distribution_from_stationary_start(
    measure_transitions, assert_rate, kind
):
    keys, distribution = DISTRIBUTIONS[kind]
    up, down = ({"kind": kind, "mean": mean, **keys} for mean in ("1500ms", "1s"))
    times, result = measure_transitions(2500, f"{HORIZON_MS}ms", uptime=up, downtime=down)
    assert result["faults.leaves"] == sum(len(row) // 2 for row in times)
    assert result["faults.joins"] == sum(time > 0 for row in times for time in row[::2])
    for time_ms in (0, 100, 1000, HORIZON_MS):
        assert_rate(sum(np.searchsorted(t, time_ms, "right") % 2 for t in times), len(times), 0.6)

    padded = [[*row, np.inf, np.inf, np.inf] for row in times]
    starts_up = [row for row in padded if row[0] == 0]
    starts_down = [row for row in padded if row[0] > 0]
    for mean, residuals, following in (
        (1500, [row[1] for row in starts_up], [row[:2] for row in starts_down]),
        (1000, [row[0] for row in starts_down], [row[1:3] for row in starts_up]),
    ):
        lengths = np.array([end - start for start, end in following if start <= HORIZON_MS / 2])
        for length in (100, 500, 800, 1500, 3000):
            assert_rate((lengths <= length).sum(), len(lengths), distribution(mean).cdf(length))
            # The residual of an interval in progress has the equilibrium distribution.
            expected_fraction = integrate.quad(distribution(mean).sf, 0, length)[0] / mean
            assert_rate((np.array(residuals) <= length).sum(), len(residuals), expected_fraction)


def test_no_peer_rejoins_without_downtime(measure_online, assert_rate):
    online_sets, result = measure_online(
        1000, [0, 500, 2000], uptime={"kind": "exponential", "mean": "1s"}
    )
    assert len(online_sets[0]) == 1000 and online_sets[2] <= online_sets[1]
    assert_rate(len(online_sets[1]), 1000, np.exp(-0.5))
    assert_rate(len(online_sets[2]), 1000, np.exp(-2))
    assert result["faults.crashes"] == 1000 - result["peers.online"]


def test_longer_duration_extends_same_schedule(measure_transitions):
    distribution = {"kind": "weibull", "mean": "1s", "shape": 0.7}
    short, long = (
        measure_transitions(30, end, uptime=distribution, downtime=distribution)[0]
        for end in ("3s", "9s")
    )
    assert short == [[time for time in row if time <= 3000] for row in long]


def test_flash_crowd_joins_at_its_start(measure_online):
    online_sets, result = measure_online(
        50, [0, 1999, 2000], flash_crowd={"start": "2s", "share": 0.8}
    )
    assert list(map(len, online_sets)) == [10, 10, 50]
    assert result["faults.flash_crowd"] == 40


def test_mass_failure_lasts_from_start_until_end(measure_online):
    failure = {"start": "1s", "end": "2s", "share": 0.3}
    online_sets, result = measure_online(50, [999, 1000, 1999, 2000], mass_failure=failure)
    assert list(map(len, online_sets)) == [50, 35, 35, 50]
    assert result["faults.mass_failure"] == 15


def test_mass_failure_combines_with_churn(measure_online, assert_rate):
    distribution, failure = (
        {"kind": "exponential", "mean": "1s"},
        {"start": "1s", "end": "2s", "share": 0.6},
    )
    online_sets, _ = measure_online(
        1000,
        [999, 1000, 1999, 2000],
        uptime=distribution,
        downtime=distribution,
        mass_failure=failure,
    )
    for peers, eligible_count in zip(online_sets, [1000, 400, 400, 1000], strict=True):
        assert_rate(len(peers), eligible_count, 0.5)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("trace.csv", "peer,up,down\n0,0,1.5\n0,2,4\n2,3,9\n"),
        ("trace.avt", "0 2 0 1.5 2 4\n2 1 3 9\n"),
    ],
)
def test_trace_applies_to_named_peers(measure_transitions, tmp_path, name, content):
    (path := tmp_path / name).write_text(content)
    times, _ = measure_transitions(3, "5s", trace=str(path))
    assert times == [[0, 1500, 2000, 4000], [0], [3000]]


def test_unknown_hosts_are_assigned_evenly(measure_transitions, tmp_path):
    (path := tmp_path / "trace.csv").write_text("oslo,0,1\nrome,2,\n")
    times, _ = measure_transitions(6, "5s", trace=str(path))
    assert sorted(times) == [[0, 1000]] * 3 + [[2000]] * 3


@pytest.fixture
def outage_trace(tmp_path):
    """A trace in which peer 0 is down from 1 s to 2 s."""
    (path := tmp_path / "outage_trace.csv").write_text("0,0,1\n0,2,\n")
    return str(path)


@pytest.mark.parametrize(("leave", "goodbye_count"), [("crash", 0), ("graceful", 1)])
def test_on_leave_runs_only_for_graceful_departure(simulate, outage_trace, leave, goodbye_count):
    async def program(peer):
        peer.on_leave(lambda: peer.tell(peer.everyone, "bye"))
        await peer.sleep("1.5s")
        return len(peer.inbox("bye"))

    result = simulate(program, duration="1.8s", churn={"trace": outage_trace, "leave": leave})
    assert result.outputs == [None, goodbye_count]
    assert result["faults"] == {"leaves" if goodbye_count else "crashes": 1}


def test_message_is_lost_if_receiver_is_down_on_arrival(simulate, outage_trace):
    received = []

    async def program(peer):
        while peer.id == 0:
            received.append((await peer.receive()).value)
        for time_ms in (949, 950, 1949, 1950):
            await peer.sleep_until(time_ms)
            peer.send(0, "sent at", time_ms)

    result = simulate(program, duration="3s", churn={"trace": outage_trace})
    assert received == [949, 1950]
    assert result["faults.offline"] == 2


@pytest.mark.parametrize(("rejoin", "expected"), [("fresh", None), ("with-state", "kept")])
def test_rejoin_keeps_state_only_if_configured(simulate, outage_trace, rejoin, expected):
    observed = []

    async def program(peer):
        if peer.id == 1:
            for time in ("1.5s", "2.5s"):
                await peer.sleep_until(time)
                observed.append((await peer.ask([0], "note", timeout=200, retries=0)).values)
        elif peer.incarnation:
            observed.append(peer.memory.get("note"))
        else:
            peer.memory["note"] = "kept"
            peer.publish("note", "kept")
            peer.report("kept")

    result = simulate(program, duration="3s", churn={"trace": outage_trace, "rejoin": rejoin})
    assert observed == [[], expected, [expected]]
    assert result.outputs[0] == expected


def test_trace_is_read_with_column_options(measure_transitions, tmp_path):
    (path := tmp_path / "trace.csv").write_bytes("é,1.0,2,4\n".encode("cp1252"))
    columns = {"encoding": "cp1252", "skip": [1]}
    times, _ = measure_transitions(2, "5s", trace=str(path), columns=columns)
    assert times == [[0], [2000, 4000]]
