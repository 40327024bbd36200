"""Plugins, as real distributions in a directory on `sys.path`."""

import json
import subprocess
import sys
import tomllib

import jsonschema
import pytest

import whofriends
from whofriends import BadInput
from whofriends.cli import main
from whofriends.registry import REGISTRY
from whofriends.sim.scenario.loader import load_scenario
from whofriends.sim.sweeps.cache.hashing import InputHasher

SCENARIO = {
    "world": {"kind": "squares", "peers": 5},
    "protocol": {"kind": "total", "offset": 1},
    "byzantine": [{"kind": "constant", "peers": [4], "value": 100}],
}


def test_plugin_supplies_a_world_a_protocol_and_attacks(install_plugin):
    install_plugin()
    result = whofriends.run(SCENARIO, set={"protocol.kind": "Total"})
    assert result.outputs[0] == 1 + (1 + 4 + 9) + 100
    stored = tomllib.loads(load_scenario(SCENARIO, {}, REGISTRY).to_toml())
    assert whofriends.run(stored)["digest"] == result["digest"]
    idle = {"byzantine": [{"kind": "idle", "peers": [4]}], "protocol.offset": 0}
    assert whofriends.run(SCENARIO, set=idle).outputs[0] == 1 + 4 + 9


def test_list_and_schema_show_plugins(install_plugin, capsys):
    install_plugin()
    assert main(["list"]) == 0
    listing = capsys.readouterr().out
    assert "Worlds: plain, squares" in listing
    assert "protocol of tiny-study 1.0" in listing
    assert main(["schema", "--markdown"]) == 0
    assert "### `total` in any world\n\nSum the data of the others." in capsys.readouterr().out
    assert main(["schema"]) == 0
    validator = jsonschema.Draft7Validator(json.loads(capsys.readouterr().out))
    assert validator.is_valid(SCENARIO)
    assert validator.is_valid(SCENARIO | {"world": {"kind": "mine.py:Mine", "clusters": 3}})
    assert not validator.is_valid(SCENARIO | {"protocol": {"kind": "total", "offset": "1"}})


def test_unknown_kind_suggests_a_plugin(install_plugin):
    install_plugin()
    with pytest.raises(BadInput, match="did you mean 'squares'"):
        load_scenario(SCENARIO, {"world.kind": "square"}, REGISTRY)


@pytest.mark.parametrize(
    ("entry_point", "message"),
    [
        ("mine = absent:Squares", "'mine' of other 1.0 is broken: absent:Squares cannot be loaded"),
        ("mine = tiny_study:Absent", "has no attribute 'Absent'"),
        ("mine = tiny_study:total", "broken: total must be a subclass of whofriends.World"),
        ("squares = tiny_study:Squares", "has the same name as the world 'squares' of"),
    ],
)
def test_unusable_plugin_fails_only_its_own_scenarios(install_plugin, capsys, entry_point, message):
    install_plugin()
    install_plugin("other", entry_points=f"[whofriends.worlds]\n{entry_point}")
    with pytest.raises(BadInput, match=f"world.kind: .*{message}"):
        load_scenario(SCENARIO, {"world.kind": entry_point.split()[0]}, REGISTRY)
    assert load_scenario(SCENARIO, {"world.kind": "plain"}, REGISTRY).world.peers == 5
    assert main(["list"]) == 2
    output = capsys.readouterr()
    assert "protocol of tiny-study 1.0" in output.out
    assert message in output.err


def test_plugin_cannot_replace_a_built_in_kind(install_plugin, capsys):
    install_plugin(entry_points="[whofriends.worlds]\nring = tiny_study:Squares")
    assert load_scenario("ring", {}, REGISTRY).world.family == "sets"
    assert main(["schema"]) == 2
    assert "'ring' of tiny-study 1.0 has the name of a built-in one" in capsys.readouterr().err


def test_malformed_entry_points_name_their_package(install_plugin):
    install_plugin(entry_points="[whofriends.worlds]\nsquares")
    with pytest.raises(BadInput, match="the package tiny-study is broken"):
        load_scenario(SCENARIO, {}, REGISTRY)


def test_cache_key_depends_on_the_versions_of_used_plugins_only(install_plugin):
    def hash_scenarios():
        scenarios = (load_scenario(source, {}, REGISTRY) for source in (SCENARIO, "ring"))
        return [InputHasher([]).hash_scenario(scenario).digest for scenario in scenarios]

    install_plugin()
    with_plugin, without_plugin = hash_scenarios()
    assert hash_scenarios() == [with_plugin, without_plugin]
    install_plugin(version="1.1")
    assert hash_scenarios()[0] != with_plugin
    assert hash_scenarios()[1] == without_plugin


def test_built_in_kinds_do_not_search_for_plugins():
    code = (
        "import sys; from whofriends.cli import main\n"
        "assert main(['run', 'ring-liars', '--set', 'seed=x']) == 2\n"
        "assert 'importlib.metadata' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_sweep_runs_plugins(install_plugin):
    install_plugin()
    sweep = whofriends.sweep(SCENARIO, vary={"protocol.offset": [0, 1]}, seeds=1, processes=1)
    assert sweep.runs["score.first"].to_list() == [114, 115]
