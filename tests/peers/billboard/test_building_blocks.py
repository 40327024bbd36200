"""E, Sep, SELECT and F, each in isolation."""

from math import log

import numpy as np
import pytest

from whofriends.peers.billboard.select import select
from whofriends.peers.billboard.separate import algorithm_f, separate
from whofriends.peers.billboard.user import User
from whofriends.protocol.billboard.bits import pack_bits, unpack_bits
from whofriends.protocol.billboard.constants import compute_a_constants
from whofriends.protocol.billboard.parts import draw_parts, draw_sample


@pytest.mark.parametrize(("constants", "max_fraction"), [("practical", 0.15), ("paper", 0.3)])
@pytest.mark.parametrize("object_count", [300, 1500])
def test_e_is_exact(run_planted, constants, max_fraction, object_count):
    world = {"peers": 1024, "objects": object_count, "distance": 0, "centres": "close"}
    metrics = run_planted("algorithm-e", world=world, protocol={"constants": constants}).figures
    assert metrics["accuracy.max_errors"] == 0
    assert metrics["probes.max_share"] < max_fraction


def create_divided_preferences(seed):
    """Return three clusters of 100 users and 100 random users. One object divides a cluster."""
    rng = np.random.default_rng(seed)
    preferences = rng.integers(2, size=(400, 300), dtype=np.uint8)
    preferences[:300] = np.repeat(preferences[:3], 100, axis=0)
    preferences[:45, 7] ^= 1
    return rng.permutation(preferences)


@pytest.mark.parametrize("seed", range(4))
def test_sep_has_the_three_properties_of_theorem_3(run_matrix, seed):
    preferences, popularity, density = create_divided_preferences(seed), 0.1, 20
    user_count, object_count = preferences.shape
    labels = np.full(user_count, -1)

    async def program(peer):
        user = User(peer)
        parts = user.board.draw(draw_parts, user.all_objects, 1)
        own_labels, groups = await separate(user, parts, popularity, density)
        assert own_labels[0] == groups.labels[0, peer.id]
        labels[peer.id] = own_labels[0]

    result = run_matrix(program, preferences, popularity, 0, seed=seed)
    for grades in np.unique(preferences, axis=0):
        assert len(set(labels[(preferences == grades).all(axis=1)])) == 1
    groups = [preferences[labels == label] for label in set(labels)]
    large_groups = [group for group in groups if len(group) >= popularity * user_count]
    assert len(large_groups) >= 4
    for group in large_groups:
        grade_sums = group.sum(axis=0, dtype=int)
        assert np.minimum(grade_sums, len(group) - grade_sums).max() <= popularity * user_count
    survey_size = density / popularity * object_count / user_count
    max_probes = survey_size + 4 * survey_size**0.5 + 2 * log(user_count)
    assert result.peers["charged_probes"].max() <= max_probes


def test_select_is_within_a_constant_factor_of_the_best(run_matrix):
    user_count, object_count, estimate_count = 150, 600, 6
    error_ratios = []

    async def program(peer):
        rng = np.random.default_rng(peer.id)
        error_counts = np.geomspace(rng.integers(5, 60), 300, estimate_count).astype(int)
        error_counts = rng.permutation(error_counts)
        estimates = [pack_bits(rng.permutation(object_count) < count) for count in error_counts]
        selected = select(User(peer), estimates + estimates)
        error_ratios.append(unpack_bits(selected, object_count).sum() / error_counts.min())

    result = run_matrix(program, np.zeros((user_count, object_count), np.uint8), 1, 0)
    assert max(error_ratios) <= 3
    assert result.peers["charged_probes"].max() <= 48 * estimate_count * (estimate_count - 1) / 2


def test_f_connects_each_cluster_and_separates_it_from_the_others(run_planted):
    is_close = np.zeros((512, 512), bool)

    async def program(peer):
        user, constants = User(peer), compute_a_constants(peer.known, "practical")
        objects = user.board.draw(draw_sample, peer.known.objects, constants.sample_size)
        close_users, _ = await algorithm_f(user, objects, constants.f_constants)
        is_close[peer.id] = unpack_bits(close_users, peer.population)

    clusters = run_planted(program, world={"centres": "close"}).peers["cluster"].to_numpy()
    assert np.array_equal(is_close, is_close.T)
    assert is_close.diagonal().all()
    for cluster in range(clusters.max() + 1):
        is_member = clusters == cluster
        assert is_close[is_member][:, is_member].all()
        assert is_close[is_member][:, ~is_member].mean() < 0.01
