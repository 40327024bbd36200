import re
import tomllib

import networkx as nx
import pytest

import whofriends
from whofriends import BadInput
from whofriends.registry import REGISTRY
from whofriends.sim.scenario.loader import load_scenario
from whofriends.sim.scenario.overrides import OverriddenTable

SCENARIO_TOML = """
[world]
kind = "ring"
peers = 201
spread = 20
resolution = 10

[protocol]
kind = "friends"
refine = "case-study"

[[partition]]
share = 0.1
end = "90s"
"""


@pytest.fixture
def scenario(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(SCENARIO_TOML)
    return path


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("world.spred", 3, "world.spred: unknown key; did you mean 'spread'?"),
        ("netwrok.loss", 0.1, "netwrok: unknown key; did you mean 'network'?"),
        ("world.kind", "rnig", "world.kind: unknown kind 'rnig'; did you mean 'ring'?"),
        ("world.peers", "many", "world.peers: expected an integer, got 'many'"),
        ("world.peers", None, "world.peers: is missing"),
        ("world.resolution", 101, "world.resolution: must be from 1 to 100"),
        ("world.peers", 2_000_000_000, "world.peers: this run needs about"),
        ("world.socialness", [1, 0.5], "world.socialness: expected [lowest, highest]"),
        ("world.edges", "absent.csv", "world.edges: there is no file"),
        ("network.loss", 1.5, "network.loss: expected a number <= 1.0, got 1.5"),
        ("network.loss", float("nan"), "network.loss: expected a finite number"),
        ("network.latency", "50ms", "network.latency: expected a table such as"),
        ("protocol.timeout", 5, "protocol.timeout: expected a time with a unit"),
        ("protocol.kind", "absent.py:f", "protocol.kind: there is no file"),
        ("partition.0.peers", [1], "partition.0: needs either share, or peers"),
        (
            "partition.2.share",
            0.1,
            "partition.2: partition is a list: expected an index from 0 to 1",
        ),
        ("noise.probes", 0.1, "noise.probes: has no effect in a ring world"),
        ("churn.rejoin", "with-state", "churn.rejoin: has no effect"),
        ("network.burst", {"share": 0.1}, "network.burst.length: is missing"),
        ("network.nat.shar", 0.1, "network.nat.shar: unknown key; did you mean 'share'?"),
        ("partition.0.peers", [1, "x"], "partition.0.peers.1: expected an integer, got 'x'"),
        ("trace", [], "trace: expected a list of length >= 1, got []"),
        ("trace", [0, -1], "trace.1: expected an integer >= 0, got -1"),
        ("format", 99, "format: 99 is from a newer release"),
    ],
)
def test_invalid_key_error_names_file_key_and_cause(scenario, key, value, message):
    with pytest.raises(BadInput, match=re.escape(f"{scenario}: {message}")):
        load_scenario(scenario, {key: value}, REGISTRY)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed = \n", "not valid TOML: .*line 1"),
        (SCENARIO_TOML.encode("utf-16"), "is not UTF-8"),
        (b"a = " + b"[" * 5000 + b"]" * 5000, "nested more than"),
        (b"#" * 17_000_000, "at most 16 MB"),
    ],
    ids=["syntax", "encoding", "nesting", "size"],
)
def test_malformed_file_error_names_the_file(scenario, content, message):
    scenario.write_bytes(content)
    with pytest.raises(BadInput, match=f"mine.toml: .*{message}"):
        load_scenario(scenario, {}, REGISTRY)


def test_case_line_endings_and_number_formats_are_normalized(scenario):
    expected = load_scenario(scenario, {}, REGISTRY).to_toml()
    variant = SCENARIO_TOML.title().replace("Case-Study", "case_study").replace("201", "2.01e2")
    variant = variant.replace("[[Partition]]", "[partition]").replace("90S", "1 min 30 s")
    scenario.write_bytes(variant.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_scenario(scenario, {}, REGISTRY).to_toml() == expected


def test_file_paths_are_relative_to_the_file_and_overrides_to_the_working_directory(
    tmp_path, monkeypatch
):
    for directory in ("scenario", "working"):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "protocol.py").write_text(
            f"async def f(peer): return {directory!r}"
        )
    scenario = tmp_path / "scenario" / "s.toml"
    scenario.write_text('world = {kind = "plain", peers = 2}\nprotocol.kind = "protocol.py:f"')
    monkeypatch.chdir(tmp_path / "working")
    assert whofriends.run(scenario).outputs[0] == "scenario"
    assert whofriends.run(scenario, protocol="protocol.py:f").outputs[0] == "working"


def test_new_kind_drops_keys_of_the_old_kind_but_validates_overrides(scenario):
    async def program(peer, fanout: int = 3):
        pass

    assert load_scenario(scenario, {"protocol.kind": program}, REGISTRY).protocol.fanout == 3
    with pytest.raises(BadInput, match=r"protocol\.refine: unknown key"):
        load_scenario(scenario, {"protocol.kind": program, "protocol.refine": "none"}, REGISTRY)
    with pytest.raises(BadInput, match=r"protocol\.fanout: expected an integer"):
        load_scenario(scenario, {"protocol.kind": program, "protocol.fanout": 0.5}, REGISTRY)


@pytest.mark.parametrize(
    ("overrides", "key"),
    [
        ({"protocol.kind": "friends"}, "protocol.refin"),
        ({"Protocol.Kind": "Friends"}, "protocol.refin"),
        ({"protocol.kind": "vicinity"}, "protocol.refin"),
        ({"protocol.kind": "ping.py:ping"}, "protocol.refin"),
        ({"world.kind": "torus", "world.peers": 3600}, "world.shufle"),
        ({"byzantine.0.kind": "malformed"}, "byzantine.0.strat"),
        ({"network.latency.kind": "uniform"}, "network.latency.mx"),
        ({"network.latency.kind": "constant"}, "network.latency.mx"),
    ],
)
def test_misspelt_key_is_rejected_when_an_override_sets_the_kind(
    tmp_path, monkeypatch, overrides, key
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ping.py").write_text("async def ping(peer): pass")
    table = tomllib.loads(SCENARIO_TOML) | {
        "byzantine": [{"kind": "silent", "share": 0.1}],
        "network": {"latency": {"kind": "uniform", "min": "1ms", "max": "9ms"}},
    }
    load_scenario(table, overrides, REGISTRY)
    with pytest.raises(BadInput, match=re.escape(f"{key}: unknown key")):
        load_scenario(OverriddenTable(table, {key: 1}).table, overrides, REGISTRY)


def test_new_kind_drops_the_parameters_of_a_replaced_function(tmp_path):
    (tmp_path / "old.py").write_text("async def run(peer, fanout=1): pass")
    path = tmp_path / "s.toml"
    path.write_text(SCENARIO_TOML.replace('"friends"\nrefine', '"old.py:run"\nfanout'))
    assert (
        load_scenario(path, {"protocol.kind": "friends"}, REGISTRY).kinds["protocol"] == "friends"
    )


def test_new_world_family_drops_the_keys_of_the_old_protocol():
    world = {"world.kind": "ring", "world.spread": 9, "world.resolution": 4, "world.peers": 101}
    overrides = world | {"protocol.kind": "vicinity"}
    assert load_scenario("ratings-case-study", overrides, REGISTRY).world.peers == 101


@pytest.mark.parametrize(
    ("trace", "expected"), [(None, ()), (0, (0,)), (3.0, (3,)), ([2, 1, 2], (2, 1))]
)
def test_trace_accepts_one_peer_or_a_list(scenario, trace, expected):
    assert load_scenario(scenario, {"trace": trace}, REGISTRY).traced_peers == expected


@pytest.mark.parametrize("edges", [[(0, 1), (1, 2)], nx.path_graph(3)], ids=["list", "Graph"])
def test_data_from_python_is_kept_in_the_table_and_named_in_toml(edges):
    table = {"world": {"kind": "edges", "path": edges}, "protocol": {"kind": "friends"}}
    loaded = load_scenario(table, {}, REGISTRY)
    assert loaded.to_table()["world"]["path"] is edges
    placeholder = f"<a {type(edges).__name__} from Python>"
    with pytest.raises(BadInput, match=f"world.path: {placeholder} was not stored"):
        load_scenario(tomllib.loads(loaded.to_toml()), {}, REGISTRY)


@pytest.mark.parametrize("name", REGISTRY.list_scenarios())
def test_built_in_scenario_round_trips_through_toml(name, tmp_path):
    stored = load_scenario(name, {}, REGISTRY).to_toml()
    (tmp_path / "s.toml").write_text(stored)
    assert load_scenario(tmp_path / "s.toml", {}, REGISTRY).to_toml() == stored


@pytest.mark.parametrize("engine", ["simpy-exact", "mqtt"])
def test_fan_out_beyond_available_memory_is_rejected_before_the_run(engine):
    keys = {"world.peers": 100_001, "world.spread": 4, "world.resolution": 2}
    with pytest.raises(BadInput, match=f"{engine} .*10,000,200,001 messages"):
        whofriends.run("ring", set=keys, engine=engine)


def test_unknown_protocol_in_a_world_without_built_in_ones_suggests_a_file():
    with pytest.raises(BadInput, match=r'protocol.kind: .* none built in; use "file.py:name"'):
        whofriends.run({"world": {"kind": "plain", "peers": 3}, "protocol": {"kind": "gossip"}})
