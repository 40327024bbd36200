"""Eq. 1 and the scoring, against brute force over the result's own tables."""

import numpy as np
import polars as pl
import pytest

import whofriends

NO_REFINEMENT = {"kind": "friends", "discovery": "given", "refine": "none"}
POINTS = np.random.default_rng(0).uniform(0, 40, (900, 2))
WORLDS = {
    "ring": {"kind": "ring", "peers": 900, "spread": 30, "resolution": 15},
    "short ring": {"kind": "ring", "peers": 400, "spread": 300, "resolution": 150},
    "torus": {"kind": "torus", "peers": 900, "spread": 5, "resolution": 3},
    "points": {"kind": "points", "path": POINTS, "spread": 6, "resolution": 4},
}


def compute_distances(world, peers):
    positions = peers.select("position" if world["kind"] == "ring" else ["x", "y"]).to_numpy()
    differences = abs(positions[:, None] - positions[None])
    period = {"ring": len(peers), "torus": len(peers) ** 0.5, "points": np.inf}[world["kind"]]
    distances = np.sqrt((np.minimum(differences, period - differences) ** 2).sum(axis=2))
    np.fill_diagonal(distances, np.inf)
    return distances


def build_adjacency_matrix(result):
    linked = np.zeros((len(result.peers),) * 2, bool)
    linked[result.links["peer"], result.links["neighbour"]] = True
    return linked


@pytest.mark.parametrize("name", WORLDS)
def test_links_follow_equation_1_at_every_distance(name):
    world = WORLDS[name] | {"socialness": [0.5, 1.0]}
    result = whofriends.run({"world": world, "protocol": NO_REFINEMENT})
    exponents = 2 * compute_distances(world, result.peers) / world["spread"]
    probabilities = result.peers["socialness"].to_numpy()[:, None] * np.exp(-exponents)
    linked = build_adjacency_matrix(result)
    assert not linked.diagonal().any()
    for low, high in [(0, 0.5), (0.5, 1), (1, 2), (2, 3.2), (3.2, 5), (5, 99)]:
        band = (low < exponents) & (exponents <= high)
        deviation = np.sqrt((probabilities * (1 - probabilities))[band].sum())
        assert abs(linked[band].sum() - probabilities[band].sum()) <= 4 * deviation


@pytest.mark.parametrize("name", WORLDS)
def test_scores_with_byzantine_and_offline_peers(name):
    world = WORLDS[name]
    result = whofriends.run(
        {
            "duration": "2s",
            "world": world,
            "protocol": NO_REFINEMENT,
            "churn": {"mass_failure": {"start": "1s", "share": 0.2}},
            "byzantine": [{"kind": lambda question, view: None, "share": 0.2}],
        }
    )
    peers, linked = result.peers, build_adjacency_matrix(result)
    near = compute_distances(world, peers) <= world["resolution"]
    online, honest = peers["online"].to_numpy(), peers["honest"].to_numpy()
    scored = online & honest
    rho = (linked & near & scored).sum(axis=1)[scored] / (near & scored).sum(axis=1)[scored]
    tau = (linked & ~near & online).sum(axis=1)[scored] / near.sum(axis=1)[scored]
    stale = (linked & ~online).sum(axis=1)[scored] / near.sum(axis=1)[scored]
    for column, expected in {"rho": rho, "tau": tau, "stale": stale}.items():
        assert peers[column].to_numpy()[scored] == pytest.approx(expected)
        assert result[f"accuracy.{column}"] == pytest.approx(expected.mean())
    assert peers["rho"].null_count() == (~scored).sum()
    assert result["accuracy.liars"] == pytest.approx(
        (linked & online & ~honest)[scored].sum(1).mean()
    )


def test_overlay_metrics_match_networkx():
    import networkx

    world = {"kind": "ring", "peers": 500, "spread": 2, "resolution": 1}
    result = whofriends.run({"world": world, "protocol": NO_REFINEMENT})
    graph = networkx.DiGraph(result.links.rows())
    graph.add_nodes_from(range(500))
    sizes = list(map(len, networkx.weakly_connected_components(graph)))
    assert result["overlay.components"] == len(sizes) > 1
    assert result["overlay.largest_component"] == max(sizes) / 500
    assert result["overlay.in_degree.max"] == max(degree for _, degree in graph.in_degree)


@pytest.mark.parametrize("name", WORLDS)
def test_polling_every_peer_returns_the_given_sets(name):
    scenario = {"world": WORLDS[name], "protocol": NO_REFINEMENT}
    polled = whofriends.run(scenario, set={"protocol.discovery": "all"})
    assert polled.digest == whofriends.run(scenario).digest
    assert polled["messages.polls"] == len(polled.peers) * (len(polled.peers) - 1)


def test_ids_are_uncorrelated_with_position_unless_unshuffled():
    scenario = {"world": WORLDS["ring"], "protocol": NO_REFINEMENT}
    shuffled = whofriends.run(scenario).peers
    assert abs(shuffled.select(pl.corr("peer", "position")).item()) < 0.15
    unshuffled = whofriends.run(scenario, set={"world.shuffle": False}).peers
    assert unshuffled["peer"].to_list() == unshuffled["position"].to_list()


def test_an_edge_list_defines_the_initial_sets(tmp_path):
    (tmp_path / "edges.csv").write_text("from,to\nann,bo\nann,cy\nbo,ann\nbo,bo\nann,bo\n")
    world = {"kind": "edges", "path": tmp_path / "edges.csv"}
    result = whofriends.run({"world": world, "protocol": NO_REFINEMENT})
    names = result.peers["name"].to_list()
    links = {(names[peer], names[other]) for peer, other in result.links.rows()}
    assert links == {("ann", "bo"), ("ann", "cy"), ("bo", "ann")}


def test_edges_on_a_ring_name_positions(tmp_path):
    (tmp_path / "edges.txt").write_text("0 1\n0 9\n0 5\n")
    world = {"kind": "ring", "peers": 10, "spread": 2, "resolution": 1}
    scenario = {"world": world | {"edges": tmp_path / "edges.txt"}, "protocol": NO_REFINEMENT}
    first = whofriends.run(scenario).peers.filter(position=0)
    assert (first["rho"].item(), first["tau"].item()) == (1.0, 0.5)
