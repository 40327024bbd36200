"""The examples of scenarios/examples/, each against an answer that does not come from its code."""

import math

import networkx as nx
import numpy as np
import pytest

from whofriends.scenarios.examples.clustered_learning import ClusteredRegression

SMALL_KADEMLIA = {"world.peers": 20, "duration": "15s", "timeline": "10s"} | {
    "protocol.join_window_ms": 5000,
    "protocol.lookup_interval_ms": 5000,
    "protocol.refresh_interval_ms": 8000,
    "protocol.bucket_size": 4,
}
SMALL_SCENARIOS = {
    "kademlia": SMALL_KADEMLIA | {"churn.uptime.mean": "2min", "churn.downtime.mean": "5s"},
    "kademlia-eclipse": SMALL_KADEMLIA,
    "cyclon": {"world.peers": 30, "protocol.round_count": 5},
    "gossipsub": {"world.peers": 25, "protocol.block_count": 2, "protocol.block_interval_ms": 2500},
    "clustered-learning": {"world.peers": 40, "world.cluster_count": 2, "protocol.round_count": 3},
}
parametrize_scenarios = pytest.mark.parametrize("name", SMALL_SCENARIOS)


@parametrize_scenarios
@pytest.mark.broker
def test_engines_agree(lab, name):
    reference, *others = (
        lab.run(name, set=SMALL_SCENARIOS[name], engine=engine).result.figures
        for engine in ("simpy-exact", "simpy", "mqtt")
    )
    keys = [key for key in reference if key.startswith(("records.", "score."))] + ["messages.sent"]
    for metrics in others:
        assert metrics["digest"] == reference["digest"]
        assert [metrics[key] for key in keys] == pytest.approx([reference[key] for key in keys])


@parametrize_scenarios
def test_malformed_messages_loss_and_duplicates_are_tolerated(lab, name):
    faults = {"byzantine": [{"kind": "malformed", "share": 0.2}]}
    faults |= {"network.loss": 0.1, "network.duplicate": 0.1}
    trial = lab.run(name, set=SMALL_SCENARIOS[name] | faults)
    trial.expect("faults.lies", at_least=1)
    assert sum(output is not None for output in trial.result.outputs) >= 12


@pytest.mark.slow
def test_kademlia_hop_count_grows_logarithmically(lab):
    """A hop takes the closest of k random contacts, which lowers ln(distance) by H_k on average."""
    bucket_size, hop_counts = 3, []
    for peer_count, lookup_interval_ms in ((12, 500), (48, 2000), (192, 8000)):
        overrides = {
            "world.peers": peer_count,
            "duration": "80s",
            "byzantine": [],
            "protocol.bucket_size": bucket_size,
            "protocol.alpha": 1,
            "protocol.lookup_interval_ms": lookup_interval_ms,
        }
        trial = lab.run("kademlia-eclipse", set=overrides)
        trial.expect("records.lookup_success.mean", at_least=0.97)
        hop_counts.append(trial.result["records.hops.mean"])
    harmonic_number = sum(1 / rank for rank in range(1, bucket_size + 1))
    assert np.diff(hop_counts) == pytest.approx([math.log(4) / harmonic_number] * 2, rel=0.12)


def test_kademlia_eclipse_needs_forged_ids(lab):
    overrides = SMALL_KADEMLIA | {"world.peers": 60, "byzantine.0.share": 0.1}
    forged, certified = (
        lab.run("kademlia-eclipse", set=overrides | {"byzantine.0.forge_ids": forge_ids})
        for forge_ids in (True, False)
    )
    forged.expect("records.lookup_success.mean", at_most=0.5)
    forged.expect("score.poisoned", at_least=0.2)
    certified.expect("records.lookup_success.mean", at_least=0.9)


def test_kademlia_finds_the_closest_online_node_under_churn(lab):
    trial = lab.run("kademlia", set={"world.peers": 60, "churn.uptime.mean": "10min"})
    trial.expect("faults.crashes", at_least=5)
    trial.expect("groups.bootstrap.peers.online", at_least=1)
    trial.expect("records.lookup_success.mean", at_least=0.95)


def test_cyclon_in_degree_spread_matches_the_jvm_baseline(lab):
    """`benchmarks/jvm_baselines/launch CyclonShuffle N 20` gives 3.63 ± 0.11 for N = 498 to 503.

    The initial random graph has √(20 · (1 − 20/499)) = 4.38.
    """
    trial = lab.run("cyclon")
    assert trial.result["messages.sent"] == 20_000
    assert trial.result["score.in_degree_mean"] == 20
    assert trial.result["score.in_degree_deviation"] == pytest.approx(3.63, abs=3 * 0.11)


def test_gossipsub_arrival_times_on_a_path_follow_from_the_upload_rates(lab):
    upload_times_ms = [8, 160, 160, 8, 160, 8, 8]  # 100 kB at 100 Mbit/s and at 5 Mbit/s
    fast_peers = [peer for peer, time_ms in enumerate(upload_times_ms) if time_ms == 8]
    overrides = {
        "world.peers": 8,
        "topology": nx.path_graph(8),
        "network": {"latency": {"kind": "constant", "delay": "50ms"}, "bandwidth": "5Mbit/s"},
        "group": [{"name": "fast", "peers": fast_peers, "bandwidth": "100Mbit/s"}],
        "protocol.block_count": 1,
    }
    outputs = lab.run("gossipsub", set=overrides).result.outputs
    expected_ms = 5000 + np.cumsum([0, *(time_ms + 50 for time_ms in upload_times_ms)])
    assert [output["0"] for output in outputs] == pytest.approx(expected_ms, abs=1)


def test_gossipsub_time_is_proportional_to_the_block_size(lab):
    overrides = {
        "world.peers": 100,
        "protocol.block_count": 3,
        "protocol.block_interval_ms": 10_000,
    }
    overrides["network.latency"] = {"kind": "constant", "delay": "1ms"}
    small, large = (
        lab.run("gossipsub", set=overrides | {"protocol.block_bytes": block_bytes}).result
        for block_bytes in (25_000, 100_000)
    )
    assert small["records.delivered.min"] == large["records.delivered.min"] == 1
    ratio = large["records.latency_ms.mean"] / small["records.latency_ms.mean"]
    assert ratio == pytest.approx(4, rel=0.2)


def test_gossipsub_repairs_loss_by_gossip(lab):
    overrides = SMALL_SCENARIOS["gossipsub"] | {"network.loss": 0.3, "protocol.mesh_degree": 2}
    overrides |= {"world.peers": 100, "protocol.block_interval_ms": 10_000}
    trial = lab.run("gossipsub", set=overrides)
    trial.expect("traffic.iwant.sent", at_least=20)
    trial.expect("records.delivered.mean", at_least=0.9)


def test_clustered_learning_approaches_the_pooled_fit(lab):
    overrides = {"world.peers": 160, "world.cluster_count": 4}
    refined, unrefined = (
        lab.run("clustered-learning", set=overrides | {"protocol.refine": refine}).result
        for refine in (True, False)
    )
    # With 10 rows for 20 features, half of each weight vector is invisible to one peer.
    assert refined["stages.discovery.score.model_error"] == pytest.approx(0.5, abs=0.15)
    assert refined["score.precision"] > unrefined["score.precision"] + 0.2
    assert refined["score.model_error"] < unrefined["score.model_error"] / 2

    world = ClusteredRegression(160, seed=1, cluster_count=4)
    distances = []
    for cluster in range(4):
        members = np.flatnonzero(world.clusters == cluster)
        features, labels = map(np.concatenate, zip(*map(world.own, members), strict=True))
        pooled_model = np.linalg.lstsq(features, labels)[0]
        models = np.array([refined.outputs[peer]["model"] for peer in members])
        distances.extend(((models - pooled_model) ** 2).mean(axis=1))
    assert np.median(distances) < 0.05
