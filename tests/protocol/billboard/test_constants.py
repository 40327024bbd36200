import pytest

from whofriends.protocol.billboard.blocks import compute_tree_depth
from whofriends.protocol.billboard.constants import (
    ModelParameters,
    compute_a_constants,
    compute_quorum,
    compute_s_constants,
    list_popularity_guesses,
)


def test_quorum_ignores_floating_point_error():
    assert 0.07 * 100 > 7
    assert [compute_quorum(0.07, 100), compute_quorum(0.2, 4096), compute_quorum(1, 5)] == [
        7,
        820,
        5,
    ]


def test_paper_constants_match_the_printed_formulas():
    known = ModelParameters(1024, 1024, 0.2, 16)  # ln n = 6.931, ln(m + n) = 7.625
    assert compute_s_constants(known, "paper") == (9, 144, pytest.approx(55.45, abs=0.01))
    constants = compute_a_constants(known, "paper")
    assert constants.coverage == pytest.approx(17 * 7.625 / 204.8, abs=0.001)
    assert (constants.repetitions, constants.f_constants.part_count) == (236, 4007)


def test_capped_sample_scales_the_far_threshold():
    capped = compute_a_constants(ModelParameters(1024, 1024, 0.2, 16), "paper")
    uncapped = compute_a_constants(ModelParameters(1024, 1024, 0.2, 512), "paper")
    assert (capped.sample_size, capped.f_constants.far_threshold) == (1024, 32)
    assert (uncapped.sample_size, uncapped.f_constants.far_threshold) == (236, 236)


@pytest.mark.parametrize("constants", ["paper", "practical"])
def test_distance_zero_is_sized_as_one(constants):
    zero, one = (ModelParameters(500, 300, 0.25, distance) for distance in (0, 1))
    assert compute_s_constants(zero, constants) == compute_s_constants(one, constants)
    assert compute_a_constants(zero, constants) == compute_a_constants(one, constants)


def test_popularity_guesses_halve_down_to_the_minimum():
    assert list_popularity_guesses(0.1) == [0.5, 0.25, 0.125, 0.1]
    assert list_popularity_guesses(0.5) == [0.5]


@pytest.mark.parametrize(("user_count", "depth"), [(10, 0), (239, 0), (240, 1), (1024, 3)])
def test_leaf_block_has_density_over_popularity_users(user_count, depth):
    assert compute_tree_depth(user_count, 0.2, 24) == depth
