"""Skipping distant bounding boxes must not change results, so they are compared with all pairs."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from whofriends.protocol.base.rng import draw_uniform, hash_counter
from whofriends.sim.worlds.sets.point_space import PointSpace


@pytest.mark.parametrize(("dimensions", "side"), [(1, 900), (2, 70), (9, 3)])
def test_sets_and_counts_match_brute_force(dimensions, side):
    rng, peer_count = np.random.default_rng(3), 1500
    points = rng.uniform(0, side, (peer_count, dimensions))
    socialness, mask = rng.uniform(0.2, 1, peer_count), rng.random(peer_count) < 0.7
    space, distances = PointSpace(points, 1.5, 2.0), cdist(points, points)
    np.fill_diagonal(distances, np.inf)

    assert space.count_near(mask).tolist() == ((distances <= 2) & mask).sum(axis=1).tolist()
    sample = np.arange(0, peer_count, 50, dtype=np.int32)
    for peer, initial_set in zip(
        sample, space.sample_initial_sets(socialness, 7, sample), strict=True
    ):
        variates = [
            draw_uniform(np.uint64(hash_counter(7, peer)), other) for other in range(peer_count)
        ]
        probabilities = socialness[peer] * np.exp(-2 * distances[peer] / 1.5)
        assert initial_set.tolist() == np.flatnonzero(variates < probabilities).tolist()
