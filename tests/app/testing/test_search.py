"""A search fails if a requested fault never reaches the protocol."""

import pytest

from whofriends.testing import Counterexample, FaultNotInjected

PLAIN = {"world": {"kind": "plain", "peers": 20}}
STANDARD_FAULTS = {
    "loss": "network.loss",
    "bursts": "network.burst",
    "duplicates": "network.duplicate",
    "delays": "network.latency",
    "churn": "churn",
    "partitions": "partition",
    "liars": "byzantine",
}
EARLY = {"start": "0ms", "share": 0.3}
LATE = {"start": "1h", "share": 0.3}


async def return_immediately(peer):
    return peer.id


async def sum_by_tell(peer):
    peer.tell(peer.everyone, "vote", 1)
    await peer.phase("publish")
    return sum(int(value) for value in peer.inbox("vote").values)


async def sum_by_ask(peer):
    peer.publish("vote", 1)
    await peer.phase("publish")
    return sum(int(value) for value in (await peer.ask(peer.everyone, "vote")).values)


async def poll_repeatedly(peer):
    peer.publish("vote", 1)
    for _ in range(10):
        await peer.ask(peer.everyone, "vote")
        await peer.sleep("1s")


@pytest.mark.parametrize(("name", "key"), sorted(STANDARD_FAULTS.items() - {("churn", "churn")}))
def test_standard_fault_that_never_fires_fails(lab, name, key):
    """A flash crowd reaches any protocol, so churn is tested with custom values below."""
    with pytest.raises(FaultNotInjected, match=f"\n  {key}.*never fired"):
        lab.search(PLAIN, protocol=return_immediately, faults=[name], tries=8)


@pytest.mark.parametrize("name", STANDARD_FAULTS)
def test_standard_fault_that_fires_passes(lab, name):
    lab.search(PLAIN, protocol=poll_repeatedly, faults=[name], tries=6)


def test_default_fault_that_never_fires_warns(lab):
    with pytest.warns(UserWarning, match="untested:\n  network.loss"):
        lab.search(PLAIN, protocol=return_immediately, tries=10)


def test_malformed_attack_reaches_one_way_messages_and_replies(lab):
    with pytest.raises(Counterexample) as raised:
        lab.search(PLAIN, protocol=sum_by_tell, faults=["loss", "liars"], tries=6)
    assert raised.value.table["byzantine"][0]["kind"] == "malformed"
    with pytest.raises(Counterexample, match=r"TypeError|ValueError"):
        lab.search(PLAIN, protocol=sum_by_ask, faults=["liars"], tries=6)


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"partition": [[EARLY], [LATE]]}, "1h.*partition never fired"),
        ({"partition": [[EARLY, LATE]]}, "partition.1 never fired"),
        ({"churn.mass_failure": [LATE]}, "churn.mass_failure never fired"),
        ({"churn.uptime": [{"kind": "exponential", "mean": "3000d"}]}, "churn never fired"),
        ({"Network.Loss": [0.2, 1e-9]}, "1e-09: network.loss never fired"),
        ({"byzantine": [[{"kind": "silent", **LATE}]]}, "byzantine.0 never fired"),
    ],
)
def test_every_custom_fault_value_must_fire(lab, faults, message):
    with pytest.raises(FaultNotInjected, match=message):
        lab.search(PLAIN, protocol=poll_repeatedly, faults=faults, tries=4)


def test_scenario_fault_that_never_fires_fails(lab):
    with pytest.raises(FaultNotInjected, match="partition never fired"):
        lab.search(PLAIN | {"partition": [LATE]}, protocol=sum_by_tell, faults=[], tries=2)


def test_fault_that_no_try_includes_fails(lab):
    with pytest.raises(FaultNotInjected, match="increase `tries`"):
        lab.search(PLAIN, protocol=sum_by_tell, faults=["loss"], tries=1)


@pytest.mark.parametrize("seed", range(1, 5))
def test_one_try_per_value_is_enough(lab, seed):
    faults = {"network.loss": [0, 0.2, 0.4], "world.peers": list(range(20, 30))}
    lab.search(PLAIN, protocol=sum_by_tell, faults=faults, tries=4, seed=seed)


@pytest.mark.parametrize(("stated", "expected"), [({}, "4s"), ({"protocol.timeout": "1s"}, "1s")])
def test_timeout_follows_injected_latency_unless_stated(lab, stated, expected):
    trials = []
    faults = {"network.latency": [{"kind": "uniform", "min": "2s", "max": "2s"}]}
    lab.search(PLAIN, trials.append, protocol=sum_by_ask, set=stated, faults=faults, tries=2)
    assert f'timeout = "{expected}"' in trials[-1].result.scenario_toml
