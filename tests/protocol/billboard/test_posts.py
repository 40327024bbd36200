"""Posts, and the claims and pages built from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whofriends.protocol.billboard.bits import unpack_bits
from whofriends.protocol.billboard.claims import Claims
from whofriends.protocol.billboard.page import Page
from whofriends.protocol.billboard.posts import Post, PostKind


def test_post_encoding_round_trips_and_rejects_wrong_lengths():
    for post in (
        Post.from_vector(7, np.uint8([1, 0, 1] * 5)),
        Post.from_grades(0, np.int32([4, 900]), np.uint8([1, 0])),
    ):
        assert Post.from_bytes(post.to_bytes()) == post
        assert post.byte_count == len(post.to_bytes())
        assert Post.from_bytes(post.to_bytes()[:-1]) is None
        assert Post.from_bytes(post.to_bytes() + b"x") is None


@given(st.binary(max_size=24))
def test_decodable_bytes_round_trip(value):
    post = Post.from_bytes(value)
    assert post is None or post.to_bytes() == value


@pytest.mark.parametrize("value", [None, 3, "post", [0, 0, 0], np.zeros(9, np.uint8)])
def test_values_other_than_bytes_are_rejected(value):
    assert Post.from_bytes(value) is None


def test_claims_drop_unknown_and_repeated_objects():
    post = Post.from_grades(0, np.int32([5, -1, 2, 10, 5]), np.uint8([1, 1, 0, 1, 0]))
    users, objects, grades = Claims.from_posts({3: post}, 5, 10).triples()
    assert (users.tolist(), objects.tolist(), grades.tolist()) == ([3, 3], [2, 5], [0, 1])


def test_claims_are_each_users_first_grade_of_each_known_object():
    rng, object_count = np.random.default_rng(1), 130
    codes_by_user = {user: rng.integers(-9, 2 * object_count + 9, 200) for user in (4, 0, 2)}
    posts = {
        user: Post.from_grades(0, codes >> 1, codes & 1) for user, codes in codes_by_user.items()
    }
    claims = Claims.from_posts(posts, 6, object_count)
    for user in range(6):
        first_grades = {code >> 1: code & 1 for code in reversed(codes_by_user.get(user, []))}
        expected = [(key, first_grades[key]) for key in range(object_count) if key in first_grades]
        assert list(zip(*claims.get_row(user), strict=True)) == expected


def test_stack_vectors_skips_other_lengths_and_padding_bits():
    posts = {2: Post(0, PostKind.VECTOR, 3, b"\xfd"), 0: Post.from_vector(0, np.ones(70, np.uint8))}
    page = Page.from_posts(posts, Claims.from_posts({}, 3, 1))
    rows, is_present = page.stack_vectors(3)
    assert is_present.tolist() == [False, False, True]
    assert rows.ravel().tolist() == [0, 0, 0b101]
    assert page.vector(1) is None
    long_rows, _ = page.stack_vectors(70)
    assert page.vector(0).tolist() == unpack_bits(long_rows[0], 70).tolist() == [1] * 70
