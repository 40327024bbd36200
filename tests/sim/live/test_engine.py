import asyncio
import threading
import time
from contextlib import closing, suppress

import msgspec
import pytest

import whofriends
from whofriends.protocol.base.errors import BadInput, RunFailed
from whofriends.protocol.wire import frames
from whofriends.sim.live.worker import Worker

pytestmark = pytest.mark.broker


def create_scenario(program, peers=6, **keys):
    return {"world": {"kind": "plain", "peers": peers}, "protocol": {"kind": program, **keys}}


async def broadcast_id(peer):
    peer.tell(peer.everyone, "hello", peer.id)
    await peer.phase("broadcast")
    return peer.inbox("hello").values


async def receive_forever(peer):
    await peer.receive("never")


async def divide_by_zero(peer):
    await peer.sleep(7)
    return 1 / (peer.id - 5)


EXPECTED_OUTPUTS = [[other for other in range(6) if other != peer] for peer in range(6)]


async def test_run_works_inside_a_running_event_loop_and_leaks_no_thread():
    tasks, threads = set(), set(threading.enumerate())

    async def program(peer):
        tasks.add(asyncio.current_task())
        return await broadcast_id(peer)

    assert whofriends.run(create_scenario(program), engine="mqtt").outputs == EXPECTED_OUTPUTS
    assert len(tasks) == 6 and all(task.done() for task in tasks)
    assert set(threading.enumerate()) <= threads


def test_slow_program_stretches_phases_without_changing_outputs():
    async def broadcast_id_slowly(peer):
        time.sleep(0.05)
        return await broadcast_id(peer)

    result = whofriends.run(
        create_scenario(broadcast_id_slowly, timeout="60ms", retries=0), engine="mqtt"
    )
    assert result.outputs == EXPECTED_OUTPUTS
    live_metrics = result.summary["live"]
    assert live_metrics["stretched_phases"] == 1 and live_metrics["behind_ms"] >= 240
    assert 0 < live_metrics["round_trip_ms"]["median"] <= live_metrics["round_trip_ms"]["max"]
    assert "The clock waited" in result.summary["notes"][0]


async def start_delaying_proxy(broker):
    """Start a TCP proxy for `broker` that delays each chunk by 20 ms, in both directions."""

    async def forward_stream(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                await asyncio.sleep(0.02)
                writer.write(data)

    async def handle_connection(reader, writer):
        from_broker, to_broker = await asyncio.open_connection(broker.host, broker.port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(
                forward_stream(reader, to_broker), forward_stream(from_broker, writer)
            )

    return await asyncio.start_server(handle_connection, "127.0.0.1", 0)


def test_broker_latency_is_reported_without_changing_outputs(embedded_broker, network_thread):
    proxy = network_thread.submit_coroutine(start_delaying_proxy(embedded_broker)).result()
    url = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    result = whofriends.run(
        create_scenario(broadcast_id, timeout="60ms", retries=0), engine="mqtt", broker=url
    )
    network_thread.loop.call_soon_threadsafe(proxy.close)
    assert result.outputs == EXPECTED_OUTPUTS
    live_metrics = result.summary["live"]
    assert live_metrics["round_trip_ms"]["median"] >= 75 and live_metrics["stretched_phases"] == 1
    assert live_metrics["repairs"] == 0


def test_computation_longer_than_the_heartbeat_timeout_does_not_lose_the_worker(embedded_broker):
    async def block_thread(peer):
        time.sleep(2.5 * (peer.id == 0))

    url = f"{embedded_broker}?patience=2s"
    assert (
        whofriends.run(create_scenario(block_thread), engine="mqtt", broker=url).figures[
            "peers.online"
        ]
        == 6
    )


def test_pace_limits_the_rate_of_simulated_time(embedded_broker):
    result = whofriends.run(
        create_scenario(broadcast_id), engine="mqtt", broker=f"{embedded_broker}?pace=10"
    )
    assert result.figures["live.seconds"] >= result.figures["time_ms"] / 1000 / 10


def test_program_error_names_the_peer_the_time_and_the_line(run_with_workers):
    pattern = r"peer 5 failed at 0.007 s: ZeroDivisionError(.|\n)*1 / \(peer.id - 5\)"
    with pytest.raises(RunFailed, match=pattern) as raised:
        whofriends.run(create_scenario(divide_by_zero), engine="mqtt")
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    with pytest.raises(RunFailed, match=f"worker local/.*{pattern}"):
        run_with_workers(create_scenario(f"{__file__}:divide_by_zero"), files=[__file__])


def test_deadlock_error_names_the_blocked_peers(run_with_workers):
    with pytest.raises(RunFailed, match=r"6 peers .* wait for a message on 'never'"):
        run_with_workers(create_scenario(f"{__file__}:receive_forever"), files=[__file__])


def test_awaiting_asyncio_sleep_fails_the_run():
    async def sleep_in_real_time(peer):
        await asyncio.sleep(0.01)

    with pytest.raises(RunFailed, match="only its own methods"):
        whofriends.run(create_scenario(sleep_in_real_time), engine="mqtt")


def test_run_with_one_worker_per_peer_ignores_a_surplus_worker(run_with_workers):
    result = run_with_workers(
        create_scenario(f"{__file__}:broadcast_id"), [Worker] * 7, [__file__], workers=6
    )
    assert result.outputs == EXPECTED_OUTPUTS and result.figures["live.workers"] == 6


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workers": 2}, "--workers needs --broker"),
        ({"workers": -1}, "--workers must be from 0"),
        ({"set": {"trace": 0}}, "cannot trace"),
    ],
)
def test_invalid_options_are_rejected(options, cause):
    with pytest.raises(BadInput, match=cause):
        whofriends.run(create_scenario(broadcast_id), engine="mqtt", **options)


def test_missing_workers_are_reported(embedded_broker, monkeypatch):
    monkeypatch.setattr(type(embedded_broker), "outage_timeout_s", 0.5)
    with pytest.raises(RunFailed, match=r"0 of 2 workers answered(.|\n)*whofriends worker"):
        whofriends.run(
            create_scenario(f"{__file__}:broadcast_id"),
            engine="mqtt",
            broker=str(embedded_broker),
            workers=2,
        )


def test_worker_with_another_version_is_rejected(run_with_workers, monkeypatch):
    monkeypatch.setattr("whofriends.sim.live.worker.VERSION", "0.0.1")
    with pytest.raises(BadInput, match=r"has whofriends 0\.0\.1"):
        run_with_workers(create_scenario(f"{__file__}:broadcast_id"), [Worker], [__file__])


def test_repeated_message_identity_does_not_fail_the_run(run_with_workers):
    class DuplicatingWorker(Worker):
        def _send_batch(self, worker, batch):
            batch.values.append(b"\xc0")
            batch.letters.append(
                msgspec.structs.replace(batch.letters[0], value=len(batch.values) - 1)
            )
            super()._send_batch(worker, batch)

    result = run_with_workers(
        create_scenario(f"{__file__}:broadcast_id"), [Worker, DuplicatingWorker], [__file__]
    )
    assert sum(output.count(None) for output in result.outputs) == 2


class ForgingWorker(Worker):
    """Adds to each batch for another worker a message with one of that worker's peers as sender."""

    def _send_batch(self, worker, batch):
        if worker != self._shard.router.worker:
            first, last = batch.letters[0], batch.letters[-1]
            batch.letters.append(
                frames.WireMessage(0, 50, first.target, last.target, 9, 0, 0, 0, 0, 0, 0)
            )
        super()._send_batch(worker, batch)


def test_message_with_another_workers_peer_as_sender_is_dropped(run_with_workers):
    result = run_with_workers(
        create_scenario(f"{__file__}:broadcast_id"), [Worker, ForgingWorker], [__file__]
    )
    assert result.outputs == EXPECTED_OUTPUTS
    assert result.summary["live"]["dropped"] == {"forged": 1}


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (frames.Outputs(None, list(range(6)), [b"\x00"] * 6), "forged"),
        (frames.Hello("again"), "garbage"),
        ("no frame", "garbage"),
    ],
)
def test_worker_that_sends_an_invalid_frame_is_treated_as_lost(run_with_workers, frame, reason):
    class InvalidFrameWorker(Worker):
        def _send_frame(self, valid_frame):
            super()._send_frame(
                frame if isinstance(valid_frame, frames.MetricsDelta) else valid_frame
            )

    result = run_with_workers(
        create_scenario(f"{__file__}:broadcast_id"), [Worker, InvalidFrameWorker], [__file__]
    )
    assert result.summary["live"]["dropped"] == {reason: 1}
    assert result.figures["faults.crashes"] == 3
    assert sum(output is None for output in result.outputs) == 3
