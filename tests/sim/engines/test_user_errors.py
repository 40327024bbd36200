"""A mistake in a program fails the run with the peer and the user's line, on every engine."""

import asyncio
import threading

import numba
import numpy as np
import pytest

import whofriends
from whofriends import RunFailed
from whofriends.peers.api import peer as peer_module
from whofriends.sim.coordinator import script_runner, watchdog
from whofriends.sim.runtime import termination
from whofriends.sim.scenario import limits


def test_failure_in_kernel_names_peer_time_and_line(run):
    def invert(peer_id):
        return 1 / (peer_id - 2)

    async def program(peer):
        await peer.sleep("1.5s")
        return await peer.compute(invert, peer.id)

    pattern = r"(?s)peer 2 failed at 1.500 s: ZeroDivisionError.*return 1 / \(peer_id - 2\)"
    with pytest.raises(RunFailed, match=pattern):
        run(program)


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda peer: peer.tell([9], "x"), "there is no peer 9"),
        (lambda peer: peer.send(1, 5), "topic must be a string"),
        (lambda peer: peer.publish("x", object()), "cannot carry this object"),
        (lambda peer: peer.spawn(print), "spawn takes the call of an async def"),
        (lambda peer: peer.given(), "no initial sets"),
        (lambda peer: peer.sample(-1), "negative"),
        (lambda peer: next(iter([])), "StopIteration"),
        (lambda peer: peer.phase("x", 0.5), "exchanges must be a whole number"),
        (lambda peer: peer.phase("x", -1), "exchanges must be a whole number"),
        (lambda peer: peer.ask(1, "x", retries=1.5), "retries must be a whole number"),
        (lambda peer: peer.ask(1, "x", first=1.5), "first must be a whole number"),
        (lambda peer: peer.sleep(0.5), "whole milliseconds"),
    ],
)
def test_misuse_is_reported_at_users_line(run, misuse, cause):
    async def program(peer):
        await misuse(peer)

    with pytest.raises(RunFailed, match=rf"(?s)peer 0 failed.*{cause}.*test_user_errors.py"):
        run(program)


def test_stop_iteration_in_handler_is_reported(run):
    async def program(peer):
        peer.serve("x", lambda asker, payload: next(iter([])))
        await peer.ask(0, "x")

    with pytest.raises(RunFailed, match=r"(?s)peer 0 failed at 0.050 s: StopIteration.*next\("):
        run(program)


def test_whole_float_is_accepted_as_exchanges(run):
    async def program(peer):
        await peer.phase("x", 2.0)
        return peer.now

    assert [repr(output) for output in run(program).outputs] == ["6000"] * 4


def test_awaiting_asyncio_is_explained(run):
    async def program(peer):
        await asyncio.sleep(0)

    with pytest.raises(RunFailed, match=r"(?s)can await only.*asyncio.sleep\(0\)"):
        run(program)


async def return_now(peer):
    return peer.now


async def read_inbox(peer):
    return peer.inbox("x")


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    "wait",
    [
        lambda peer: peer.ask([], "x"),
        lambda peer: peer.sleep(0),
        lambda peer: peer.sleep_until(0),
        lambda peer: peer.phase("x", 0),
        lambda peer: peer.receive(timeout=0),
        lambda peer: peer.compute(int),
        lambda peer: peer.spawn(peer.sleep(0)).join(),
        return_now,
        read_inbox,
    ],
)
def test_loop_that_never_advances_the_clock_is_reported(run, wait, monkeypatch):
    monkeypatch.setattr(peer_module, "COST_PER_CHECK", 20)

    async def program(peer):
        while True:
            try:  # noqa: SIM105
                await wait(peer)
            except Exception:
                pass

    with pytest.raises(RunFailed, match=r"(?s)peer 0 failed at 0.000 s.*never advances.*test_user"):
        run(program)


def test_zero_time_calls_spread_over_ticks_are_allowed(run, monkeypatch):
    monkeypatch.setattr(peer_module, "COST_PER_CHECK", 20)

    async def program(peer):
        for step in range(300):
            await peer.sleep(step % 10 == 0 and 1)
        return peer.now

    assert run(program).outputs == [30] * 4


def test_script_that_never_advances_the_clock_is_reported(run, monkeypatch):
    monkeypatch.setattr(script_runner, "_MAX_WAITS_PER_TICK", 10)

    async def script(coordinator):
        while True:
            await coordinator.sleep(0)

    with pytest.raises(RunFailed, match=r"(?s)the script failed.*never advances.*sleep\(0\)"):
        run(return_now, script=script)


def test_long_step_is_located_on_standard_error(run, monkeypatch):
    is_reported, messages = threading.Event(), []
    monkeypatch.setattr(watchdog, "CHECK_INTERVAL_S", 0.01)
    print_stub = lambda text, file: (messages.append(text), is_reported.set())  # noqa: E731
    monkeypatch.setattr(watchdog, "print", print_stub, raising=False)

    async def program(peer):
        while peer.id == 0 and not is_reported.is_set():
            pass

    run(program)
    assert "peer 0 has run for over" in messages[0] and "test_user_errors.py" in messages[0]


def test_compiling_a_kernel_is_not_reported_as_a_long_step(monkeypatch, capsys):
    monkeypatch.setattr(watchdog, "CHECK_INTERVAL_S", 0.1)

    def sort_values(values):
        return np.sort(values)

    async def program(peer):
        return kernel(np.ones(1)) if peer.id == 0 else None

    kernel = numba.njit(sort_values)
    whofriends.run({"world": {"kind": "plain", "peers": 2}}, protocol=program)
    assert kernel.signatures and "has run for over" not in capsys.readouterr().err


def test_message_storm_is_reported_at_the_send(run, monkeypatch):
    monkeypatch.setattr(limits, "get_memory_headroom", lambda: 1e6)

    async def program(peer):
        while True:
            peer.tell(peer.everyone, "x")
            await peer.receive("x")

    with pytest.raises(RunFailed, match=r"(?s)peer \d failed.*no more fit in memory.*peer.tell"):
        run(program)


def test_endless_program_without_duration_is_reported(run, monkeypatch):
    monkeypatch.setattr(termination, "MAX_OPEN_RUN_MS", 5000)

    async def program(peer):
        while True:
            await peer.sleep("1s")

    with pytest.raises(RunFailed, match=r"(?s)set a duration.*4 peers .* wait for a timer.*sleep"):
        run(program)


def test_deadlock_names_who_waits_for_what(run):
    async def program(peer):
        peer.tell([1], "unread")
        await peer.receive("go" if peer.id else "stop")

    with pytest.raises(RunFailed, match="deadlock") as failure:
        run(program, timeline="1s")
    assert "3 peers (1, 2, 3) wait for a message on 'go' at " in str(failure.value)
    assert "peer 0 waits for a message on 'stop'" in str(failure.value)
    assert "every peer idle" in run(program, duration="1min")["notes"][-1]
