import networkx
import numpy as np

from whofriends.protocol.billboard.bits import pack_bits, unpack_bits
from whofriends.protocol.billboard.claims import Claims
from whofriends.protocol.billboard.page import ABSENT
from whofriends.protocol.billboard.proximity import (
    ProximityGraph,
    compute_majority,
    expand_neighbours,
    find_close_users,
)


def test_expanded_neighbours_are_balls_of_doubling_radius():
    graph = networkx.random_geometric_graph(150, 0.11, seed=1)
    rows = pack_bits(networkx.to_numpy_array(graph, dtype=bool) | np.eye(150, dtype=bool))
    for user in range(0, 150, 10):
        for exponent, ball in enumerate(expand_neighbours(ProximityGraph(rows), rows[user], 5)):
            expected = networkx.single_source_shortest_path_length(graph, user, 2**exponent)
            assert np.flatnonzero(unpack_bits(ball, 150)).tolist() == sorted(expected)


def test_users_with_unknown_groups_are_not_close():
    labels = np.int32([[0, 0, 0, ABSENT], [1, 1, 2, ABSENT], [3, 4, 5, 3]])
    assert unpack_bits(find_close_users(labels, labels[:, 0].copy(), 2), 4).tolist() == [1, 1, 0, 0]
    assert not find_close_users(labels, labels[:, 3].copy(), 2).any()


def test_majority_counts_only_voters_and_resolves_ties_to_zero():
    rng = np.random.default_rng(2)
    is_posted, grades = rng.random((40, 90)) < 0.15, rng.integers(2, size=(40, 90))
    is_voter = rng.random(40) < 0.5
    claims = Claims.from_triples(*np.nonzero(is_posted), grades[is_posted], 40)
    margins = (is_posted * (2 * grades - 1))[is_voter].sum(axis=0)
    assert (margins == 0).any()
    majority = compute_majority(claims, pack_bits(is_voter), 90)
    assert np.array_equal(unpack_bits(majority, 90), margins > 0)
