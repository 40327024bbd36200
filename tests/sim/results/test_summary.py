"""The summary and its terminal table must not hide failures."""

from pathlib import Path

import pytest

import whofriends

RING = {"world": {"kind": "ring", "peers": 21, "spread": 6, "resolution": 3}}


def split_table(result):
    return [line.split() for line in str(result).splitlines()]


def test_byzantine_records_are_excluded_from_the_summary_and_marked_in_the_table():
    async def program(peer):
        peer.record("latency_ms", 1000 if peer.id == 3 else 10)
        if peer.id == 3:
            peer.record("forged", 1)

    scenario = {
        "world": {"kind": "plain", "peers": 4},
        "byzantine": [{"kind": "malformed", "peers": [3]}],
    }
    result = whofriends.run(scenario, protocol=program)
    statistics = dict.fromkeys(["mean", "min", "max", "p50", "p90", "p99"], 10)
    assert result["records"] == {"latency_ms": {"count": 3, **statistics}}
    assert ["latency_ms", "3", *["10.000"] * 6, "3", "of", "4"] in split_table(result)
    assert result.table("records").filter(honest=False)["value"].to_list() == [1, 1000]


@pytest.mark.parametrize(
    ("ending", "label", "earlier_count", "unfinished_count"),
    [
        ("refine", "refined", 0, 0),
        ("return", "final", 5, 0),
        ("sleep", "final", 5, 5),
        ("report again", "final", 5, 5),
    ],
)
def test_stage_outputs_are_never_labelled_refined(ending, label, earlier_count, unfinished_count):
    async def program(peer):
        peer.report([1, 2], stage="discovery")
        if peer.id >= 5 or ending == "refine":
            return [1, 3]
        if ending == "report again":
            peer.report([1, 2])
        if ending != "return":
            await peer.sleep("1h")

    result = whofriends.run(RING | {"duration": "1s"}, protocol=program)
    assert result["final_label"] == label
    assert split_table(result)[2] == ["discovery", label]
    assert result["peers.at_earlier_stage"] == earlier_count
    assert result["peers.unfinished"] == unfinished_count
    assert ("5 unfinished" in str(result)) == bool(unfinished_count)


def test_every_score_shows_its_coverage_after_a_mass_failure():
    failure = {"mass_failure": {"share": 0.8, "start": "15s"}}
    scenario = RING | {"protocol": {"kind": "friends"}, "duration": "20s", "churn": failure}
    result = whofriends.run(scenario)
    assert result["covered.accuracy.tau"] == result["peers.online"] == 4
    assert result["covered.accuracy.rho"] == result.peers["rho"].count()
    assert result["stages.discovery.covered.accuracy.tau"] == 4
    assert ["peers", "4", "of", "21", "4", "of", "21"] in split_table(result)


def test_ratings_coverage_counts_peers_with_test_ratings_and_an_output():
    async def program(peer):
        return {"predictions": [3] * len(peer.own.asked)} if peer.id % 2 else None

    world = {"kind": "synthetic-ratings", "users": 20, "items": 40}
    result = whofriends.run({"world": world}, protocol=program)
    has_tests = result.peers["tests"].to_numpy() > 0
    assert result["covered.accuracy.rmse"] == result["covered.spread.rmse"] == has_tests[1::2].sum()
    assert result["covered.baselines.bias.rmse"] == has_tests.sum()
    assert result["missing.accuracy.rmse"] == 10
    rows = split_table(result)
    baseline_index = next(index for index, row in enumerate(rows) if row[:1] == ["bias"])
    assert rows[baseline_index + 1][:4] == ["peers", str(has_tests.sum()), "of", "20"]


def test_format_1_summary_prints_without_coverage():
    rows = split_table(whofriends.Result.open(Path(__file__).parent / "format-1"))
    assert ["rho", "0.525", "0.482"] in rows
    assert ["rho", "0.000", "0.167", "0.500", "0.800", "1.000"] in rows
