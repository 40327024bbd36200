"""Percentiles of recorded values, against NumPy."""

import numpy as np
import polars as pl
import pytest

from whofriends.sim.results.percentiles import compute_prefix_percentiles


@pytest.mark.parametrize("length", [1, 2, 7, 8, 9, 300])
def test_every_prefix_matches_numpy(length):
    values = np.random.default_rng(length).integers(-20, 20, length) / 4
    values[250:251] = np.nan
    percents = [0, 50, 99, 100]
    actual = compute_prefix_percentiles(values, np.arange(length + 1), percents)
    expected = [np.percentile(values[: count + 1], percents) for count in range(length)]
    np.testing.assert_allclose(actual, [[np.nan] * 4, *expected], atol=1e-12)


def test_summary_and_timeline_match_the_honest_records(simulate):
    async def program(peer):
        while True:
            await peer.sleep(int(peer.random.integers(300, 900)))
            peer.record("delay", peer.random.exponential())

    keys = {
        "group": [{"name": "a", "share": 0.5}],
        "byzantine": [{"kind": "malformed", "share": 0.3}],
    }
    result = simulate(program, 20, duration="5s", **keys)
    honest = result.table("records").filter("honest")
    members = honest.join(result.peers.filter(pl.col("group") == "a"), "peer", "semi")
    for prefix, records in (("", honest), ("groups.a.", members)):
        keys = [f"{prefix}records.delay.p{percent}" for percent in (50, 90, 99)]
        assert [result[key] for key in keys] == list(np.percentile(records["value"], [50, 90, 99]))
        for time_ms, *actual in result.timeline.select("time_ms", *keys).iter_rows():
            values = records.filter(pl.col("time_ms") <= time_ms)["value"]
            expected = np.percentile(values, [50, 90, 99]) if len(values) else [None] * 3
            assert actual == pytest.approx(list(expected))
