import numpy as np

from whofriends.protocol.billboard.bits import unpack_bits
from whofriends.protocol.billboard.claims import Claims
from whofriends.protocol.billboard.clustering import (
    cluster_users,
    compute_cluster_majorities,
    draw_cluster_assignment,
)
from whofriends.protocol.billboard.page import ABSENT, Page
from whofriends.protocol.billboard.posts import Post


def cluster_positions(positions, min_size):
    """Cluster users on a line, who are neighbours within 1. One more user does not post."""
    posts = {user: Post.from_vector(0, np.arange(20) < x) for user, x in enumerate(positions)}
    page = Page.from_posts(posts, Claims.from_posts({}, len(positions) + 1, 1))
    return cluster_users(page, 20, 2, min_size)


def test_leftover_users_join_a_clustered_neighbour():
    labels = cluster_positions([10, 0, 0, 1, 2, 3, 10, 10, 15], 3).labels
    assert labels.tolist() == [0, 1, 1, 1, 1, ABSENT, 0, 0, ABSENT, ABSENT]


def test_each_object_has_its_probers_and_other_posts_are_ignored():
    clustering = cluster_positions([0] * 7 + [10] * 4, 3)
    assignment = draw_cluster_assignment(np.random.default_rng(1), clustering, 30, 3)
    is_assigned = np.zeros((12, 30), np.uint8)
    for user in range(12):
        is_assigned[user, assignment.get_objects(user)] = 1
    assert set(is_assigned[:7].sum(axis=0)) == set(is_assigned[7:].sum(axis=0)) == {3}

    users, objects = np.indices(is_assigned.shape).reshape(2, -1)
    page = Page.from_posts({}, Claims.from_triples(users, objects, is_assigned.ravel(), 12))
    assert unpack_bits(compute_cluster_majorities(page, assignment), 30).all()
