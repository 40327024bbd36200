"""Invalid outputs fail the run where the world does the scoring."""

import re

import numpy as np
import pytest

import whofriends
from whofriends.protocol.base.errors import RunFailed

RING = {"world": {"kind": "ring", "peers": 21, "spread": 6, "resolution": 3}}
RATINGS = {"world": {"kind": "synthetic-ratings", "users": 20, "items": 40}}


@pytest.mark.parametrize(
    "output",
    [
        3,
        "3",
        {"friends": [1]},
        [1.0, 2.0],
        [[1], [2]],
        [True, False],
        [1, None],
        [21],
        [-1],
        np.array([1.0]),
        np.ones(21, bool),
        np.ones((2, 2), np.int32),
        np.array([21], np.int32),
        np.array([-1], np.int32),
    ],
    ids=repr,
)
def test_invalid_output_on_a_ring_names_the_peer_and_the_expected_shape(output):
    async def program(peer):
        return output if peer.id == 7 else peer.given()

    with pytest.raises(
        RunFailed, match=r"peer 7: expected .* peer ids from 0 to 20, got .*1 of 21"
    ):
        whofriends.run(RING, protocol=program)


def test_misspelt_key_fails_instead_of_reporting_the_baseline():
    async def program(peer):
        return {"prediction": [3] * len(peer.own.asked)}

    with pytest.raises(RunFailed, match=r"peer 0: expected a dict whose 'predictions'"):
        whofriends.run(RATINGS, protocol=program)


def test_ratings_without_any_output_have_no_accuracy():
    async def program(peer):
        pass

    result = whofriends.run(RATINGS, protocol=program)
    assert (result["accuracy.rmse"], result["covered.accuracy.rmse"]) == (None, 0)
    assert result["missing.accuracy.rmse"] == 20
    assert result["baselines.own_mean.rmse"] > 0


def test_invalid_stage_output_names_the_stage():
    async def program(peer):
        peer.report("junk", stage="discovery")
        return peer.given()

    with pytest.raises(RunFailed, match="at stage 'discovery': peer 0: expected"):
        whofriends.run(RING, protocol=program)


@pytest.mark.parametrize("empty", [[], (), set(), np.array([])], ids=repr)
def test_empty_output_is_covered_and_none_is_missing(empty):
    async def program(peer):
        return None if peer.id < 5 else empty

    result = whofriends.run(RING, protocol=program)
    assert (result["covered.accuracy.rho"], result["missing.accuracy.rho"]) == (16, 5)


@pytest.mark.parametrize("scenario", [RING, RATINGS], ids=["ring", "ratings"])
def test_byzantine_outputs_and_progress_reports_are_not_validated(scenario):
    async def program(peer):
        peer.report({"round": 1, "friends": "none"})
        await peer.sleep("2s")
        if peer.id == 3:
            return {"friends": [99], "predictions": "junk"}
        return peer.given() if scenario is RING else {"predictions": [3] * len(peer.own.asked)}

    keys = {"timeline": "500ms", "byzantine.0": {"kind": "silent", "peers": [3]}}
    result = whofriends.run(scenario, protocol=program, set=keys)
    assert result["peers.with_output"] == result["peers.total"] - 1
    assert result.timeline[result["headline"][0]][0] is None
    assert 3 not in result.links["peer"]


def test_own_score_function_accepts_outputs_of_any_shape():
    async def program(peer):
        return {"degree": 2}

    def score(outputs, world):
        return {"degree": [output["degree"] for output in outputs]}

    result = whofriends.run(RING, protocol=program, score=score)
    assert (result["score.degree"], result["covered.score.degree"]) == (2, 21)
    assert result["headline"] == ["score.degree"]
    assert result.outputs[0] == {"degree": 2}
    assert re.match("The world ignored invalid outputs: peer 0: expected", result["notes"][0])


def test_score_function_cannot_modify_the_outputs():
    async def program(peer):
        return [(peer.id + 1) % 21]

    def score(outputs, world):
        for output in outputs:
            output.clear()
        return 0

    result = whofriends.run(RING, protocol=program, score=score)
    assert result["overlay.components"] == 1
    assert result.outputs[0] == [1]
