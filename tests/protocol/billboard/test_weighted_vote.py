import numpy as np
import pytest

from whofriends.protocol.billboard.assignment import draw_assignment
from whofriends.protocol.billboard.bits import unpack_bits
from whofriends.protocol.billboard.claims import Claims
from whofriends.protocol.billboard.page import Page
from whofriends.protocol.billboard.vote_state import add_coverage, create_vote_state
from whofriends.protocol.billboard.weighted_vote import WeightedVote


def create_flooded_state(rng, user_count, object_count, cluster_size):
    """Return (state, assignment, grades) after every user has posted on every object."""
    grades = rng.integers(2, size=(user_count, object_count), dtype=np.uint8)
    users, objects = np.indices(grades.shape).reshape(2, -1)
    page = Page.from_posts({}, Claims.from_triples(users, objects, grades.ravel(), user_count))
    assignment = draw_assignment(rng, user_count, object_count, cluster_size)
    state = add_coverage(create_vote_state(user_count, object_count), page, assignment)
    return state, assignment, grades


@pytest.mark.parametrize("object_count", [3, 100])
def test_each_group_covers_each_object_once_and_unassigned_posts_are_ignored(object_count):
    state, assignment, _ = create_flooded_state(np.random.default_rng(1), 120, object_count, 60)
    assert np.diff(state.by_object.offsets).tolist() == [24] * object_count
    for user in range(120):
        assert np.array_equal(state.by_user.get_row(user)[0], assignment.get_objects(user))


def test_weighted_vote_divides_a_weight_by_eight_per_contradiction():
    rng, object_count = np.random.default_rng(2), 700
    state, assignment, grades = create_flooded_state(rng, 1200, object_count, 1200)
    is_posted = np.zeros(grades.shape, bool)
    for user in range(1200):
        is_posted[user, assignment.get_objects(user)] = True
    is_voter = rng.random(1200) < 0.7
    own_grades = rng.integers(2, size=object_count, dtype=np.uint8)
    vote, is_probed = WeightedVote(state, is_voter, 0.0), np.zeros(object_count, bool)
    objects = np.arange(0, object_count, 90, dtype=np.int32)
    while objects is not None:
        vote.apply_probes(objects, own_grades[objects])
        is_probed[objects] = True
        contradictions = (is_posted & is_probed & (grades != own_grades)).sum(axis=1)
        weights = is_voter * np.where(contradictions <= 3, 8.0**-contradictions, 0)
        for_zero, for_one = (weights @ (is_posted & (grades == grade)) for grade in (0, 1))
        assert np.array_equal(unpack_bits(vote.get_majority(), object_count), for_one > for_zero)
        uncertainty = np.maximum(np.minimum(for_one, for_zero), 3 - abs(for_one - for_zero))
        uncertainty[is_probed] = 0
        ties = np.flatnonzero(uncertainty >= max(uncertainty.max(), 2.9)).tolist()
        for index, expected in enumerate(ties):
            assert vote.find_most_uncertain(2.9, lambda _, index=index: index) == [expected]
        objects = vote.find_most_uncertain(2.9, lambda tie_count: tie_count - 1)
        assert ([] if objects is None else objects.tolist()) == ties[-1:]
    assert is_probed.sum() > 50
