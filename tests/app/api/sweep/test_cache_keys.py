"""Cache invalidation: a stored run is reused only if its cache key is unchanged."""

import os
import shutil
import sys

import numpy as np
import pytest

from whofriends.registry import REGISTRY
from whofriends.sim.sweeps.grid import ParameterGrid
from whofriends.sim.sweeps.plan import plan_sweep


def get_cache_keys(scenario, files=(), **fixed):
    sys.modules.pop("rules", None)
    return set(plan_sweep(scenario, ParameterGrid({}, fixed), 2, files, REGISTRY).manifest.runs)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("study.toml", "0.5", "0.6"),
        ("protocol.py", "retries=0", "retries=1"),
        ("rules.py", "1.0", "0.9"),
        ("data/points.csv", "0.5", "0.4"),
        ("weights/layer.txt", "1", "2"),
    ],
)
def test_edit_with_same_size_and_mtime_changes_every_key(project, file, old, new):
    weights = project.directory / "weights"
    weights.mkdir()
    (weights / "layer.txt").write_text("1")
    before, status = get_cache_keys(project.scenario, [weights]), (project.directory / file).stat()
    project.edit_file(file, old, new)
    os.utime(project.directory / file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not before & get_cache_keys(project.scenario, [weights])


def test_scenario_comment_and_project_move_change_no_key(project, tmp_path_factory):
    before = get_cache_keys(project.scenario)
    project.edit_file("study.toml", "seed = 7", "seed = 7  # a comment")
    moved = shutil.copytree(project.directory, tmp_path_factory.mktemp("moved") / "project")
    assert get_cache_keys(moved / "study.toml") == before


def test_python_data_is_hashed_by_content(project):
    points = np.random.default_rng(1).random((20, 2))
    before = get_cache_keys(project.scenario, **{"world.path": points})
    assert get_cache_keys(project.scenario, **{"world.path": points.copy()}) == before
    points[3, 1] = 0
    assert not before & get_cache_keys(project.scenario, **{"world.path": points})


def test_simulator_change_changes_every_key(project, monkeypatch):
    before = get_cache_keys(project.scenario)
    monkeypatch.setattr(
        "whofriends.sim.sweeps.cache.hashing.hash_simulator_source", lambda: "edited"
    )
    assert not before & get_cache_keys(project.scenario)


def test_key_and_container_types_of_a_parameter_change_every_key(project):
    project.edit_file("protocol.py", "keep=1.0", "keep=1.0, weights=None")
    values = [{1: 2}, {"1": 2}, {(0, 1): 2}, {"a": [1, None]}, {"a": (1, None)}]
    keys = [get_cache_keys(project.scenario, **{"protocol.weights": value}) for value in values]
    assert len(set().union(*keys)) == 2 * len(values)


@pytest.mark.parametrize("statement", ["import library", "def load():\n    import library"])
def test_edit_to_module_on_an_added_import_path_changes_every_key(project, statement):
    (project.directory / "lib").mkdir()
    (project.directory / "lib/library.py").write_text("VALUE = 1")
    path_edit = "import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/lib')"
    project.edit_file("protocol.py", "import rules", f"import rules\n{path_edit}\n{statement}")
    before = get_cache_keys(project.scenario)
    assert get_cache_keys(project.scenario) == before
    project.edit_file("lib/library.py", "1", "2")
    assert not before & get_cache_keys(project.scenario)
