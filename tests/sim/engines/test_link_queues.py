"""Bandwidth, declared sizes and ordered delivery on every engine. Messages take 50 ms."""

import numpy as np
import pytest

from whofriends import BadInput, RunFailed

UPLINK = {"bandwidth": "100kB/s"}
BLOCK = 100_000  # one second at that rate


async def upload_blocks(peer):
    """Peer 0 sends five blocks, or a greeting after a restart. Peer 1 reports the arrivals."""
    if peer.id == 0:
        peer.on_leave(lambda: peer.send(1, "bye", size=100))
        for _ in range(0 if peer.incarnation else 5):
            peer.send(1, "block", size=BLOCK)
        return peer.send(1, "hello", size=100) if peer.incarnation else None
    arrivals = []
    while message := await peer.receive():
        arrivals.append([message.topic, peer.now])
        peer.report(arrivals)


def act_at_1500_ms(*actions):
    async def script(coordinator):
        await coordinator.sleep(1500)
        for action, peer in actions:
            getattr(coordinator, action)([peer])

    return script


def run_upload(run, network=UPLINK, **keys):
    result = run(upload_blocks, peers=2, network=network, duration="20s", **keys)
    counts = result["messages"]
    assert counts["sent"] == counts["delivered"] + counts["lost"] and not counts["in_flight"]
    return result


def test_uplink_sends_one_message_at_a_time(run):
    result = run_upload(run)
    assert [time_ms for _, time_ms in result.outputs[1]] == [1050, 2050, 3050, 4050, 5050]
    assert (result["messages.bytes"], result["faults.queued"]) == (5 * BLOCK, 4)


def test_crash_drops_the_uplink_queue(run):
    result = run_upload(run, script=act_at_1500_ms(("crash", 0), ("restart", 0)))
    assert result.outputs[1] == [["block", 1050], ["hello", 1551]]
    assert (result["faults.unsent"], result["messages.bytes"]) == (4, BLOCK + 100)


def test_graceful_leave_drains_the_uplink_queue(run):
    arrivals = run_upload(run, script=act_at_1500_ms(("leave", 0))).outputs[1]
    assert len(arrivals) == 6 and arrivals[-1] == ["bye", 5051]


@pytest.mark.parametrize(("interval", "count"), [({"start": "1500ms"}, 1), ({"end": "10ms"}, 5)])
def test_partition_applies_when_a_message_leaves(run, interval, count):
    assert len(run_upload(run, partition=[{"peers": [0], **interval}]).outputs[1]) == count


@pytest.mark.parametrize(
    ("rates", "first_ms", "gap_ms"),
    [
        ({"download": "100kB/s"}, 1050, 1000),
        ({"upload": "200kB/s", "download": "100kB/s"}, 1050, 1000),
        ({"upload": "50kB/s", "download": "100kB/s"}, 2050, 2000),
    ],
)
def test_slower_link_sets_the_transfer_time(run, rates, first_ms, gap_ms):
    arrivals = run_upload(run, {"bandwidth": rates}).outputs[1]
    assert [time_ms for _, time_ms in arrivals] == [first_ms + gap_ms * n for n in range(5)]


def test_senders_share_the_receivers_downlink(run):
    async def program(peer):
        peer.send(0, "block", size=BLOCK)
        return [await peer.receive() and peer.now for _ in range(3 * (peer.id == 0))]

    network = {"bandwidth": {"upload": "100kB/s", "download": "100kB/s"}}
    assert run(program, network=network).outputs[0] == [1050, 2050, 3050]


def test_restart_drops_the_downlink_queue(run):
    script = act_at_1500_ms(("crash", 1), ("restart", 1))
    result = run_upload(run, {"bandwidth": {"download": "100kB/s"}}, script=script)
    assert result.outputs[1] is None and result["faults.offline"] == 4


@pytest.mark.parametrize("convert", [list, tuple, np.array, iter])
def test_fan_out_follows_the_callers_order(run, convert):
    async def program(peer):
        if peer.id == 0:
            return peer.tell(convert([3, 1, 0, 3, 2]), "block", size=BLOCK)
        return await peer.receive() and peer.now

    assert run(program, network=UPLINK).outputs == [None, 2050, 3050, 1050]


def test_fan_out_to_a_sorted_array_favours_no_id(run):
    async def program(peer):
        ranks = []
        for start_ms in range(0, 150 * 100, 100):
            await peer.sleep_until(start_ms)
            if peer.id == 0:
                peer.tell(peer.everyone, "block", size=100)
            else:
                ranks.append(await peer.receive() and peer.now - start_ms - 50)
        return ranks

    ranks = np.array(run(program, network=UPLINK).outputs[1:])
    assert (np.sort(ranks, axis=0).T == [1, 2, 3]).all()
    assert np.abs(ranks.mean(axis=1) - 2).max() < 4 * np.sqrt(2 / 3 / 150)


@pytest.mark.parametrize("ordered", [False, True])
def test_ordered_links_preserve_the_order_of_sending(run, ordered):
    async def program(peer):
        for index in range(20 * (peer.id == 0)):
            peer.send(1, "index", index)
            await peer.sleep(index % 2)
        return [(await peer.receive()).value for _ in range(20 * peer.id)]

    latency = {"kind": "uniform", "min": "1ms", "max": "100ms"}
    indices = run(program, peers=2, network={"latency": latency, "ordered": ordered}).outputs[1]
    assert sorted(indices) == list(range(20)) and (indices == sorted(indices)) == ordered


@pytest.mark.parametrize(
    "bandwidth", [None, {"upload": "1MB/s"}, {"download": "1MB/s"}, {"download": "10kB/s"}]
)
def test_ordered_links_keep_a_reply_behind_an_earlier_message(run, bandwidth):
    async def program(peer):
        def handle_request(asker, payload):
            peer.send(asker, "notice", size=10)

        if peer.id:
            return peer.serve("request", handle_request, size=10)
        receiver = peer.spawn(receive_notice(peer))
        await peer.ask(1, "request")
        return [peer.now, await receiver.join()]

    async def receive_notice(peer):
        await peer.receive("notice")
        return peer.now

    network = {"ordered": True} | ({"bandwidth": bandwidth} if bandwidth else {})
    reply_ms, notice_ms = run(program, peers=2, network=network).outputs[0]
    assert notice_ms < reply_ms <= notice_ms + 2


def test_declared_sizes_replace_the_encoded_ones(run):
    async def reply_later(asker, payload):
        return [1, 2]

    async def program(peer):
        if peer.id:
            peer.publish("published", np.arange(3), size=1000)
            peer.serve("served", lambda asker, payload: payload, size=2000)
            peer.serve("async", reply_later, size=lambda reply: 2000 * len(reply))
            return None
        peer.tell([1], "told", "x", size=5)
        topics = "published", "served", "async"
        return [(await peer.ask(1, topic, "y", size=10)).values[0] for topic in topics]

    result = run(program, peers=2)
    assert result.outputs[0][1:] == ["y", [1, 2]] and result.outputs[0][0].tolist() == [0, 1, 2]
    sizes = {topic: counts["bytes"] for topic, counts in result["traffic"].items()}
    assert sizes == {"told": 5, "published": 1010, "served": 2010, "async": 4010}


@pytest.mark.parametrize("size", [0, 1.5, "1kB", 2**41])
def test_invalid_size_is_reported(run, size):
    async def program(peer):
        peer.tell(peer.everyone, "x", size=size)

    with pytest.raises(RunFailed, match="size must be"):
        run(program)


@pytest.mark.parametrize(
    ("bandwidth", "key"), [({}, "bandwidth"), ({"download": "fast"}, "bandwidth.download")]
)
def test_invalid_bandwidth_is_rejected(run, bandwidth, key):
    with pytest.raises(BadInput, match=f"network.{key}: "):
        run(upload_blocks, network={"bandwidth": bandwidth})
