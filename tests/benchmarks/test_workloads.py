"""Each workload does the same work as its baseline, at a small size."""

import json
import subprocess

import networkx as nx
import numpy as np
import pytest

import whofriends
from benchmarks.commands import BENCHMARK_DIRECTORY, build_jvm_command, build_script_command


def run_workload(name, peer_count, overrides=None, **parameters):
    overrides = {"world.peers": peer_count, **(overrides or {})}
    overrides |= {f"protocol.{key}": value for key, value in parameters.items()}
    return whofriends.run(BENCHMARK_DIRECTORY / "workloads" / f"{name}.toml", set=overrides)


def run_baseline(command):
    if command is None:
        pytest.skip("no JDK is installed")
    return json.loads(subprocess.check_output(command))


@pytest.mark.parametrize("use_ask", [False, True])
def test_rpc_sends_as_many_messages_as_plain_simpy(use_ask):
    baseline = run_baseline(build_script_command("workloads/rpc_plain_simpy.py", 20, 100, 5))
    result = run_workload("rpc", 20, interval_ms=100, request_count=5, use_ask=use_ask)
    assert result["messages.sent"] == baseline["sent"] == 2 * 20 * 5


def test_ping_matches_jvm_baseline():
    baseline = run_baseline(build_jvm_command("PingPong", 50, 20))
    result = run_workload("ping", 50, ping_count=20)
    assert result["messages.sent"] == baseline["sent"] == 2 * 50 * 20
    # A round trip has a standard deviation of 37 ms, so a mean of 1,000 has 1.2 ms.
    round_trips = [np.mean(result.outputs) / 20, baseline["round_trip_ms"]]
    assert round_trips == pytest.approx([110, 110], abs=5)


def test_cyclon_sends_as_many_messages_as_jvm_baseline():
    baseline = run_baseline(build_jvm_command("CyclonShuffle", 50, 3))
    assert run_workload("cyclon", 50, round_count=3)["messages.sent"] == baseline["sent"] == 300


def test_ring_matches_jvm_baseline():
    baseline = run_baseline(build_jvm_command("RingRefine", 2001, 100))
    result = whofriends.run("ring-large", set={"world.peers": 2001})
    assert result["messages.sent"] == pytest.approx(baseline["sent"], rel=0.01)
    assert result["accuracy.rho"] == pytest.approx(baseline["rho"], abs=0.02)


def test_broadcast_follows_shortest_paths_under_constant_latency():
    async def sample_neighbours(peer):
        return peer.sample(2).tolist()

    world = {"world": {"kind": "plain", "peers": 40}}
    overlay = nx.DiGraph(dict(enumerate(whofriends.run(world, protocol=sample_neighbours).outputs)))
    latency = {"network.latency": {"kind": "constant"}}
    outputs = run_workload("broadcast", 40, latency, neighbour_count=2, broadcast_count=3).outputs
    for origin in range(3):
        distances = nx.single_source_shortest_path_length(overlay, origin)
        assert [hops[origin] for hops in outputs] == [distances.get(peer, -1) for peer in range(40)]


def test_kademlia_lookups_take_logarithmic_hops():
    result = run_workload("kademlia", 64, {"duration": "2min"})
    assert result["records.hops.count"] > 20
    assert 1 <= result["records.hops.mean"] <= np.log2(64)
