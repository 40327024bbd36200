"""Parameters of user-defined functions, as scenario keys."""

import math
import os
import re
import tomllib
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pytest

import whofriends
from whofriends import BadInput
from whofriends.cli import main
from whofriends.registry import REGISTRY
from whofriends.sim.scenario.loader import load_scenario

WORLD = {"world": {"kind": "plain", "peers": 2}}
WEIGHTS = {"Node-7": "Up-Link", "node_7": {"Kind": " A.b "}, "a.b": [{"X-y": "True"}]}
WEIGHTS_TOML = '{Node-7 = "Up-Link", node_7 = {Kind = " A.b "}, "a.b" = [{X-y = "True"}]}'


class Mode(Enum):
    PUSH = "push"


class Sizes(TypedDict):
    n: int
    N: int


@dataclass
class Limits:
    low: int = 0


def create_program(annotation, *default):
    async def program(peer, value):
        pass

    program.__annotations__ = {"value": annotation}
    program.__defaults__ = default
    return program


def load_program(program, **parameters):
    return load_scenario(WORLD | {"protocol": {"kind": program, **parameters}}, {}, REGISTRY)


def reload_from_toml(scenario):
    table = tomllib.loads(scenario.to_toml())
    table["protocol"]["kind"] = scenario.kinds["protocol"].function
    return load_scenario(table, {}, REGISTRY)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A scenario in ./project, whose protocol returns its parameters."""
    monkeypatch.chdir(tmp_path)
    directory = tmp_path / "project"
    directory.mkdir()
    (directory / "echo.py").write_text(
        "from pathlib import Path\n"
        "async def echo(peer, weights: dict = {}, data: Path | None = None):\n"
        "    return data.read_text() if data else weights\n"
    )
    (directory / "s.toml").write_text(
        'world = {kind = "plain", peers = 2}\n[protocol]\nkind = "echo.py:echo"\n'
    )
    return directory


@pytest.mark.parametrize("interface", ["toml", "command", "python"])
def test_dict_parameter_is_unchanged_in_the_run_and_in_the_stored_scenario(project, interface):
    path = project / "s.toml"
    if interface == "toml":
        path.write_text(f"{path.read_text()}Weights = {WEIGHTS_TOML}")
        whofriends.run(path, out="out")
    elif interface == "command":
        assert main(["run", str(path), f"--set=protocol.weights={WEIGHTS_TOML}", "--out=out"]) == 0
    else:
        whofriends.run(path, set={"protocol.weights": WEIGHTS}, out="out")
    assert whofriends.run("out/scenario.toml").outputs[0] == WEIGHTS


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (dict[int, float], {7: 0.5, 3: 1.5}),
        (dict[str, list[str]], {"B": ["X-y"], "A": []}),
        (set[str], {"A", "b"}),
        (tuple[int, str], (1, "A")),
        (float, math.inf),
        (bytes, b"\xff"),
        (Mode, Mode.PUSH),
        (Sizes, {"n": 1, "N": 2}),
        (Limits, Limits(3)),
    ],
)
def test_typed_parameter_round_trips_through_table_and_toml(annotation, value):
    scenario = load_program(create_program(annotation), value=value)
    assert scenario.protocol.value == value
    assert load_scenario(scenario.to_table(), {}, REGISTRY).protocol.value == value
    assert reload_from_toml(scenario).protocol.value == value


@pytest.mark.parametrize("value", [{1: "a"}, {(0, 1): 2}, {"a": None}, {1, 2}, np.arange(3)])
def test_value_without_a_toml_form_is_never_reloaded_as_another_value(value):
    scenario = load_program(create_program(Any), value=value)
    assert load_scenario(scenario.to_table(), {}, REGISTRY).protocol.value is value
    with pytest.raises(BadInput, match=r"protocol\.value: <a \w+ from Python> was not stored"):
        reload_from_toml(scenario)
    assert reload_from_toml(load_program(create_program(Any, value))).protocol.value is value


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (dict[str, int], {"A": "x"}, "protocol.value: expected an integer, got {'A': 'x'}"),
        (Limits, {"lo": 1}, "protocol.value.lo: unknown key; did you mean 'low'?"),
        (np.ndarray, 3, "protocol.value: expected an instance of ndarray, got 3"),
        (Path, 3, "protocol.value: expected a file path, got 3"),
        (list[Path], ["absent.csv"], "protocol.value.0: there is no file"),
    ],
)
def test_invalid_parameter_is_rejected(annotation, value, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        load_program(create_program(annotation), value=value)


def test_parameters_that_differ_only_in_case_are_rejected():
    async def program(peer, n=1, N=2):
        pass

    with pytest.raises(BadInput, match="rename the parameter 'n'"):
        load_program(program)


@pytest.mark.parametrize(
    ("annotation", "wrap"),
    [
        (Path, lambda path: path),
        (Path | None, lambda path: path),
        (str | os.PathLike[str], lambda path: path),
        (list[Path], lambda path: [path]),
        (list[str | Path] | None, lambda path: [path]),
        (tuple[Path, ...], lambda path: (path,)),
        (dict[str, Path], lambda path: {"Train-Set": path}),
    ],
)
def test_path_parameter_accepts_a_string_and_is_a_scenario_file(project, annotation, wrap):
    scenario = load_program(create_program(annotation), value=wrap("project/s.toml"))
    assert scenario.protocol.value == wrap(project / "s.toml")
    assert scenario.list_files() == [str(project / "s.toml")]
    assert reload_from_toml(scenario).protocol.value == wrap(project / "s.toml")


def test_path_parameter_is_relative_to_its_source(project):
    (project / "data.txt").write_text("scenario directory")
    Path("data.txt").write_text("working directory")
    path = project / "s.toml"
    path.write_text(f'{path.read_text()}data = "data.txt"')
    assert whofriends.run(path).outputs[0] == "scenario directory"
    assert whofriends.run(path, set={"protocol.data": "data.txt"}).outputs[0] == "working directory"


def test_default_path_is_a_scenario_file_only_if_it_exists(project):
    existing, absent = project / "s.toml", project / "absent.csv"
    assert load_program(create_program(Path, existing)).list_files() == [str(existing)]
    assert reload_from_toml(load_program(create_program(Path, absent))).protocol.value == absent
