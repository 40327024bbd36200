"""A coordinator script observes a run and injects faults."""

import numpy as np
import pytest

from whofriends.protocol.base.errors import BadInput


async def ping_every_second(peer):
    """Peer 0 reports the peers that reply at 0.5 s, 1.5 s, 2.5 s and 3.5 s."""
    peer.publish("ping", "pong")
    senders_by_round = []
    for second in range(4 * (peer.id == 0)):
        await peer.sleep_until(1000 * second + 500)
        answers = await peer.ask(peer.everyone, "ping", timeout=400, retries=0)
        senders_by_round.append(answers.senders.tolist())
        peer.report(senders_by_round)


def test_crashed_and_departed_peers_are_offline_until_restart(simulate):
    async def script(run):
        await run.sleep("1s")
        run.crash([1])
        await run.sleep("1s")
        run.leave([2])
        await run.sleep("1s")
        run.restart([1, 2])

    result = simulate(ping_every_second, 4, script=script)
    assert result.outputs[0] == [[1, 2, 3], [2, 3], [3], [1, 2, 3]]
    assert result["faults"] == {"crashes": 1, "leaves": 1, "joins": 2, "offline": 3}
    assert [event["start_ms"] for event in result["events"]] == [1000, 2000, 3000]


def test_partition_lasts_until_repair(simulate):
    async def script(run):
        await run.sleep_until("1s")
        partition_index = run.partition([0, 3])
        await run.sleep_until("3s")
        run.repair(partition_index)

    result = simulate(ping_every_second, 4, script=script)
    assert result.outputs[0] == [[1, 2, 3], [3], [3], [1, 2, 3]]


def test_corrupt_activates_an_attack_during_the_run(simulate):
    async def script(run):
        await run.sleep_until("2s")
        run.corrupt("silent", peers=[2])

    result = simulate(ping_every_second, 4, script=script)
    assert result.outputs[0] == [[1, 2, 3], [1, 2, 3], [1, 3], [1, 3]]
    assert result["peers.honest"] == 3


def test_script_reads_current_metrics_and_outputs(simulate):
    async def script(run):
        while run.look()["messages.delivered"] < 12:
            await run.sleep("100ms")
        run.crash(run.outputs[0][-1][:2])

    result = simulate(ping_every_second, 4, script=script)
    assert result.outputs[0] == [[1, 2, 3], [1, 2, 3], [3], [3]]


def test_set_network_applies_from_the_time_of_the_call(measure_delivery, assert_rate):
    async def script(run):
        await run.sleep_until("1s")
        run.set_network(loss=0.5)
        await run.sleep_until("2s")
        run.set_network(loss=0.1)

    delivered, _ = measure_delivery(40, [999, 1000, 2000], script=script)
    for index, loss in enumerate([0, 0.5, 0.1]):
        assert_rate(delivered[index].sum(), 40 * 39, 1 - loss)


def test_sample_returns_a_fraction_of_the_online_peers(simulate):
    async def script(run):
        for _ in range(2):
            await run.sleep("10ms")
            run.crash(run.sample(0.5))

    assert simulate(ping_every_second, 40, script=script, duration="1s")["peers.online"] == 10


def test_peers_that_a_script_stops_or_starts_are_exempt_from_churn(simulate):
    online_masks = []

    async def script(run):
        run.crash(range(10))
        run.restart(range(10, 20))
        for _ in range(20):
            await run.sleep("100ms")
            online_masks.append(np.isin(range(30), run.online))

    distribution = {"kind": "exponential", "mean": "100ms"}
    churn = {"uptime": distribution, "downtime": distribution}
    simulate(ping_every_second, 30, script=script, duration="3s", churn=churn)
    online_fractions = np.mean(online_masks, axis=0)
    assert online_fractions[:20].tolist() == [0] * 10 + [1] * 10
    assert ((online_fractions[20:] > 0) & (online_fractions[20:] < 1)).all()


def test_set_network_rejects_an_invalid_value(simulate):
    async def script(run):
        await run.sleep("1s")
        run.set_network(loss=1.5)

    with pytest.raises(BadInput, match=r"network\.loss"):
        simulate(ping_every_second, script=script)
