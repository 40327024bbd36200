"""A worker reads and executes only the files on its command line."""

import hashlib
import shutil

import networkx as nx
import numpy as np
import polars as pl
import pytest

import whofriends
from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.wire.codec import decode_value, encode_value
from whofriends.registry import REGISTRY
from whofriends.sim.live.resolvers import AllowlistResolver, ContentHashResolver
from whofriends.sim.scenario.loader import load_scenario

PROGRAM_SOURCE = """
from asyncio import sleep
from pathlib import Path

Path(__file__ + ".ran").touch()

async def program(peer):
    return peer.id
"""


def format_reference(path):
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}/{path.name}"


def decode_scenario(allowed_paths, **table):
    table = {"world": {"kind": "plain", "peers": 3}} | table
    return AllowlistResolver(map(str, allowed_paths), REGISTRY).decode_scenario(encode_value(table))


@pytest.fixture
def source_path(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM_SOURCE)
    return tmp_path / "program.py"


def test_allowed_file_is_resolved_by_content_hash(source_path):
    scenario = decode_scenario(
        [source_path], protocol={"kind": f"{format_reference(source_path)}-renamed:program"}
    )
    assert scenario.kinds["protocol"].function.__name__ == "program"


@pytest.mark.parametrize(
    "format_path", [str, format_reference, lambda path: f"{format_reference(path)}/../{path}"]
)
def test_file_outside_allowlist_is_not_executed(source_path, format_path):
    with pytest.raises(BadInput, match=r"by hash|has no file"):
        decode_scenario([], protocol={"kind": f"{format_path(source_path)}:program"})
    assert not list(source_path.parent.glob("*.ran"))


def test_data_file_is_not_executed(source_path):
    data_path = source_path.rename(source_path.with_suffix(".csv"))
    with pytest.raises(BadInput, match="is a data file"):
        decode_scenario([data_path], protocol={"kind": f"{format_reference(data_path)}:program"})
    assert not list(source_path.parent.glob("*.ran"))


def test_function_imported_by_allowed_file_is_rejected(source_path):
    with pytest.raises(BadInput, match="sleep is not defined in"):
        decode_scenario([source_path], protocol={"kind": f"{format_reference(source_path)}:sleep"})


@pytest.mark.parametrize("key", ["script", "score", "Script", " SCORE"])
def test_script_and_score_from_wire_are_not_loaded(source_path, key):
    table = {"world": {"kind": "ring", "peers": 9, "spread": 2, "resolution": 1}}
    table |= {"protocol": {"kind": "friends"}, key: f"{source_path}:program"}
    if key in ("script", "score"):
        decode_scenario([], **table)
    else:
        with pytest.raises(BadInput, match="given twice"):
            decode_scenario([], **table)
    assert not list(source_path.parent.glob("*.ran"))


def test_plain_data_path_is_rejected(source_path):
    with pytest.raises(BadInput, match="by hash"):
        decode_scenario(
            [source_path],
            world={"kind": "ratings", "path": str(source_path)},
            protocol={"kind": "friends"},
        )


@pytest.mark.broker
def test_worker_uses_local_copy_only_if_hash_matches(tmp_path, run_with_workers):
    grades = np.repeat(np.random.default_rng(1).integers(0, 2, (2, 40)), 15, axis=0)
    coordinator_path, worker_path = tmp_path / "grades.csv", tmp_path / "copy.csv"
    np.savetxt(coordinator_path, grades, "%d", ",")
    worker_path.write_bytes(coordinator_path.read_bytes())
    world = {"kind": "matrix", "path": str(coordinator_path), "popularity": 0.4, "distance": 1}
    scenario = {"world": world, "protocol": {"kind": "vote"}}
    assert run_with_workers(scenario, files=[worker_path]).digest == whofriends.run(scenario).digest
    np.savetxt(worker_path, 1 - grades, "%d", ",")
    with pytest.raises(BadInput, match=r"same content as the coordinator's grades\.csv"):
        run_with_workers(scenario, files=[worker_path])


@pytest.mark.broker
def test_unserializable_scenario_is_rejected_before_the_run(embedded_broker):
    async def nested_program(peer):
        pass

    options = {"engine": "mqtt", "broker": str(embedded_broker), "workers": 1}
    with pytest.raises(BadInput, match="top level of a file"):
        whofriends.run("ring", protocol=nested_program, **options)
    world = {"kind": "matrix", "path": pl.DataFrame({"a": [0]}), "popularity": 0.4, "distance": 1}
    with pytest.raises(BadInput, match="data from Python"):
        whofriends.run({"world": world, "protocol": {"kind": "vote"}}, **options)


@pytest.mark.parametrize("value", [nx.path_graph(3), nx.DiGraph([(0, 1)])])
def test_networkx_graph_is_rejected(value):
    with pytest.raises(BadInput, match="save it to a file"):
        ContentHashResolver().encode_arguments({"path": value})


@pytest.mark.parametrize(
    "modify",
    [
        lambda part: part.write_text("edited"),
        lambda part: part.rename(part.with_name("1.parquet")),
        lambda part: part.unlink(),
    ],
)
def test_directory_is_resolved_by_the_names_and_contents_of_its_files(tmp_path, modify):
    original, copy, part = tmp_path / "original", tmp_path / "copy", "year=1/0.parquet"
    (original / part).parent.mkdir(parents=True)
    (original / part).write_text("rows")
    shutil.copytree(original, copy)
    reference = decode_value(ContentHashResolver().encode_arguments({"path": str(original)}))[
        "path"
    ]
    assert AllowlistResolver([str(copy)], REGISTRY).resolve_path(reference) == copy
    modify(copy / part)
    with pytest.raises(BadInput, match="same content as the coordinator's original"):
        AllowlistResolver([str(copy)], REGISTRY).resolve_path(reference)


def test_strings_in_a_dict_parameter_are_not_converted_to_references(tmp_path):
    program_path = tmp_path / "program.py"
    program_path.write_text("async def program(peer, options: dict): pass")
    options = {"kind": "a:b", "path": str(program_path), "weights": {7: 0.5}}
    protocol = {"kind": f"{program_path}:program", "options": options}
    table = {"world": {"kind": "plain", "peers": 3}, "protocol": protocol}
    encoded = ContentHashResolver().encode_scenario(load_scenario(table, {}, REGISTRY))
    scenario = AllowlistResolver([str(program_path)], REGISTRY).decode_scenario(encoded)
    assert scenario.to_table()["protocol"]["options"] == options


def test_built_in_scenario_name_allows_its_files():
    scenario = load_scenario("cyclon", {}, REGISTRY)
    encoded = ContentHashResolver().encode_scenario(scenario)
    decoded = AllowlistResolver(["cyclon"], REGISTRY).decode_scenario(encoded)
    assert decoded.name == "cyclon" and decoded.world == scenario.world
    with pytest.raises(BadInput, match="no file with the same content"):
        AllowlistResolver(["ring"], REGISTRY).decode_scenario(encoded)
