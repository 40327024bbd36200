"""Waiting for tasks, events and queues, and async handlers, on every engine."""

import logging

import pytest

from whofriends import SILENCE, RunFailed


async def return_after(peer, delay_ms):
    await peer.sleep(delay_ms)
    return delay_ms


@pytest.mark.parametrize("container", [list, set])
def test_wait_any_returns_tasks_as_they_end(run, container):
    async def program(peer):
        tasks = container(peer.spawn(return_after(peer, delay_ms)) for delay_ms in (30, 10, 20, 99))
        log = []
        while task := await peer.wait_any(tasks, timeout=15):
            tasks.remove(task)
            log.append([await task.join(), peer.now, task.done()])
        return [log, peer.now, [task.done() for task in tasks]]

    expected = [[10, 10, True], [20, 20, True], [30, 30, True]]
    assert run(program).outputs[0] == [expected, 45, [False]]


def test_task_that_wait_any_no_longer_awaits_does_not_end_a_sleep(run):
    async def program(peer):
        await peer.wait_any([peer.spawn(return_after(peer, delay_ms)) for delay_ms in (1, 5)])
        await peer.sleep(100)
        return peer.now

    assert run(program).outputs[0] == 101


def test_wait_any_rejects_a_coroutine(run):
    async def program(peer):
        coroutine = peer.sleep(1)
        coroutine.close()
        await peer.wait_any([coroutine])

    with pytest.raises(RunFailed, match=r"wait_any takes results of peer\.spawn"):
        run(program)


def test_event_wakes_every_waiter_even_if_cleared_at_once(run):
    async def program(peer):
        event = peer.create_event()
        waiters = [peer.spawn(event.wait(timeout)) for timeout in (None, 100, 5)]
        await peer.sleep(10)
        event.set()
        event.clear()
        return [[await task.join() for task in waiters], peer.now, await event.wait(0)]

    assert run(program).outputs[0] == [[True, True, False], 10, False]


def test_queue_serves_getters_in_order_and_survives_a_cancellation(run):
    async def program(peer):
        queue = peer.create_queue()
        getters = [peer.spawn(queue.get(timeout=50)) for _ in range(4)]
        await peer.sleep(1)
        queue.put_nowait("a")
        queue.put_nowait("b")
        getters[0].cancel()
        return [[await task.join() for task in getters], peer.now]

    assert run(program).outputs[0] == [[None, "a", "b", None], 50]


def test_bounded_queue_blocks_its_producer(run):
    async def program(peer):
        queue, log = peer.create_queue(max_size=2), []

        async def consume_items():
            while True:
                await peer.sleep(10)
                await queue.get()

        peer.spawn(consume_items())
        for item in range(4):
            log.append([await queue.put(item), peer.now])
        return [log, await queue.put(4, timeout=5), len(queue)]

    assert run(program).outputs[0] == [[[True, 0], [True, 0], [True, 10], [True, 20]], False, 2]


def test_async_handler_replies_when_it_returns(run):
    async def program(peer):
        async def forward_request(asker, path):
            answers = await peer.ask(peer.id + 1, "route", [*path, peer.id])
            return answers.values[0]

        peer.serve("route", forward_request if peer.id < 3 else lambda asker, path: path)
        if peer.id == 0:
            return [(await peer.ask(1, "route", [0])).values, peer.now]
        return None

    assert run(program).outputs[0] == [[[0, 1, 2]], 300]


def test_async_handler_of_a_crashed_peer_never_replies(run):
    async def script(coordinator):
        await coordinator.sleep(70)
        coordinator.crash([1])

    async def program(peer):
        peer.serve("slow", lambda asker, payload: return_after(peer, 40))
        if peer.id == 0:
            return list(await peer.ask(peer.everyone, "slow", retries=0))
        return None

    assert run(program, script=script).outputs[0] == [[2, 40], [3, 40]]


@pytest.mark.parametrize("size", [None, 100])
def test_handler_that_returns_silence_sends_no_reply(run, size):
    async def drop_later(asker, payload):
        return SILENCE

    async def program(peer):
        peer.serve("x", drop_later if peer.id % 2 else lambda asker, payload: SILENCE, size=size)
        return len(await peer.ask(peer.everyone, "x", retries=0))

    result = run(program)
    assert result.outputs == [0] * 4 and result["messages.sent"] == 12


def test_integers_beyond_64_bits_arrive_unchanged(run):
    numbers = [2**160 - 1, -(2**63) - 1, 2**64, 2**71]

    async def program(peer):
        peer.tell(peer.everyone, "ids", numbers[0])
        peer.tell(peer.everyone, "ids", {numbers[1]: numbers})
        return [(await peer.receive()).value for _ in range(2)]

    assert run(program, peers=2).outputs[0] == [numbers[0], {numbers[1]: numbers}]


def test_log_has_the_peer_the_time_and_the_users_line(run, caplog):
    async def program(peer):
        await peer.sleep(1500 * peer.id)
        peer.log("100% joined")
        peer.log("detail", logging.DEBUG)

    with caplog.at_level(logging.INFO, "whofriends.peer"):
        run(program, peers=2)
    records = [record for record in caplog.records if record.name == "whofriends.peer"]
    assert records[1].getMessage() == "1.500 s peer 1: 100% joined"
    assert [(record.peer, record.time_ms) for record in records] == [(0, 0), (1, 1500)]
    assert records[0].pathname == __file__
