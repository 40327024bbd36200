import asyncio
import re
import shlex

import pytest

from whofriends import BadInput, RunFailed
from whofriends.cli import main
from whofriends.testing import Counterexample

PLAIN = {"world": {"kind": "plain", "peers": 24}}
RING = {
    "world": {"kind": "ring", "peers": 201, "spread": 20, "resolution": 10},
    "protocol": {"kind": "friends", "discovery": "given", "refine": "paper", "retries": 0},
}


async def count_greetings(peer):
    """Assumes at-most-once delivery."""
    peer.tell(peer.everyone, "hello")
    await peer.phase("greet")
    peer.report(len(peer.inbox("hello")))
    await peer.sleep("1s")
    return 0


async def ask_successor(peer):
    """Assumes that every request gets a reply."""
    peer.publish("id", peer.id)
    return (await peer.ask([(peer.id + 1) % peer.population], "id", retries=0)).values[0]


def check_no_peer_counted_twice(moment):
    assert all(count < moment.world.size for count in moment.reports.values())


def replay_run(error):
    return main(shlex.split(re.search(r"Replay the run with: whofriends (.*)", str(error))[1]))


def test_expect_checks_bounds_and_prints_replay_command(lab, capsys):
    trial = lab.run(RING, seed=3)
    trial.expect("messages.sent", at_least=400, at_most=400, per_peer=True)
    with pytest.raises(AssertionError, match="per peer is 400, below 401"):
        trial.expect("messages.sent", at_least=401, per_peer=True)
    with pytest.raises(AssertionError, match=r"accuracy.error is 0\.\d+, above 0.01") as failure:
        trial.expect("accuracy.error", at_most=0.01)
    assert replay_run(failure.value) == 0
    assert trial.digest[:16] in capsys.readouterr().out


def test_vacuous_checks_are_rejected(lab):
    trial = lab.run(PLAIN, protocol=ask_successor)
    with pytest.raises(BadInput, match=r"messages\.sent"):
        trial.expect("messages.snt", at_most=1)
    with pytest.raises(TypeError, match="at_least or at_most"):
        trial.expect("messages.sent")
    with pytest.raises(TypeError, match="True or False"):
        lab.run(PLAIN, protocol=ask_successor, invariant=lambda moment: [False])


@pytest.mark.parametrize("engine", ["simpy", "simpy-exact"])
def test_invariant_detects_transient_violation(lab, engine):
    options = {
        "protocol": count_greetings,
        "invariant": check_no_peer_counted_twice,
        "engine": engine,
    }
    assert lab.run(PLAIN, **options).outputs == [0] * 24
    with pytest.raises(AssertionError, match=r"counted_twice does not hold at 3\.500 s"):
        lab.run(PLAIN, **options, every="700ms", set={"network.duplicate": 0.2})


def test_invariant_does_not_change_result(lab):
    faults, snapshots = {"network.loss": 0.2, "network.latency.kind": "constant"}, []
    watched = lab.run(
        RING, set=faults, every="30ms", invariant=lambda moment: snapshots.append(moment.figures)
    )
    assert watched.result.summary == lab.run(RING, set=faults).result.summary
    assert len(snapshots) > 10 and snapshots[-1]["messages.sent"] == watched["messages.sent"]


def test_deadlock_is_reported_with_an_invariant(lab):
    async def receive_forever(peer):
        await peer.receive()

    with pytest.raises(RunFailed, match="wait"):
        lab.run(PLAIN, protocol=receive_forever, invariant=lambda moment: moment.now < 60_000)


@pytest.mark.broker
async def test_run_async_does_not_block_event_loop(lab):
    live = asyncio.create_task(lab.run_async(PLAIN, protocol=ask_successor, engine="mqtt"))
    await asyncio.sleep(0.01)
    assert not live.done()
    assert (await live).outputs == [*range(1, 24), 0]


def test_search_shrinks_invariant_violation_to_one_fault(lab):
    with pytest.raises(Counterexample, match="counted_twice does not hold") as failure:
        lab.search(PLAIN, protocol=count_greetings, invariant=check_no_peer_counted_twice)
    table = failure.value.table
    assert table.keys() == {"seed", "world", "protocol", "network"}
    assert table["network"].keys() == {"duplicate"} and table["world"]["peers"] <= 12
    with pytest.raises(AssertionError, match="counted_twice"):
        lab.run(table, invariant=check_no_peer_counted_twice)


def test_search_finds_exception_and_prints_replay_command(lab, capsys):
    with pytest.raises(Counterexample, match="IndexError") as failure:
        lab.search(PLAIN, protocol=ask_successor, faults=["loss", "duplicates"])
    assert failure.value.table["network"].keys() == {"loss"}
    assert replay_run(failure.value) == 1
    assert "IndexError" in capsys.readouterr().err


def test_shrunk_scenario_passes_check_without_faults(lab):
    def is_accurate(trial):
        return trial["accuracy.error"] < 0.68

    with pytest.raises(Counterexample) as failure:
        lab.search(RING, is_accurate, faults={"network.loss": [0.6]})
    table = failure.value.table
    assert not is_accurate(lab.run(table))
    assert is_accurate(lab.run(table, set={"network": None}))


def test_passing_search_covers_new_seeds_and_standard_faults(lab):
    trials = []
    lab.search(PLAIN, trials.append, protocol=count_greetings, tries=30)
    assert [trial["seed"] for trial in trials] == list(range(1, 31))
    fired = {name for trial in trials for name, count in trial.result["faults"].items() if count}
    assert fired >= {"loss", "burst", "duplicate", "partition", "crashes", "liars"}


@pytest.mark.parametrize("faults", [["los"], {"network.los": [0.1]}, {"network.loss": 0.1}])
def test_invalid_fault_is_rejected(lab, faults):
    with pytest.raises(BadInput, match="loss"):
        lab.search(PLAIN, protocol=count_greetings, faults=faults, tries=1)
