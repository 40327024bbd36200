import numpy as np

import whofriends
from whofriends.peers.friends.cyclon import Cyclon


def test_views_converge_on_the_most_similar_profiles(run_ring):
    sets = [set(ids.tolist()) for ids in run_ring(101, 16, 8, refine="none").outputs]
    views = run_ring(101, 16, 8, kind="vicinity", rounds=25).outputs
    actual_sum = optimal_sum = 0
    for peer, view in enumerate(views):
        cosines = np.array([len(sets[peer] & ids) / len(ids) ** 0.5 for ids in sets])
        cosines[peer] = 0
        assert len(view) == 16
        actual_sum, optimal_sum = (
            actual_sum + cosines[view].sum(),
            optimal_sum + np.sort(cosines)[-16:].sum(),
        )
    assert actual_sum > 0.998 * optimal_sum


def test_crashed_peers_are_evicted_from_views(run_ring):
    overrides = {"duration": "5min", "churn.mass_failure": {"share": 0.3, "start": "1min"}}
    stale = run_ring(61, 8, 4, overrides, kind="vicinity").timeline["accuracy.stale"]
    assert stale.max() > 0.2
    assert stale[-1] < 0.05


def test_cyclon_balances_in_degrees():
    async def run_cyclon(peer):
        cyclon = Cyclon(peer, contact_count=2, view_size=10, shuffle_length=4)
        for _ in range(30):
            await cyclon.shuffle_view()
            await peer.sleep(int(peer.random.integers(900, 1100)))
        return list(cyclon.ages)

    result = whofriends.run({"world": {"kind": "plain", "peers": 120}}, protocol=run_cyclon)
    assert all(
        peer not in view and 8 <= len(view) <= 10 for peer, view in enumerate(result.outputs)
    )
    in_degrees = np.bincount(np.concatenate(result.outputs))
    assert in_degrees.std() < 0.8 * np.sqrt(10)  # that of a random graph


def test_engines_agree_under_loss_and_attack(run_ring):
    overrides = {"network.loss": 0.1, "byzantine": [{"kind": "mirror", "share": 0.2}]}
    fast, exact = (
        run_ring(41, 8, 4, overrides | {"engine": engine}, kind="vicinity", rounds=5).summary
        for engine in ("simpy", "simpy-exact")
    )
    assert (fast["digest"], fast["messages"]) == (exact["digest"], exact["messages"])
