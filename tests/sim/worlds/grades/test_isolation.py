"""No peer can change what another peer reads from the world."""

from collections import Counter, namedtuple
from contextlib import suppress
from dataclasses import is_dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import whofriends
from whofriends.peers.billboard import PROTOCOLS
from whofriends.sim.worlds.grades import result_cache

Pair = namedtuple("Pair", "first second")


def increment_first(values):
    with suppress(ValueError):
        if isinstance(values, np.ndarray):
            values.flags.writeable = True
        values[0] += 1


@pytest.mark.parametrize("method", ["tally", "draw"])
@pytest.mark.parametrize(
    ("create_value", "get_sequence"),
    [
        (lambda: np.zeros(3), lambda value: value),
        (lambda: np.zeros(6)[::2], lambda value: value),
        (lambda: [0], lambda value: value),
        (lambda: bytearray(1), lambda value: value),
        (Counter, lambda value: value),
        (lambda: (1, [0]), lambda value: value[1]),
        (lambda: {"key": [np.zeros(1)]}, lambda value: value["key"][0]),
        (lambda: Pair(1, np.zeros(1)), lambda value: value.second),
        (lambda: SimpleNamespace(counts=np.zeros(1)), lambda value: value.counts),
        (lambda: np.fromiter([[0]], object), lambda value: value[0]),
    ],
)
def test_mutating_a_memoized_result_affects_no_other_peer(
    run_program, method, create_value, get_sequence
):
    def compute_value(*_):
        return create_value()

    async def program(peer):
        sequence = get_sequence(getattr(peer.board, method)(compute_value))
        initial_value = sequence[0]
        increment_first(sequence)
        return initial_value

    assert run_program(program)[0] == [0] * 8


def test_memoized_result_does_not_alias_an_argument(run_program):
    def get_prefix(values):
        return values[:2]

    async def program(peer):
        argument = np.zeros(3)
        prefix = peer.board.tally(get_prefix, argument)
        argument += 1
        return prefix.tolist()

    assert run_program(program)[0] == [[0, 0]] * 8


@pytest.mark.parametrize("method", ["tally", "draw"])
def test_equal_arguments_of_different_types_are_distinct(run_program, method):
    arguments = [1, 1.0, True, (1,), (True,), 0.0, -0.0, np.int8([1]), np.bool_([1])]
    arguments += [np.array([1], object), np.array([1.0], object), np.float32(1)]

    def format_argument(*arguments):
        return repr(arguments[-1])

    async def program(peer):
        return [getattr(peer.board, method)(format_argument, value) for value in arguments]

    assert run_program(program)[0] == [list(map(repr, arguments))] * 8


def test_pages_probes_and_posts_share_no_mutable_state(run_program):
    async def program(peer):
        objects, grades = np.int32([0, 1]), np.uint8([1, 0])
        peer.board.post(grades)
        peer.board.post_grades(objects, grades)
        objects += 1
        grades ^= 1
        first_probe = peer.probe(objects)
        first_probe ^= 1
        assert (peer.probe(objects) != first_probe).all()

        page = await peer.board.close("post")
        observed = [array.tolist() for array in (page.vector(0), *page.grades(0))]
        for array in (page.vector(0), *page.grades(0), *page.claims.triples()):
            array[:] = 0
        assert_immutable(page)
        assert_immutable(peer.known)
        return observed

    assert run_program(program)[0] == [[[1, 0], [0, 1], [1, 0]]] * 8


def assert_immutable(value):
    if isinstance(value, np.ndarray):
        assert not value.flags.writeable
    elif is_dataclass(value):
        assert value.__dataclass_params__.frozen
        assert_immutable(tuple(getattr(value, name) for name in value.__dataclass_fields__))
    elif isinstance(value, tuple):
        for item in value:
            assert_immutable(item)
    else:
        assert isinstance(value, int | float)


@pytest.mark.parametrize("kind", sorted(set(PROTOCOLS) - {"probe-all", "anytime"}))
def test_built_in_protocols_share_only_immutable_results(monkeypatch, kind):
    results, isolate_value = [], result_cache.isolate_value

    def record_result(value):
        results.append(isolate_value(value))
        return results[-1]

    monkeypatch.setattr(result_cache, "isolate_value", record_result)
    whofriends.run("planted", protocol=kind, set={"world.peers": 256, "world.objects": 128})
    assert results
    for result in results:
        assert_immutable(result)
