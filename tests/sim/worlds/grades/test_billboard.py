import numpy as np
import pytest

import whofriends
from whofriends.protocol.base.errors import RunFailed


def test_all_peers_read_the_same_page_and_traffic_is_counted(run_program):
    async def program(peer):
        peer.board.post([peer.id % 2] * 9)
        page = await peer.board.close("post")
        return [int(page.vector(user).sum()) for user in range(8)]

    values, result = run_program(program)
    assert values == [[0, 9] * 4] * 8
    post_size = 9 + 2  # the header, and nine bits
    assert result.summary["board"] == {
        "steps": 1,
        "posts": 8,
        "bytes_posted": 8 * post_size,
        "lost_posts": 0,
        "reads": 8,
        "bytes_read": 64 * post_size,
        "delayed_reads": 0,
    }


def test_first_grade_of_an_object_is_final(run_program):
    async def program(peer):
        peer.board.post_grades([3, 4], [1, 0])
        await peer.board.close("first")
        peer.board.post_grades([5, 4, 3], [1, 1, 0])
        objects, grades = (await peer.board.close("second")).grades(0)
        return [objects.tolist(), grades.tolist()]

    values, _ = run_program(program)
    assert values[5] == [[3, 4, 5], [1, 0, 1]]


def test_restarted_peer_replays_closed_steps_and_cannot_overwrite_them(run_program):
    async def program(peer):
        reads = []
        for _ in range(3):
            peer.board.post([peer.incarnation])
            page = await peer.board.close("post")
            reads.append([peer.now, int(page.vector(0)[0])])
        return reads

    async def script(coordinator):
        await coordinator.sleep_until("3.5s")
        coordinator.crash([0])
        await coordinator.sleep_until("4s")
        coordinator.restart([0])

    values, _ = run_program(program, script=script)
    assert values[1] == [[3000, 0], [6000, 0], [9000, 1]]
    assert values[0] == [[4000, 0], [6000, 0], [9000, 1]]


def test_program_may_sleep_between_steps(run_program):
    async def program(peer):
        board = peer.board
        await peer.sleep(6000 + 100 * peer.id)
        board.post([1])
        _, is_present = (await board.close("post")).stack_vectors(1)
        return [int(is_present.sum()), peer.now]

    values, _ = run_program(program)
    assert values == [[8, 9000]] * 8


def test_tally_is_computed_once_and_draw_differs_between_steps(run_program):
    calls = []

    def sum_values(values):
        calls.append(values)
        return int(values.sum())

    def draw_integer(rng):
        return int(rng.integers(2**62))

    async def program(peer):
        first_draw = peer.board.draw(draw_integer)
        await peer.board.close("wait")
        return peer.board.tally(sum_values, np.arange(4)), first_draw, peer.board.draw(draw_integer)

    values, _ = run_program(program)
    assert len(calls) == 1
    assert values == [values[0]] * 8
    total, first_draw, second_draw = values[0]
    assert total == 6
    assert first_draw != second_draw


def test_draw_is_seeded_from_the_step_and_the_function_name(run_program):
    def draw_integer(rng):
        return int(rng.integers(2**62))

    async def program(peer):
        expected = draw_integer(peer.public_random("board", 0, "draw_integer"))
        return peer.board.draw(draw_integer) == expected

    values, _ = run_program(program)
    assert all(values)


@pytest.mark.parametrize(
    ("timeout_setting", "timeout_ms"), [({}, 1200), ({"protocol.timeout": "2s"}, 2000)]
)
def test_steps_use_the_runs_timeout_under_high_latency(timeout_setting, timeout_ms):
    sizes = {"world.peers": 256, "world.objects": 256}
    baseline = whofriends.run("planted", set=sizes)
    latency = {"kind": "constant", "delay": "600ms"}
    result = whofriends.run("planted", set=sizes | {"network.latency": latency} | timeout_setting)
    assert result.outputs == baseline.outputs
    assert result.summary["board"] == baseline.summary["board"]
    assert result.figures["time_ms"] == 3 * timeout_ms * result.figures["board.steps"]


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda peer: peer.probe([20]), "no object 20"),
        (lambda peer: peer.probe(np.int32([-1])), "no object -1"),
        (lambda peer: peer.probe([0.5]), "integers"),
        (lambda peer: peer.board.post(np.uint8([2])), "each 0 or 1"),
        (lambda peer: peer.board.post_grades([1, 2], [1]), "1 grades for 2 objects"),
        (lambda peer: [peer.board.post([1]), peer.board.post([0])], "write-once"),
    ],
)
def test_invalid_call_fails_the_run_with_its_cause(run_program, invalid_call, message):
    async def program(peer):
        invalid_call(peer)

    with pytest.raises(RunFailed, match=message):
        run_program(program)
