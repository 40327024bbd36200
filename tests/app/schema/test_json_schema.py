import json
import tomllib
from pathlib import Path

import jsonschema
import pytest

from whofriends import BadInput
from whofriends.cli import main
from whofriends.registry import REGISTRY
from whofriends.schema.json_schema import build_json_schema
from whofriends.sim.scenario.loader import load_scenario
from whofriends.sim.scenario.overrides import OverriddenTable

REFERENCE_PATH = Path(__file__).parents[3] / "docs/scenario-reference.md"


@pytest.fixture(scope="module")
def validator():
    return jsonschema.Draft7Validator(build_json_schema(REGISTRY))


def test_reference_page_is_up_to_date(capsys):
    assert main(["schema", "--markdown"]) == 0
    is_current = capsys.readouterr().out == REFERENCE_PATH.read_text("utf-8")
    assert is_current, "run: whofriends schema --markdown > docs/scenario-reference.md"


def test_schema_command_prints_valid_draft_7(capsys):
    assert main(["schema"]) == 0
    jsonschema.Draft7Validator.check_schema(json.loads(capsys.readouterr().out))


@pytest.mark.parametrize("name", REGISTRY.list_scenarios())
def test_built_in_scenario_is_valid_as_written_and_as_resolved(validator, name):
    validator.validate(tomllib.loads(REGISTRY.list_scenarios()[name].read_text("utf-8")))
    validator.validate(tomllib.loads(load_scenario(name, {}, REGISTRY).to_toml()))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("sed", 1),
        ("world.peers", "many"),
        ("world.spread", None),
        ("world.socialness", [0.1, 0.5, 1]),
        ("engine", "ns-3"),
        ("duration", 10),
        ("duration", "10"),
        ("protocol", {"kind": "vote"}),
        ("protocol.similarity", "cosine"),
        ("network.loss", 1.5),
        ("network.latency", {"kind": "constant", "sigma": 1}),
        ("byzantine", [{"kind": "push", "share": 0.1}]),
    ],
)
def test_schema_and_loader_reject_the_same_values(validator, key, value):
    table = tomllib.loads(REGISTRY.list_scenarios()["ring"].read_text("utf-8"))
    table = OverriddenTable(table, {key: value}).table
    assert not validator.is_valid(table)
    with pytest.raises(BadInput):
        load_scenario(table, {}, REGISTRY)
