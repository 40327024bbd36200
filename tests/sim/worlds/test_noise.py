import numpy as np
import pytest
from scipy import stats

import whofriends
from whofriends.protocol.base.errors import BadInput

RING = {"kind": "ring", "peers": 201, "spread": 20, "resolution": 20}
PLANTED = {"kind": "planted", "peers": 64, "objects": 256, "popularity": 0.25, "distance": 4}


def collect_outputs(world, program, script=None, **noise):
    result = whofriends.run(
        {"world": world, "noise": noise},
        protocol=program,
        script=script,
        score=lambda outputs, world: 0,
    )
    return np.array(result.outputs), result


async def poll_twice(peer):
    polls = [await peer.poll(peer.everyone) for _ in range(2)]
    return np.array([np.isin(peer.everyone, friends) for friends in polls], np.uint8)


async def call_given_twice(peer):
    return np.array([np.isin(peer.everyone, peer.given()) for _ in range(2)], np.uint8)


@pytest.mark.parametrize("program", [poll_twice, call_given_twice])
def test_poll_errors_are_independent_and_have_the_configured_rates(assert_rate, program):
    is_friend = collect_outputs(RING, program)[0][:, 0] == 1
    is_non_friend = ~is_friend & ~np.eye(201, dtype=bool)
    observed, result = collect_outputs(RING, program, false_positive=0.05, false_negative=0.3)
    first, second = observed[:, 0] == 1, observed[:, 1] == 1
    for name, rate, is_error in (
        ("false_positive", 0.05, np.array([first[is_non_friend], second[is_non_friend]])),
        ("false_negative", 0.3, ~np.array([first[is_friend], second[is_friend]])),
    ):
        assert result[f"faults.{name}"] == is_error.sum()
        assert_rate(is_error.sum(), is_error.size, rate)
        assert_rate(is_error.all(axis=0).sum(), is_error.shape[1], rate**2)


def test_probe_errors_are_independent_and_have_the_configured_rate(assert_rate):
    async def program(peer):
        return np.array([peer.probe(np.arange(256)) for _ in range(2)])

    noisy, result = collect_outputs(PLANTED, program, probes=0.1)
    is_error = noisy != collect_outputs(PLANTED, program)[0]
    assert result["faults.probes"] == is_error.sum()
    assert_rate(is_error.sum(), is_error.size, 0.1)
    assert_rate(is_error.all(axis=1).sum(), is_error.size // 2, 0.01)


def test_rating_noise_is_normal_and_clipped_to_the_scale():
    ratings = []

    async def program(peer):
        ratings.extend(peer.own.values)

    world = {"kind": "ratings", "path": np.full((60, 50), 3.0), "scale": [-10, 3.5]}
    _, result = collect_outputs(world, program, ratings=0.5)
    assert result["faults.ratings"] == len(ratings) and max(ratings) == 3.5
    truncated_normal = stats.truncnorm(-np.inf, 1, loc=3, scale=0.5)
    assert (
        stats.kstest([value for value in ratings if value < 3.5], truncated_normal.cdf).pvalue
        > 0.001
    )


def test_set_noise_applies_from_the_time_of_the_call():
    async def program(peer):
        initial_count = len(peer.given())
        await peer.sleep("2s")
        return [initial_count, len(peer.given())]

    async def script(run):
        await run.sleep("1s")
        run.set_noise(false_positive=1)

    initial_count, final_count = collect_outputs(RING, program, script)[0].T
    assert initial_count.max() < 100 and set(final_count) == {200}


def test_noise_key_that_the_world_does_not_model_is_rejected():
    with pytest.raises(BadInput, match=r"noise\.probes: has no effect in a ring world"):
        collect_outputs(RING, poll_twice, probes=0.1)
