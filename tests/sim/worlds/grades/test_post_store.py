from itertools import permutations

import numpy as np

from whofriends.protocol.billboard.posts import Post
from whofriends.sim.worlds.grades.post_store import PostStore


def test_pages_do_not_depend_on_delivery_order_or_malformed_broadcasts():
    vector_post = Post.from_vector(0, np.uint8([1, 1])).to_bytes()
    broadcasts = [
        (0, vector_post),
        (0, Post.from_vector(0, np.uint8([0, 1])).to_bytes()),
        (1, Post.from_grades(0, np.int32([2, 99]), np.uint8([1, 1])).to_bytes()),
        (1, Post.from_grades(1, np.int32([2]), np.uint8([0])).to_bytes()),
    ]
    malformed = [(2, vector_post), (-1, vector_post), ("0", vector_post), (1, b"\xff" * 9), (1, {})]
    for order in permutations(broadcasts):
        store = PostStore(2, 5)
        for sender, value in [*malformed, *order]:
            store.add_post(sender, value)
        second_page, first_page = store.read_page(1).page, store.read_page(0).page
        assert (first_page.vector(0).tolist(), first_page.vector(1)) == ([0, 1], None)
        assert first_page.grades(1)[0].tolist() == [2]
        assert second_page.grades(1)[1].tolist() == [1]


def test_post_for_a_closed_step_is_ignored():
    store = PostStore(2, 5)
    store.read_page(3)
    store.add_post(0, Post.from_vector(1, np.uint8([1])).to_bytes())
    assert store.read_page(1).page.vector(0) is None
