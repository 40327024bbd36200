"""Each `Peer` method on every engine, against outcomes derived by hand. Messages take 50 ms."""

import msgpack
import numpy as np
import pytest


def test_request_gets_what_was_published_before_its_arrival(run):
    async def program(peer):
        if peer.id == 0:
            return [list(await peer.ask(peer.everyone, "news")), peer.now]
        peer.publish("news", "old") if peer.id < 3 else None
        await peer.sleep(48 + peer.id)
        peer.publish("news", "new")

    assert run(program).outputs[0] == [[[1, "new"], [2, "old"], [3, None]], 100]


def test_messages_are_counted_at_their_msgpack_size(run):
    async def program(peer):
        peer.publish("topic", {"a": [1, 2, 300]})
        await peer.ask([0], "topic", "payload")

    exchange = msgpack.packb(["topic", "payload"]) + msgpack.packb(["topic", {"a": [1, 2, 300]}])
    result = run(program)
    assert result["traffic"] == {"topic": {"sent": 6, "delivered": 6, "bytes": 3 * len(exchange)}}
    assert result.peers["sent"].to_list() == result.peers["received"].to_list() == [3, 1, 1, 1]


def test_unanswered_targets_are_retried_up_to_the_limit(run):
    async def program(peer):
        if peer.id == 0:
            return [(await peer.ask([1, 2, 3], "x")).senders.tolist(), peer.now]

    partitions = [{"peers": [2], "end": "500ms"}, {"peers": [3]}]
    result = run(program, partition=partitions)
    assert result.outputs[0] == [[1, 2], 3000]
    assert result["messages.sent"] == (3 + 2 + 1) + 2


def test_late_answers_are_delivered_but_not_used(run):
    async def program(peer):
        answers = await peer.ask([0], "x", timeout=99, retries=0)
        await peer.sleep(5)
        return len(answers)

    result = run(program)
    assert result.outputs == [0, 0, 0, 0]
    assert result["messages.late"] == 3


def test_first_returns_exactly_the_earliest_replies(run):
    async def program(peer):
        return [(await peer.ask(peer.everyone, "x", first=2)).senders.tolist(), peer.now]

    times = np.array([[0, 30, 10, 20], [30, 0, 5, 5], [10, 5, 0, 5], [20, 5, 5, 0]])
    latency = {"kind": "matrix", "path": times, "unit": "ms", "round_trip": False}
    outputs = run(program, **{"network.latency": latency}).outputs
    assert sorted(time for _, time in outputs) == [10, 10, 10, 40]
    assert {len(senders) for senders, _ in outputs} == {2}


def test_handler_keeps_state_and_serves_askers_in_order(run):
    async def program(peer):
        tickets = iter(range(100))
        peer.serve("ticket", lambda asker, payload: [payload, next(tickets)])
        return (await peer.ask(0, "ticket", -peer.id)).values

    assert run(program).outputs == [[], [[-1, 0]], [[-2, 1]], [[-3, 2]]]


def test_inbox_removes_and_returns_what_has_arrived(run):
    async def program(peer):
        await peer.sleep(10 * (3 - peer.id))
        peer.tell([0], "hello", peer.id * 10)
        await peer.sleep_until(60)
        early = list(peer.inbox("hello"))
        await peer.sleep(10)
        return [early, list(peer.inbox("hello"))]

    assert run(program).outputs[0] == [[[2, 20], [3, 30]], [[1, 10]]]


def test_receive_takes_the_oldest_and_times_out(run):
    async def program(peer):
        await peer.sleep(3 - peer.id)
        peer.send(0, "odd" if peer.id % 2 else "even")
        if peer.id == 0:
            await peer.sleep(100)
            messages = [await peer.receive("even"), await peer.receive(), await peer.receive()]
            return [
                [message.sender for message in messages],
                await peer.receive(timeout="1s"),
                peer.now,
            ]

    assert run(program).outputs[0] == [[2, 3, 1], None, 1103]


def test_phases_synchronize_peers_and_count_overruns(run):
    async def program(peer):
        await peer.sleep(peer.id * 1100)
        await peer.phase("first")
        await peer.phase("second", exchanges=2)
        return peer.now

    result = run(program)
    assert result.outputs == [9000] * 4
    assert result["phases.missed"] == 1


def test_background_tasks_are_joined_and_cancelled(run):
    async def program(peer):
        ticks = []

        async def tick():
            while True:
                await peer.sleep(10)
                ticks.append(peer.now)

        async def slow():
            await peer.sleep(35)
            return "done"

        ticker = peer.spawn(tick())
        outcome = await peer.spawn(slow()).join()
        ticker.cancel()
        await peer.sleep(100)
        return [outcome, ticks]

    assert run(program).outputs[0] == ["done", [10, 20, 30]]


def test_records_and_user_score(run):
    async def program(peer, times: int = 1):
        peer.record("weight", peer.id)
        peer.record("weight", peer.id + 2)
        return peer.id * times

    result = run(
        program,
        score=lambda outputs, world: {"mean": outputs, "top": max(outputs)},
        **{"protocol.times": 10},
    )
    p50, p90, p99 = np.percentile([0, 1, 2, 3, 2, 3, 4, 5], [50, 90, 99])
    assert result["records"]["weight"] == pytest.approx(
        {"count": 8, "mean": 2.5, "min": 0, "max": 5, "p50": p50, "p90": p90, "p99": p99}
    )
    assert result["score"] == {"mean": 15, "top": 30}
    assert result.peers["records.weight"].to_list() == [1, 2, 3, 4]


def test_unfinished_programs_are_counted_in_every_incarnation(run):
    async def script(coordinator):
        await coordinator.sleep("1s")
        coordinator.crash([0, 1])
        coordinator.restart([0])

    async def program(peer):
        await peer.sleep("1h" if peer.id < 3 else 1)

    assert run(program, script=script, duration="2s")["peers.unfinished"] == 2
