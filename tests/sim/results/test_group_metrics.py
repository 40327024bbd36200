"""Metrics by group, against aggregates of the per-peer table."""

import numpy as np
import polars as pl
import pytest

import whofriends

GROUP = {"group": [{"name": "a", "share": 0.4}]}
PREFIXES = {"a": "groups.a.", None: "ungrouped."}


def split_peers(result):
    for (name,), peers in result.peers.group_by("group"):
        yield PREFIXES[name], peers


async def report_id(peer):
    peer.record("id", peer.id)
    return peer.id


def test_friend_accuracy_and_traffic_are_split():
    keys = {"world.peers": 61, "world.spread": 10, "world.resolution": 5}
    faults = {"byzantine": [{"kind": "silent", "share": 0.2}]}
    result = whofriends.run("ring", set=keys | faults | GROUP)
    for prefix, peers in split_peers(result):
        honest = peers.filter("honest")
        assert result[f"{prefix}accuracy.error"] == pytest.approx(honest["error"].mean())
        assert result[f"{prefix}covered.accuracy.error"] == honest.height < peers.height
        assert result[f"{prefix}messages.bytes"] == peers["bytes"].sum()
        assert result.timeline[f"{prefix}accuracy.rho"][-1] == result[f"{prefix}accuracy.rho"]
    assert "(ungrouped)" in str(result)


def test_rmse_is_weighted_by_test_ratings():
    keys = {"world.users": 60, "world.items": 100, "world.ratings": 2000}
    result = whofriends.run("ratings", set=keys | GROUP)
    for prefix, peers in split_peers(result):
        peers = peers.drop_nulls("rmse")
        expected = np.average(peers["rmse"] ** 2, weights=peers["tests"]) ** 0.5
        assert result[f"{prefix}accuracy.rmse"] == pytest.approx(expected)


def test_billboard_maxima_cover_prevalent_members():
    keys = {"world.peers": 200, "world.objects": 256, "world.distance": 4}
    result = whofriends.run("planted", set=keys | GROUP)
    for prefix, peers in split_peers(result):
        errors = peers.filter("prevalent")["errors"]
        assert result[f"{prefix}accuracy.max_errors"] == errors.max()
        assert result[f"{prefix}accuracy.mean_errors"] == pytest.approx(errors.mean())


def test_only_per_peer_scores_are_split():
    scenario = {"world": {"kind": "plain", "peers": 10}} | GROUP
    result = whofriends.run(
        scenario, protocol=report_id, score=lambda outputs, world: {"id": outputs, "count": 10}
    )
    ids = result.peers.filter(pl.col("group") == "a")["peer"]
    assert result["groups"]["a"]["score"] == {"id": ids.mean()}


def test_user_world_metric_is_split_only_if_it_is_a_mean():
    class IdWorld(whofriends.World):
        def __init__(self, seed):
            super().__init__(10, seed)

        def own(self, peer):
            return peer

        def compute_score(self, outputs, state):
            ids = np.arange(10.0)
            return whofriends.Score({"largest": 9}, {"id": ids, "largest": ids})

    result = whofriends.run({"world": {"kind": IdWorld}} | GROUP, protocol=report_id)
    ids = result.peers.filter(pl.col("group") == "a")["peer"]
    assert result["groups"]["a"]["score"] == {"id": ids.mean()}


def test_sweep_has_columns_and_rows_by_group():
    scenario = {"world": {"kind": "plain", "peers": 10}} | GROUP
    vary = {"group.0.share": [0.4, 1.0]}
    sweep = whofriends.sweep(scenario, vary=vary, seeds=1, protocol=report_id, processes=1)
    assert sweep.runs["groups.a.records.id.p50"][1] == 4.5
    assert sweep.runs["ungrouped.records.id.count"].to_list() == [6, 0]
    rows = [line.split()[:2] for line in str(sweep).split("\n\n")[2].splitlines()]
    assert rows[1:] == [["0.4", "a"], ["0.4", "(ungrouped)"], ["1.0", "a"]]
