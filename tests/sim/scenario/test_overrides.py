import pytest

from whofriends.sim.scenario.keys import normalize_dotted_key
from whofriends.sim.scenario.overrides import OverriddenTable, format_toml_value, parse_value


@pytest.mark.parametrize(
    ("text", "value"),
    [("True", True), ("false", False), ("Ann", "Ann"), ('"Ann"', "Ann"), ('["Up"]', ["Up"])],
)
def test_parse_value_preserves_case(text, value):
    assert parse_value(text) == value


@pytest.mark.parametrize("value", ["Ratings", ["Alien", 7], {"two words": {"a.b": 1.5, "é": "X"}}])
def test_formatted_value_parses_to_the_original(value):
    assert parse_value(format_toml_value(value)) == value


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("protocol.weights.Node-7", {"Node-7": 9, "node_7": 2, 3: 3}),
        ("PROTOCOL.Weights.node_7", {"Node-7": 1, "node_7": 9, 3: 3}),
        ("protocol.weights.3", {"Node-7": 1, "node_7": 2, 3: 9}),
        ('protocol.weights."10.0.0.1"', {"Node-7": 1, "node_7": 2, 3: 3, "10.0.0.1": 9}),
    ],
)
def test_override_matches_keys_inside_a_parameter_exactly(key, expected):
    weights = {"Node-7": 1, "node_7": 2, 3: 3}
    overridden = OverriddenTable({"Protocol": {"WEIGHTS": weights}}, {key: 9})
    assert overridden.table == {"protocol": {"WEIGHTS": expected}}
    assert weights == {"Node-7": 1, "node_7": 2, 3: 3}


@pytest.mark.parametrize("key", ["byzantine.share", "byzantine.0.share"])
def test_single_table_is_overridden_as_an_array_of_one(key):
    overridden = OverriddenTable({"byzantine": {"kind": "silent"}}, {key: 0.1})
    assert overridden.table == {"byzantine": [{"kind": "silent", "share": 0.1}]}


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("Churn.Mass-Failure.Share", "churn.mass_failure.share"),
        ("Protocol.Weights.Node-7", "protocol.weights.Node-7"),
        ('Byzantine.0.Votes."A.b"', 'byzantine.0.votes."A.b"'),
    ],
)
def test_normalized_dotted_key_preserves_keys_inside_a_parameter(key, expected):
    assert normalize_dotted_key(key) == expected
