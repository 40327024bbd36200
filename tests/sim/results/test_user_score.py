"""Validation and coverage of what the scenario's `score` function returns."""

from functools import partial

import pytest

import whofriends
from whofriends.protocol.base.errors import RunFailed


def run_with_score(score):
    async def program(peer):
        return 1 if peer.id < 2 else None

    return whofriends.run({"world": {"kind": "plain", "peers": 10}}, protocol=program, score=score)


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"a": 1, "a.b": 2}, "the keys 'a' and 'a.b' conflict"),
        ({"a.b": 1, "a": 2}, "the keys 'a' and 'a.b' conflict"),
        ({"a.b": 1, "a.b.c.d": 2}, "the keys 'a.b' and 'a.b.c.d' conflict"),
        ({1: 1, "1": 2}, "as keys, got 1"),
        ({("a", "b"): 1}, "as keys, got ('a', 'b')"),
        ({"": 1}, "as keys, got ''"),
        ({"a..b": 1}, "as keys, got 'a..b'"),
        ({"a": {"b": 1}}, "expected one number for 'a', or one for each of the 10 peers"),
        ({"a": [1, 2]}, "got a list of length 2"),
        ({"a": "good"}, "got str 'good'"),
    ],
)
def test_invalid_metrics_name_the_function_and_its_line(metrics, message):
    def my_score(outputs, world, unused=None):
        return metrics

    for function in (my_score, partial(my_score, unused=1)):
        with pytest.raises(RunFailed) as error:
            run_with_score(function)
        assert f"my_score ({__file__}, line {my_score.__code__.co_firstlineno})" in str(error.value)
        assert message in str(error.value)


def test_dotted_keys_nest_and_print():
    result = run_with_score(lambda outputs, world: {"a.min": range(10), "a.b": 2, "sent": 3})
    assert result["score"] == {"a": {"min": 4.5, "b": 2}, "sent": 3}
    assert result["spread"].keys() == {"score"}
    rows = [line.split() for line in str(result).splitlines()]
    assert ["score.a.min", "0.000", "0.000", "4.000", "9.000", "9.000", "10", "of", "10"] in rows


def test_missing_entries_are_counted_in_the_summary_and_the_table():
    result = run_with_score(lambda outputs, world: {"right": outputs, "total": 7})
    assert result["covered"]["score"] == {"right": 2, "total": 2}
    assert result["missing"]["score"] == {"right": 8, "total": 8}
    rows = [line.split() for line in str(result).splitlines()]
    assert ["peers", "2", "of", "10"] in rows and ["missing", "8"] in rows
