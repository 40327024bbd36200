import numpy as np
import pytest

import whofriends
from whofriends.peers.api.settings import RunContext
from whofriends.peers.billboard import PROTOCOLS
from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.billboard.constants import ModelParameters
from whofriends.sim.scenario.registry import load_kind
from whofriends.sim.worlds.grades.world import GradesWorld

# The maximum number of errors, in units of D.
ERROR_BOUNDS = {"algorithm-s": 2, "algorithm-a": 2, "small-radius": 2, "vote": 1}


@pytest.mark.parametrize("kind", ERROR_BOUNDS)
@pytest.mark.parametrize(
    "world",
    [
        {"centres": "far", "distance": 0},
        {"centres": "close", "objects": 1500},
        {"centres": "hot", "objects": 200, "esoteric": 0.75},
        {"centres": "edge", "peers": 499, "esoteric": 0},
    ],
    ids=lambda world: world["centres"],
)
def test_errors_stay_within_the_bound(run_planted, kind, world):
    metrics = run_planted(kind, world=world).figures
    assert metrics["accuracy.max_errors"] <= ERROR_BOUNDS[kind] * world.get("distance", 8)


@pytest.mark.parametrize(
    ("kind", "max_errors", "max_fraction"),
    [("algorithm-s", 31, 0.15), ("algorithm-a", 31, 0.08), ("vote", 16, 0.04)],
)
def test_error_and_probe_targets_at_4096_users(run_planted, kind, max_errors, max_fraction):
    world = {"peers": 4096, "objects": 4096, "popularity": 0.2, "distance": 16, "centres": "close"}
    metrics = run_planted(kind, world=world).figures
    assert metrics["accuracy.max_errors"] <= max_errors
    assert metrics["probes.max_share"] <= max_fraction


@pytest.mark.parametrize("kind", ["algorithm-s", "algorithm-a"])
def test_paper_constants_probe_every_object(run_planted, kind):
    world = {"peers": 48, "objects": 64, "distance": 2}
    metrics = run_planted(kind, world=world, protocol={"constants": "paper"}).figures
    assert (metrics["accuracy.max_errors"], metrics["probes.max_share"]) == (0, 1)
    assert metrics["probes.max_charged"] > 4 * 64


def test_probe_all_takes_one_round_per_object(run_planted):
    metrics = run_planted("probe-all", world={"objects": 77}).figures
    assert (metrics["accuracy.max_errors"], metrics["probes.rounds"]) == (0, 77)


def test_cost_of_s_grows_with_distance_and_that_of_a_does_not(run_planted):
    def count_probes(kind, distance):
        return run_planted(kind, world={"distance": distance}).figures["probes.max_charged"]

    assert count_probes("algorithm-s", 32) > 1.5 * count_probes("algorithm-s", 4)
    assert count_probes("algorithm-a", 32) < count_probes("algorithm-a", 4)


@pytest.mark.parametrize("kind", ["large-radius", "calculate-preferences"])
@pytest.mark.parametrize("centres", ["far", "close"])
def test_rivals_are_accurate_and_cheaper_than_small_radius(run_planted, kind, centres):
    world = {"distance": 24, "centres": centres}
    rival, baseline = (run_planted(name, world=world).figures for name in (kind, "small-radius"))
    assert rival["accuracy.max_errors"] < 48
    assert rival["probes.max_share"] < 0.8 * baseline["probes.max_share"]


def test_more_repetitions_reduce_the_errors_of_s(run_planted):
    once, default, explicit = (
        run_planted("algorithm-s", protocol=keys)
        for keys in ({"repetitions": 1}, {}, {"repetitions": 5})
    )
    assert once.figures["accuracy.max_errors"] > 2 * default.figures["accuracy.max_errors"]
    assert explicit.summary["digest"] == default.summary["digest"]
    with pytest.raises(BadInput, match=r"protocol\.repetitions.*odd.*got 4"):
        run_planted("algorithm-s", protocol={"repetitions": 4})


def test_vote_beats_random_probes_on_sparse_long_tailed_grades(run_matrix):
    rng = np.random.default_rng(1)
    like_rates = np.outer(rng.lognormal(0, 0.5, 400), 3 / np.arange(10, 610))
    preferences = (rng.random(like_rates.shape) < like_rates).astype(np.uint8)
    peers = run_matrix("vote", preferences, 0.25, 20).peers
    # The majority grade is 0 on every object, so each unprobed like is an error of the baseline.
    baseline_errors = preferences.sum(axis=1) * (1 - peers["probes"].to_numpy() / 600)
    is_scored = peers["scored"].to_numpy()
    assert peers["errors"].to_numpy()[is_scored].mean() < 0.7 * baseline_errors[is_scored].mean()


def test_esoteric_users_break_unguarded_but_not_a(run_planted):
    def count_errors(kind, esoteric):
        world = {"peers": 1024, "objects": 1024, "popularity": 0.2, "esoteric": esoteric}
        return run_planted(kind, world=world).figures["accuracy.max_errors"]

    assert count_errors("unguarded", 0) <= 8
    assert count_errors("unguarded", 0.8) > 32
    assert count_errors("algorithm-a", 0.8) <= 8


def test_more_radii_reduce_errors_under_probe_noise(run_planted):
    def count_errors(radii):
        result = run_planted("algorithm-a", protocol={"radii": radii}, noise={"probes": 0.05})
        return result.figures["accuracy.mean_errors"]

    assert count_errors(3) < 0.9 * count_errors(1)


def test_anytime_is_accurate_and_respects_its_budget(run_planted):
    world = {"peers": 256, "objects": 256, "distance": 4}
    unlimited = run_planted("anytime", world=world, protocol={"min_popularity": 0.25}).figures
    assert unlimited["accuracy.max_errors"] <= 8
    limited = run_planted("anytime", world=world, protocol={"budget": 0.5}).figures
    assert 0 < limited["probes.max_share_of_all"] <= 0.5 < unlimited["probes.max_share"]


def create_preferences(seed):
    rng = np.random.default_rng(seed)
    preferences = rng.integers(2, size=(400, 600), dtype=np.uint8)
    preferences[:300] = preferences[rng.integers(2, size=300)]
    preferences[np.arange(300), rng.integers(600, size=300)] ^= 1
    return preferences


@pytest.mark.parametrize("kind", sorted(set(PROTOCOLS) - {"probe-all"}))
def test_no_output_depends_on_a_grade_that_nobody_probed(run_matrix, monkeypatch, kind):
    preferences = create_preferences(1)
    is_probed, original_probe = np.zeros(preferences.shape, bool), GradesWorld.probe

    def record_probe(world, peer, objects):
        is_probed[peer, objects] = True
        return original_probe(world, peer, objects)

    monkeypatch.setattr(GradesWorld, "probe", record_probe)
    settings = {"budget": 0.9, "min_popularity": 0.5} if kind == "anytime" else {}
    original = run_matrix(kind, preferences, 0.25, 4, **settings)
    assert np.array_equal(original.peers["probes"], is_probed.sum(axis=1))
    assert (~is_probed).mean() > 0.05

    # Inverting every unprobed grade leaves no user prevalent, which the world would reject.
    monkeypatch.setattr(
        "whofriends.sim.worlds.grades.world.find_prevalent_users",
        lambda *_: np.ones(len(preferences), bool),
    )
    inverted = run_matrix(kind, preferences ^ ~is_probed, 0.25, 4, **settings)
    assert inverted.summary["digest"] == original.summary["digest"]
    assert inverted.figures["accuracy.mean_errors"] > original.figures["accuracy.mean_errors"]


def test_vote_ignores_distance_and_optionally_popularity(run_matrix):
    def get_digest(popularity, distance, **settings):
        return run_matrix("vote", create_preferences(2), popularity, distance, **settings).summary[
            "digest"
        ]

    assert get_digest(0.25, 2) == get_digest(0.25, 200) != get_digest(0.1, 2)
    assert get_digest(0.25, 2, knows_popularity=False) == get_digest(
        0.1, 200, knows_popularity=False
    )


@pytest.mark.parametrize("knows_popularity", [True, False])
def test_vote_separates_many_close_clusters(run_planted, knows_popularity):
    world = {"peers": 1024, "objects": 1024, "popularity": 0.1, "distance": 16, "centres": "close"}
    metrics = run_planted(
        "vote", world=world, protocol={"knows_popularity": knows_popularity}
    ).figures
    assert metrics["accuracy.max_errors"] <= 16
    assert metrics["probes.max_share"] < 0.25


def test_min_popularity_is_rejected_when_popularity_is_known():
    with pytest.raises(BadInput, match=r"protocol\.min_popularity.*knows_popularity"):
        whofriends.run("planted", set={"protocol.min_popularity": 0.1})


@pytest.mark.parametrize("kind", ["algorithm-s", "small-radius"])
def test_too_many_parts_are_rejected(kind):
    known = ModelParameters(users=20_000, objects=40_000, popularity=0.2, distance=40_000)
    with pytest.raises(BadInput, match="parts × users"):
        load_kind(PROTOCOLS[kind])().create_program(RunContext(known, known.users, None))


@pytest.mark.parametrize("kind", PROTOCOLS)
@pytest.mark.parametrize(("user_count", "object_count"), [(2, 1), (3, 70), (70, 2)])
def test_tiny_worlds_have_no_errors(run_planted, kind, user_count, object_count):
    world = {
        "peers": user_count,
        "objects": object_count,
        "popularity": 1,
        "esoteric": 0,
        "distance": 0,
    }
    assert run_planted(kind, world=world).figures["accuracy.max_errors"] == 0
