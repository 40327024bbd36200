import numpy as np
import pytest

import whofriends
from whofriends import refine_friends

RING = {"kind": "ring", "peers": 201, "spread": 30, "resolution": 15}
CLUSTER_SIZE = 40


def run_on_ring(program, **keys):
    return whofriends.run({"world": RING} | keys, protocol=program, threads=1)


def get_errors(result):
    return result["stages.discovery.accuracy.error"], result["accuracy.error"]


async def refine_given_set(peer, call_count: int = 1, max_delay_ms: int = 0, fraction: float = 1):
    friends = peer.given()
    peer.report(friends, stage="discovery")
    await peer.sleep(int(peer.random.random() * max_delay_ms))
    for _ in range(call_count if peer.random.random() < fraction else 0):
        friends = await refine_friends(peer, friends)
    return friends


def test_error_on_a_ring_is_close_to_that_of_robust(run_ring):
    result = run_on_ring(refine_given_set)
    robust = run_ring(201, 30, 15, refine="robust")
    assert result["accuracy.error"] < robust["accuracy.error"] + 0.03
    assert {len(output) for output in result.outputs} == {30}


@pytest.mark.parametrize(
    ("settings", "min_improvement"),
    [
        ({"call_count": 3}, 0.3),
        ({"max_delay_ms": 60_000}, 0.2),
        ({"fraction": 0.5}, 0.1),
        ({"fraction": 0.1}, 0),
    ],
    ids=str,
)
def test_improves_with_repeated_late_or_missing_calls(settings, min_improvement):
    overrides = {f"protocol.{key}": value for key, value in settings.items()}
    result = whofriends.run({"world": RING}, protocol=refine_given_set, set=overrides, threads=1)
    initial_error, final_error = get_errors(result)
    assert final_error < initial_error - min_improvement


@pytest.mark.parametrize("kind", ["malformed", "silent", "mirror", "collude", "everyone"])
def test_improves_under_attack(kind):
    result = run_on_ring(refine_given_set, byzantine=[{"kind": kind, "share": 0.2}])
    initial_error, final_error = get_errors(result)
    assert final_error < initial_error - 0.3


@pytest.mark.parametrize(("true_count", "false_count"), [(15, 15), (36, 4), (38, 60)])
def test_recovers_clusters_in_a_plain_world(true_count, false_count):
    async def refine_cluster(peer):
        first_member = peer.id - peer.id % CLUSTER_SIZE
        members = first_member + peer.random.permutation(CLUSTER_SIZE)[:true_count]
        return await refine_friends(peer, [*members, *peer.sample(false_count)], size=30)

    scenario = {"world": {"kind": "plain", "peers": 5 * CLUSTER_SIZE}}
    outputs = np.array(whofriends.run(scenario, protocol=refine_cluster).outputs)
    clusters = np.arange(len(outputs))[:, None] // CLUSTER_SIZE
    assert outputs.shape[1] == 30
    assert np.mean(outputs // CLUSTER_SIZE == clusters) > 0.98


@pytest.mark.parametrize("size", [None, 1, 3, 10**12])
@pytest.mark.parametrize(
    "world", [{"kind": "plain", "peers": 30}, {"kind": "synthetic-ratings", "users": 30}], ids=str
)
def test_tiny_sets_and_offline_peers_give_valid_sets_at_the_same_time(world, size):
    end_times_ms = []

    async def refine_tiny_set(peer):
        await peer.sleep("10s")
        friends = [peer.id, *peer.random.integers(peer.population, size=peer.id % 5).tolist()]
        refined = await refine_friends(peer, friends, size)
        assert refined.tolist() == sorted(set(refined.tolist()) - {peer.id})
        assert min(1, len(set(friends)) - 1) <= len(refined) <= (size or 4)
        end_times_ms.append(peer.now)

    scenario = {"world": world, "churn": {"mass_failure": {"share": 0.3, "start": "1s"}}}
    whofriends.run(scenario, protocol=refine_tiny_set)
    # The call starts in the fourth phase of 3 s, and takes three.
    assert end_times_ms == [18_000] * 21


def test_only_caller_gets_its_own_friends():
    async def refine_alone(peer):
        return await refine_friends(peer, {7, 2, 5}, size=30) if peer.id == 0 else None

    result = whofriends.run({"world": {"kind": "plain", "peers": 10}}, protocol=refine_alone)
    assert result.outputs[0].tolist() == [2, 5, 7]


@pytest.mark.parametrize("size", [0, -1, 2.5, "30"])
def test_invalid_size_is_rejected(size):
    async def refine(peer):
        await refine_friends(peer, [0], size)

    with pytest.raises(whofriends.RunFailed, match="size must be a whole number of at least 1"):
        run_on_ring(refine)


@pytest.mark.broker
def test_engines_agree():
    scenario = {"world": RING | {"peers": 41, "spread": 10, "resolution": 5}}
    digests = {
        whofriends.run(scenario | {"engine": engine}, protocol=refine_given_set)["digest"]
        for engine in ("simpy", "simpy-exact", "mqtt")
    }
    assert len(digests) == 1
