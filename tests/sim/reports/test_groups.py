"""Reports on a user's world whose peers are in groups."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import whofriends
from whofriends.sim.reports.run import build_run_page
from whofriends.sim.reports.sweep import build_sweep_page
from whofriends.sim.reports.sweep_view import SweepOptions

STUDY_SOURCE = """
import numpy as np
import whofriends


class Numbers(whofriends.World):
    def own(self, peer):
        return float(peer)

    def compute_score(self, outputs, state):
        return {"error": np.abs(np.array(outputs, float) - self.size / 2)}


async def average(peer, rounds=8):
    estimate = peer.own
    for _ in range(rounds):
        peer.send(int(peer.sample(1)[0]), "estimate", estimate)
        started_ms = peer.now
        if message := await peer.receive("estimate", timeout="1s"):
            estimate = (estimate + message.value) / 2
            peer.record("wait_ms", peer.now - started_ms)
        peer.report(estimate)
        await peer.sleep(started_ms + 1000 - peer.now)
    return estimate
"""
GROUPS = {"<b>fast</b>": "<b>fast</b>", "slow": "slow", "(ungrouped)": None}


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "averaging.py"
    path.write_text(STUDY_SOURCE)
    return {
        "timeline": "1s",
        "world": {"kind": f"{path}:Numbers", "peers": 40},
        "protocol": {"kind": f"{path}:average"},
        "network": {"latency": {"kind": "uniform", "min": "10ms", "max": "200ms"}},
        "group": [{"name": "<b>fast</b>", "share": 0.5}, {"name": "slow", "share": 0.25}],
    }


def get_rows(table):
    return {row[0]: dict(zip(table.columns, row, strict=True)) for row in table.rows}


def test_run_is_split_by_group(scenario):
    result = whofriends.run(scenario)
    page = build_run_page(result)
    section = next(section for section in page.sections if section.title == "Groups")
    peer_rows, record_rows = map(get_rows, section.tables)
    figures = {figure.title: figure.table.rows for figure in section.figures}
    for label, name in GROUPS.items():
        peers = result.peers.filter(pl.col("group").eq_missing(name))
        assert peer_rows[label]["peers"] == peers.height
        assert peer_rows[label]["score.error"] == pytest.approx(peers["score.error"].mean())
        assert peer_rows[label]["bytes sent per peer"] == pytest.approx(peers["bytes"].mean())
        values = result.table("records").join(peers, on="peer", how="semi")["value"].to_numpy()
        assert record_rows[f"wait_ms, {label}"]["p90"] == np.percentile(values, 90)
        cdf = [row for row in figures["Recorded wait_ms, CDF by group"] if row[1] == label]
        assert cdf and all(fraction == np.mean(values <= x) for x, _, fraction in cdf)
        errors = [row[2] for row in figures["score.error by group, over time"] if row[1] == label]
        assert errors[-1] == pytest.approx(peers["score.error"].mean())
    assert "Recorded wait_ms, p99 by group, over time" in figures
    html = page.render_html()
    assert "<b>" not in html and "ρ" not in html


@pytest.mark.slow
def test_sweep_is_split_by_group(scenario):
    sweep = whofriends.sweep(scenario, vary={"protocol.rounds": [2, 4]}, seeds=3, processes=1)
    sections = {
        item.title: item for item in build_sweep_page(sweep, SweepOptions(hide=["slow"])).sections
    }
    assert "wait_ms, p99" in [figure.title for figure in sections["Means"].figures]
    means, differences = map(get_rows, sections["Groups"].tables)
    few, many = (sweep.runs.filter(pl.col("protocol.rounds") == count) for count in (2, 4))
    key = "groups.slow.records.wait_ms.p90"
    assert float(means["4, slow"]["wait_ms, p90"].split()[0]) == pytest.approx(
        many[key].mean(), rel=1e-3
    )
    difference = float(differences["4 − 2, slow"]["wait_ms, p90"].split()[0])
    assert difference == pytest.approx((many[key] - few[key]).mean(), rel=1e-3)
    assert means["4, slow"]["peers covered"].count("of 10 peers")
    assert means["4, slow"]["messages sent per peer"] == "4 ± 0"
    points = {(x, name): values for x, name, *values in sections["Groups"].figures[0].table.rows}
    assert {name for _, name in points} == {"<b>fast</b>", "(ungrouped)"}
    errors = many["ungrouped.score.error"].to_numpy()
    expected = stats.t.interval(0.95, 2, errors.mean(), stats.sem(errors))
    assert points[4, "(ungrouped)"] == pytest.approx([errors.mean(), *expected])
