"""Byzantine programs and one-way attacks on workers that share only the broker."""

import pytest

import whofriends
from whofriends.protocol.base.errors import BadInput
from whofriends.sim.live.worker import Worker

pytestmark = pytest.mark.broker


async def collect_votes(peer):
    peer.tell(peer.everyone, "vote", 1)
    await peer.phase("vote")
    return list(map(repr, peer.inbox("vote").values))


async def vote_twice(peer, view):
    peer.tell(view.victims, "vote", len(view.liars))
    await view.run_honest_program(peer)


async def use_state(peer, shared):
    peer.tell(peer.everyone, "vote", shared.state.setdefault("leader", peer.id))


async def use_state_in_closure(peer, view):
    peer.serve("vote", lambda asker, payload: len(view.state))


async def use_state_indirectly(peer, view):
    await use_state(peer, view)


def create_scenario(*kinds):
    return {
        "world": {"kind": "plain", "peers": 8},
        "protocol": {"kind": f"{__file__}:collect_votes"},
        "byzantine": [
            {"kind": f"{__file__}:{kind.__name__}" if callable(kind) else kind, "share": 0.25}
            for kind in kinds
        ],
    }


@pytest.mark.parametrize(
    ("kinds", "worker_count"), [((vote_twice, "malformed"), 2), ((use_state,), 1)]
)
def test_workers_match_the_default_engine(run_with_workers, kinds, worker_count):
    scenario = create_scenario(*kinds)
    live = run_with_workers(scenario, [Worker] * worker_count, [__file__])
    simulated = whofriends.run(scenario)
    assert (live.digest, live["faults"]) == (simulated.digest, simulated["faults"])
    assert not any("never fired" in note for note in live["notes"])


@pytest.mark.parametrize("program", [use_state, use_state_in_closure])
def test_visible_use_of_state_is_rejected_before_any_worker_joins(embedded_broker, program):
    with pytest.raises(BadInput, match=r"byzantine\.1\.kind: .*view\.state.*several workers"):
        whofriends.run(
            create_scenario(vote_twice, program),
            engine="mqtt",
            broker=str(embedded_broker),
            workers=2,
        )


def test_indirect_use_of_state_is_rejected_at_the_first_access(run_with_workers):
    with pytest.raises(BadInput, match=r"byzantine\.0\.kind: .*view\.state.*several workers"):
        run_with_workers(create_scenario(use_state_indirectly), files=[__file__])
