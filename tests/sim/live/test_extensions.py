"""A user's world, quantile functions and plugins, across workers."""

import pytest

import whofriends

pytestmark = pytest.mark.broker

SOURCE = """
from whofriends import World

class Parity(World):
    def own(self, peer):
        return peer % 2
    def compare_peers(self, peer, others, random):
        return (others % 2 == peer % 2) & (random.random(len(others)) < 0.9)
    def judge_friends(self, peer, value, state):
        return state.online[value].sum()

async def program(peer):
    while True:
        friends = await peer.poll(peer.everyone, retries=0)
        await peer.sleep(300)
        peer.record("friends", friends)
        peer.report([peer.own, friends, peer.now])

def delay(probability):
    return 100 + 30 * probability

def slow_delay(probability):
    return 200

def session(probability):
    return 4000 * probability**2

async def script(run):
    await run.sleep("2s")
    run.crash([3])
    run.set_network(latency={"kind": "quantile", "function": slow_delay})
"""
SCENARIO = """
duration = "3s"
script = "study.py:script"
world = { kind = "study.py:Parity", peers = 8 }
protocol.kind = "study.py:program"
noise.false_positive = 0.1
network.latency = { kind = "quantile", function = "study.py:delay" }
churn.uptime = { kind = "quantile", function = "study.py:session" }
churn.downtime = { kind = "exponential", mean = "500ms" }
"""
PLUGIN_SCENARIO = {"world": {"kind": "squares", "peers": 4}, "protocol": {"kind": "total"}}


def test_workers_give_the_simulated_records_and_digest(run_with_workers, tmp_path):
    (tmp_path / "study.py").write_text(SOURCE)
    (scenario := tmp_path / "study.toml").write_text(SCENARIO)
    expected, actual = whofriends.run(scenario), run_with_workers(scenario, files=[scenario])
    assert expected["records.friends.count"] > 5
    assert actual.table("records").equals(expected.table("records"))
    assert (actual["digest"], actual["faults"]) == (expected["digest"], expected["faults"])


def test_workers_need_the_version_of_each_used_plugin(
    run_with_workers, install_plugin, monkeypatch
):
    install_plugin()
    assert run_with_workers(PLUGIN_SCENARIO).outputs[0] == 1 + 4 + 9
    monkeypatch.setattr("whofriends.sim.live.worker.list_releases", lambda _: ["tiny-study 0.9"])
    with pytest.raises(whofriends.BadInput, match=r"tiny-study 1\.0, but .* has tiny-study 0\.9"):
        run_with_workers(PLUGIN_SCENARIO)
