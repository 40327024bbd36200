import numpy as np
import pytest

import whofriends
from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.billboard.bits import pack_bits, unpack_bits
from whofriends.sim.worlds.grades import PlantedSettings
from whofriends.sim.worlds.grades.planted import compute_cluster_sizes
from whofriends.sim.worlds.grades.prevalence import find_prevalent_users
from whofriends.sim.worlds.noise import NoiseSettings


@pytest.mark.parametrize(
    ("user_count", "popularity", "esoteric", "sizes"),
    [
        (
            4096,
            0.2,
            0.4,
            [820] * 3,
        ),  # 0.6 / 0.2 is 3, and the shortfall is taken from the esoteric users
        (1024, 0.25, 0.4, [307, 308]),
        (101, 0.2, 0, [25, 25, 25, 26]),  # five clusters of 21 would not fit
        (100, 0.3, 0.7, [30]),
        (100, 0.3, 0.71, []),
    ],
)
def test_cluster_sizes_follow_the_documented_rule(user_count, popularity, esoteric, sizes):
    assert compute_cluster_sizes(user_count, popularity, esoteric) == sizes


@pytest.mark.parametrize("centres", ["far", "close", "hot", "edge"])
def test_layout_has_the_documented_distances(centres):
    sizes = {"peers": 300, "objects": 333, "popularity": 0.25, "distance": 10}
    world = PlantedSettings(**sizes, centres=centres).build_world(1, NoiseSettings())
    preferences = unpack_bits(world.preferences, 333)
    assert np.array_equal(world.is_prevalent, world.clusters >= 0)
    assert not np.array_equal(world.clusters, np.sort(world.clusters))
    assert abs(preferences[world.clusters < 0].mean() - 0.5) < 0.01

    majorities = [preferences[world.clusters == cluster].mean(axis=0) > 0.5 for cluster in (0, 1)]
    centre_distance = (majorities[0] != majorities[1]).sum()
    assert centre_distance == 60 if centres == "close" else centre_distance > 120
    flips = preferences[world.clusters == 0] != majorities[0]
    assert sorted(flips.sum(axis=1)) == ([0] * 75 + [10] * 15 if centres == "edge" else [5] * 90)
    assert (flips.any(axis=0).sum() <= 40) == (centres == "hot")


@pytest.mark.parametrize("object_count", [3, 100, 2500])
@pytest.mark.parametrize(("min_count", "distance"), [(1, 0), (10, 0), (20, 3), (40, 9), (120, 12)])
def test_prevalence_matches_brute_force(object_count, min_count, distance):
    rng = np.random.default_rng(object_count)
    centres = rng.integers(2, size=(3, object_count))[rng.integers(3, size=120)]
    flips = rng.random((120, object_count)) < rng.exponential(3 / object_count, (120, 1))
    preferences = (centres ^ flips).astype(np.uint8)
    is_near = (preferences[:, None] != preferences).sum(axis=2) <= distance
    assert np.array_equal(
        find_prevalent_users(pack_bits(preferences), min_count, distance),
        is_near.sum(axis=1) >= min_count,
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"popularity": 0}, "world.popularity"),
        ({"popularity": 1.5}, "world.popularity"),
        ({"popularity": 0.0001}, "less than one user"),
        ({"distance": 1025}, "world.distance: 1025 is more than the 1024 objects"),
        ({"popularity": 0.7}, "no cluster fits"),
        ({"esoteric": 1}, "no user would be prevalent"),
        ({"distance": 120}, "need 1080 objects"),
        ({"distance": 300, "centres": "hot"}, "need 1200 objects"),
        ({"peers": 10**6, "objects": 10**8}, "memory"),
    ],
)
def test_impossible_worlds_are_rejected(keys, message):
    with pytest.raises(BadInput, match=message):
        whofriends.run("planted", set={f"world.{key}": value for key, value in keys.items()})
