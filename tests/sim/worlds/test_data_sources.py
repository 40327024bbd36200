"""Data files and their keys, from the scenario to the world."""

import networkx as nx
import polars as pl
import pytest

import whofriends
from whofriends.protocol.base.errors import BadInput

RING = {"kind": "ring", "peers": 9, "spread": 3, "resolution": 1, "shuffle": False}


def run_world(world, **keys):
    return whofriends.run({"world": world, "protocol": {"kind": "friends"}, **keys})


def get_initial_sets(world):
    result = whofriends.run({"world": world, "protocol": {"kind": "friends", "refine": "none"}})
    return [sorted(output) for output in result.outputs]


@pytest.fixture
def write_file(tmp_path):
    def write_text(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return str(tmp_path / name)

    return write_text


def test_graph_from_python_keeps_isolated_nodes():
    graph = nx.star_graph(2)
    graph.add_node(3)
    assert get_initial_sets({"kind": "edges", "path": graph}) == [[1, 2], [0], [0], []]


@pytest.mark.parametrize(
    ("keys", "expected"), [({}, [[1], [2], []]), ({"directed": False}, [[1], [0, 2], [1]])]
)
def test_directed_key(keys, expected):
    pairs = [(0, 1), (1, 2)]
    assert get_initial_sets({"kind": "edges", "path": pairs} | keys) == expected
    assert get_initial_sets(RING | {"edges": pairs} | keys)[:3] == expected


def test_points_and_edges_have_separate_options(write_file):
    world = {
        "kind": "points",
        "spread": 3,
        "resolution": 2,
        "path": write_file("id,x\né,0\nb,1\nc,2\n", "points.csv", "cp1252"),
        "columns": {"encoding": "cp1252"},
        "edges": write_file("c,é\n", "edges.csv", "utf-16"),
    }
    with pytest.raises(BadInput, match=r"set edge_columns\.encoding"):
        get_initial_sets(world)
    assert get_initial_sets(world | {"edge_columns": {"encoding": "utf-16"}}) == [[], [], [0]]


@pytest.mark.parametrize(
    ("world", "keys", "key"),
    [
        (RING | {"directed": False}, {}, "world.directed"),
        (RING | {"edge_columns": {"skip": [1]}}, {}, "world.edge_columns"),
        (RING, {"churn": {"columns": {"skip": [1]}}}, "churn.columns"),
    ],
)
def test_options_without_their_file_are_rejected(world, keys, key):
    with pytest.raises(BadInput, match=f"{key}: has no effect"):
        run_world(world, **keys)


@pytest.mark.parametrize("seed", range(3))
def test_time_split_orders_fractional_times(write_file, seed):
    rows = [f"u{index % 5},i{index // 5},{1 + index % 3},{index / 20}\n" for index in range(20)]
    path = write_file("".join(rows))

    async def record_rating_count(peer):
        rating_counts[peer.id] = len(peer.own.items)

    rating_counts = {}
    world = {"kind": "ratings", "path": path, "split": "time"}
    whofriends.run({"world": world, "seed": seed}, protocol=record_rating_count)
    assert rating_counts == {0: 4, 1: 3, 2: 3, 3: 3, 4: 3}


def test_train_and_test_ids_must_match(write_file):
    world = {"kind": "ratings", "train": write_file("1,1,5\n1,2,3\n2,1,4\n", "train.csv")}
    result = run_world(world | {"test": write_file("2.0,2.0,4\n")})
    assert (result["peers.total"], result["world.items"]) == (2, 2)
    with pytest.raises(BadInput, match=r"world\.test: none of its users is in world\.train"):
        run_world(world | {"test": write_file("02,2,4\n")})


def test_scale_overrides_sentinel_detection(write_file):
    world = {"kind": "ratings", "path": write_file("1,1,5\n1,2,99\n2,1,4\n2,2,3\n3,1,1\n")}
    assert run_world(world | {"scale": [0, 100]})["world.train"] == 4
    assert run_world(world | {"columns": {"unrated": 99}})["world.train"] == 3
    for keys in ({}, {"scale": [1, 5]}):
        with pytest.raises(BadInput, match=r"columns\.unrated"):
            run_world(world | keys)


def test_directory_of_parts_matches_single_frame(tmp_path):
    frame = pl.DataFrame({"user": [1, 1, 2, 2, 3], "item": [1, 2, 1, 2, 1], "rating": range(1, 6)})
    frame.write_parquet(tmp_path / "ratings", partition_by="user")
    sources = (frame, tmp_path / "ratings")
    expected, actual = (run_world({"kind": "ratings", "path": source}) for source in sources)
    assert actual["digest"] == expected["digest"]
