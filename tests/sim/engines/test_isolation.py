"""No peer can change another's data, or the result after it is fixed."""

import numpy as np
import pytest

import whofriends
from whofriends import RunFailed


def create_view(owner):
    view = owner[:]
    view.flags.writeable = False
    return view


@pytest.mark.parametrize(
    "make_read_only",
    [
        create_view,
        lambda owner: np.broadcast_to(owner, owner.shape),
        lambda owner: np.frombuffer(owner.data.toreadonly(), owner.dtype),
        lambda owner: owner.setflags(write=False) or owner,
    ],
)
def test_read_only_array_is_copied_if_its_data_can_change(run, make_read_only):
    async def program(peer):
        owner = np.array([1, 2], np.int32)
        array = make_read_only(owner)
        peer.report(array)
        peer.tell(array, "ids", array)
        task = peer.spawn(peer.ask(array, "ping"))
        owner.flags.writeable = True
        owner[:] = 3
        peer.record("last_sender", (await task.join()).senders.max())
        peer.record("sum", sum(ids.sum() for ids in peer.inbox("ids").values))

    result = run(program)
    assert [output.tolist() for output in result.outputs] == [[1, 2]] * 4
    assert result["records.last_sender.max"] == 2
    assert result.peers["records.sum"].to_list() == [0, 9, 9, 0]


def test_shared_distinguishes_equal_arguments_of_different_types(run):
    async def program(peer):
        return [peer.shared(repr, argument) for argument in (1, 1.0, True, (1,), (1.0,))]

    assert run(program).outputs[1] == ["1", "1.0", "True", "(1,)", "(1.0,)"]


def test_shared_array_is_read_only(run):
    async def program(peer):
        peer.shared(np.zeros, 3)[0] = 1

    with pytest.raises(RunFailed, match="read-only"):
        run(program)


def test_large_item_is_stored_once_but_each_receiver_gets_its_own_list(run):
    received = []

    async def program(peer):
        if peer.id == 0:
            return peer.tell(
                peer.everyone, "block", [7, {"data": bytes(100_000)}, np.ones((40, 40))]
            )
        received.append((await peer.receive()).value)
        received[-1][0] += peer.id

    result = run(program)
    assert [value[0] for value in received] == [8, 9, 10]
    assert len({id(value[1]["data"]) for value in received}) == 1
    assert received[0][1] == {"data": bytes(100_000)} and received[0][2].shape == (40, 40)
    assert not received[0][2].flags.writeable
    assert 3 * 112_800 < result["messages.bytes"] < 3 * 112_900


async def report_in_finally(peer):
    async def run_heartbeat():
        try:
            while True:
                await peer.sleep("1s")
        finally:
            peer.report("stopped")
            peer.record("stops", 1)
            peer.tell(peer.everyone, "goodbye")
            await peer.ask(peer.everyone, "anyone")

    peer.spawn(run_heartbeat())
    peer.report("answer")
    await peer.sleep("3s")


def test_finally_block_at_the_end_changes_nothing(run):
    result = run(report_in_finally)
    assert result.outputs == ["answer"] * 4
    assert "records" not in result.summary and result.peers["sent"].sum() == 0


def test_finally_block_of_a_crashed_peer_changes_nothing(run):
    async def script(coordinator):
        await coordinator.sleep("1s")
        coordinator.crash([0])

    result = run(report_in_finally, script=script, churn={"rejoin": "with-state"})
    assert result.outputs == ["answer"] * 4
    assert "records" not in result.summary and result["messages.sent"] == 0


@pytest.mark.parametrize("engine", ["simpy", "simpy-exact"])
def test_probes_in_finally_block_are_not_counted(engine):
    async def program(peer):
        try:
            await peer.sleep("1h")
        finally:
            peer.probe(np.arange(10))

    keys = {"world.peers": 64, "world.objects": 64, "world.distance": 2, "duration": "1s"}
    result = whofriends.run("planted", protocol=program, engine=engine, set=keys)
    assert result.peers["probes"].sum() == 0
