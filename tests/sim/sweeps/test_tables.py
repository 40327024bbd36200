import pytest

from whofriends.sim.sweeps.tables import unify_types


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, None, 2], [1, None, 2]),
        ([0, 0.5], [0.0, 0.5]),
        ([True, False], [True, False]),
        ([1, "auto", True], ["1", "auto", "true"]),
        ([2**70, 1], [str(2**70), "1"]),
        ([{"kind": "é"}, [1, 2]], ['{"kind": "é"}', "[1, 2]"]),
    ],
)
def test_column_values_get_one_type(values, expected):
    assert repr(unify_types(values)) == repr(expected)
