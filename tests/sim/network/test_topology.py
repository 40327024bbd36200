"""Topologies, as programs see them through `peer.neighbours`."""

import re
import tomllib
from collections import Counter

import networkx as nx
import numpy as np
import pytest

import whofriends
from whofriends import BadInput


async def list_neighbours(peer):
    return peer.neighbours


def run_topology(topology, peers=30, world=None, **keys):
    scenario = {"world": world or {"kind": "plain", "peers": peers}, "topology": topology, **keys}
    return whofriends.run(scenario, protocol=list_neighbours)


def get_rows(result):
    return [output.tolist() for output in result.outputs]


def build_graph(result):
    return nx.DiGraph(dict(enumerate(get_rows(result))))


@pytest.mark.parametrize("degree", [1, 4, 27, 29])
def test_random_regular_graph_is_symmetric_with_equal_degrees(degree):
    result = run_topology({"kind": "random-regular", "degree": degree})
    graph = build_graph(result)
    assert set(graph.edges) == set(graph.reverse().edges)
    assert set(result.peers["degree"]) == {degree} == set(map(len, get_rows(result)))
    assert result["topology.links"] == 30 * degree


def test_k_out_in_degrees_are_binomial():
    rows = get_rows(run_topology({"kind": "k-out", "degree": 5}, 2000))
    assert all(row == sorted(set(row) - {peer}) and len(row) == 5 for peer, row in enumerate(rows))
    in_degrees = np.bincount(np.ravel(rows), minlength=2000)
    assert in_degrees.var() == pytest.approx(5, abs=0.7)  # four standard errors


def test_watts_strogatz_without_rewiring_is_a_ring_lattice():
    rows = get_rows(run_topology({"kind": "watts-strogatz", "degree": 4, "rewire": 0}))
    assert rows == [sorted((peer + step) % 30 for step in (-2, -1, 1, 2)) for peer in range(30)]


def test_barabasi_albert_adds_degree_edges_for_each_new_peer():
    rows = get_rows(run_topology({"kind": "barabasi-albert", "degree": 3}))
    earlier_counts = Counter(sum(other < peer for other in rows[peer]) for peer in range(4, 30))
    assert earlier_counts == {3: 26}


@pytest.mark.parametrize("kind", ["random-regular", "k-out", "watts-strogatz", "barabasi-albert"])
def test_graph_depends_only_on_the_seed(kind):
    topology = {"kind": kind, "degree": 4}
    digest = run_topology(topology).digest
    assert run_topology(topology, engine="simpy-exact").digest == digest
    assert run_topology(topology, seed=2).digest != digest


def test_neighbours_cannot_be_made_writeable(simulate):
    async def program(peer):
        assert peer.neighbours.dtype == np.int32
        with pytest.raises(ValueError, match="WRITEABLE"):
            peer.neighbours.flags.writeable = True

    assert not simulate(program, 4, topology={"kind": "k-out", "degree": 2})["notes"]


def test_unread_topology_is_noted(simulate):
    async def program(peer):
        return 0

    [note] = simulate(program, 4, topology={"kind": "k-out", "degree": 2})["notes"]
    assert note.startswith("topology had no effect")


@pytest.mark.parametrize("max_inline_edges", [0, 100])
def test_networkx_graph_keeps_ids_and_isolated_nodes(max_inline_edges, monkeypatch):
    monkeypatch.setattr("whofriends.sim.network.topology_kinds._MAX_INLINE_EDGES", max_inline_edges)
    graph = nx.MultiDiGraph([(3, 1), (3, 1), (3, 0), (1, 1)])
    graph.add_node(2)
    assert get_rows(run_topology(graph, 4)) == [[], [], [], [0, 1]]


def test_networkx_graph_survives_the_stored_scenario():
    result = run_topology(nx.Graph([("n10", "n9"), ("n9", "n1")]), 3)
    assert result.peers["node"].to_list() == ["n1", "n9", "n10"]
    assert get_rows(result) == [[1], [0, 2], [1]]
    stored = tomllib.loads(result.scenario_toml)
    assert whofriends.run(stored, protocol=list_neighbours).digest == result.digest


def test_file_nodes_are_matched_with_peer_names(tmp_path):
    world = {"kind": "edges", "path": [(3, 1), (1, 2), (2, 3)], "directed": True}
    path = tmp_path / "links.txt"
    path.write_text("1 3\n2 2\n")
    result = run_topology({"kind": "file", "path": path, "directed": False}, world=world)
    assert result.peers["name"].to_list() == ["1", "2", "3"]
    assert get_rows(result) == [[2], [], [0]]
    path.write_text("1 3\n7 7\n")
    with pytest.raises(BadInput, match=r"topology\.path: no peer is named '7'"):
        run_topology({"kind": "file", "path": path}, world=world)


@pytest.mark.parametrize(
    ("topology", "message"),
    [
        ({"kind": "k-out", "degree": 5}, "topology.degree: must be less than the number of peers"),
        ({"kind": "k-out", "degree": 0}, "topology.degree: expected an integer >= 1"),
        ({"kind": "random-regular", "degree": 3}, "topology.degree: degree × peers must be even"),
        ({"kind": "watts-strogatz", "degree": 3}, "topology.degree: must be even"),
        ({"kind": "k-out", "degree": 2, "rewire": 0.1}, "topology.rewire: unknown key"),
        ({"kind": "file", "path": [(0, 1)]}, "topology.path: the graph has 2 nodes, and the world"),
        (nx.path_graph(6), "topology: the graph has 6 nodes, and the world has 5 peers"),
        ({"kind": "adjacency", "neighbours": [[5]] * 5}, "topology.neighbours.0: expected indices"),
    ],
)
def test_invalid_topology_is_rejected(topology, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        run_topology(topology, 5)
