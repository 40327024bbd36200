import numpy as np
import pytest

import whofriends
from whofriends.protocol.base.errors import BadInput, RunFailed

GRADES = "user,a,b,c,d\nann,1,1,0,0\nbo,1,1,0,1\ncy,0,0,1,1\n"


def run_matrix(tmp_path, text, protocol="probe-all", **world):
    (tmp_path / "grades.csv").write_text(text)
    world = {"popularity": 0.5, "distance": 1, "path": str(tmp_path / "grades.csv")} | world
    return whofriends.run({"world": {"kind": "matrix", **world}, "protocol": {"kind": protocol}})


def test_only_prevalent_users_are_scored(tmp_path):
    async def program(peer):
        peer.probe([0, 0, 3][: 1 + peer.id])
        await peer.board.close("first")
        peer.probe([1] * (5 if peer.id == 0 else 1))
        return [1, 1, 0, 0]

    result = run_matrix(tmp_path, GRADES, program)
    assert result.peers.select(
        "name", "prevalent", "errors", "probes", "charged_probes"
    ).rows() == [
        ("ann", True, 0, 2, 6),
        ("bo", True, 1, 2, 3),
        ("cy", False, 4, 3, 4),
    ]
    assert result.summary["accuracy"] == {"max_errors": 1, "mean_errors": 0.5, "scored": 2}
    probes = result.summary["probes"]
    assert (probes["max_share"], probes["max_share_of_all"], probes["rounds"]) == (0.5, 0.75, 3 + 5)


def test_estimates_are_stored_as_a_table(tmp_path):
    assert run_matrix(tmp_path, GRADES).table("estimates")["grades"].to_list() == [
        "1100",
        "1101",
        "0011",
    ]


def test_missing_output_is_wrong_on_every_object(tmp_path):
    async def program(peer):
        return None

    metrics = run_matrix(tmp_path, GRADES, program).figures
    assert (metrics["accuracy.mean_errors"], metrics["accuracy.scored"]) == (4, 2)


@pytest.mark.parametrize("user", [1, 2], ids=["prevalent", "esoteric"])
@pytest.mark.parametrize(
    "output",
    ["1100", [1, 1, 0], [2, 1, 0, 0], [0.5] * 4, [[1], [1, 0]], np.ones((1, 4)), b"ab", {}, 1],
    ids=repr,
)
def test_malformed_output_fails_the_run(tmp_path, output, user):
    async def program(peer):
        return output if peer.id == user else [1, 1, 0, 0]

    with pytest.raises(RunFailed, match=f"peer {user}.*expected 4 grades, each 0 or 1"):
        run_matrix(tmp_path, GRADES, program)


@pytest.mark.parametrize(
    "output", [[1, 1, 0, 0], (True, True, False, False), np.float32([1, 1, 0, 0]), b"\3"], ids=repr
)
def test_every_output_format_is_scored(tmp_path, output):
    async def program(peer):
        return output

    assert run_matrix(tmp_path, GRADES, program).peers["errors"].to_list() == [0, 1, 4]


@pytest.mark.parametrize(
    ("text", "world", "message"),
    [
        ("1,0,1\n1,0\n0,0,1\n", {}, "line 2"),
        ("1,0,1\n1,0,1\n0,2,1\n", {}, "line 3.*0 or 1"),
        ("1,0,1\n", {}, "one user"),
        (GRADES, {"distance": 5}, "5 is more than the 4 objects"),
        (GRADES, {"distance": 0}, "no user is prevalent: that takes 2 users.*more than 1"),
    ],
)
def test_invalid_matrices_are_rejected(tmp_path, text, world, message):
    with pytest.raises(BadInput, match=message):
        run_matrix(tmp_path, text, **world)
