import numpy as np
import pytest

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.sweeps.grid import ParameterGrid


def test_last_axis_changes_fastest():
    grid = ParameterGrid({"a.x": np.array([1, 2]), "b": ["p", "q"]}, {"c": 0})
    assert [point.overrides for point in grid.iter_points()] == [
        {"a.x": x, "b": b, "c": 0} for x in (1, 2) for b in "pq"
    ]
    assert [type(value) for value in grid.varied["a.x"]] == [int, int]


def test_named_cases_set_several_keys():
    cases = {20: {"world.spread": 20, "world.peers": 401}, 50: {"world.spread": 50}}
    points = list(ParameterGrid({"size": cases}, {}).iter_points())
    assert [(point.labels, point.overrides) for point in points] == [
        ({"size": size}, case) for size, case in cases.items()
    ]


def test_varied_table_is_assigned_before_its_fixed_keys():
    [point] = ParameterGrid({"network": [{"loss": 0.1}]}, {"network.duplicate": 0.1}).iter_points()
    assert list(point.overrides) == ["network", "network.duplicate"]


def test_seeds_are_consecutive_or_listed():
    assert ParameterGrid({}, {}).resolve_seeds(3, first_seed=7) == [7, 8, 9]
    assert ParameterGrid({}, {}).resolve_seeds([5, 2], first_seed=7) == [5, 2]


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ({"seed": [1, 2]}, "use `seeds`"),
        ({"case": {"a": {"seed": 1}}}, "use `seeds`"),
        ({"mean": {"a": {}}}, "cannot name a column"),
        ({"a": []}, "no values"),
        ({"a": "paper"}, "expected a list"),
        ({"a": 3}, "expected a list"),
        ({"a": {"kind": "ring"}}, "named case"),
        ({"a": [1, 2, 1.0]}, "listed 2 times"),
        ({"Fixed": [1]}, "both set and varied"),
        ({"a": [1], "case": {"x": {"a": 2}}}, "varied twice"),
        ({"a": range(10**12)}, "the limit"),
        ({key: range(100) for key in "abcdef"}, "the limit"),
    ],
)
def test_invalid_grid_is_rejected(vary, cause):
    with pytest.raises(BadInput, match=cause):
        ParameterGrid(vary, {"fixed": 1})


@pytest.mark.parametrize("seeds", [0, -1, 2.5, True, "3", [], [1, 1], [0.5], 10**12])
def test_invalid_seeds_are_rejected(seeds):
    with pytest.raises(BadInput, match="seeds"):
        ParameterGrid({}, {}).resolve_seeds(seeds, first_seed=1)
