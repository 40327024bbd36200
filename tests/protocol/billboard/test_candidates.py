from collections import Counter

import numpy as np
import pytest

from whofriends.protocol.billboard.bits import pack_bits, unpack_bits
from whofriends.protocol.billboard.blocks import draw_block_levels
from whofriends.protocol.billboard.candidates import find_popular_vectors
from whofriends.protocol.billboard.claims import Claims
from whofriends.protocol.billboard.page import Page
from whofriends.protocol.billboard.parts import draw_parts
from whofriends.protocol.billboard.posts import Post


@pytest.mark.parametrize(
    ("object_count", "min_fraction"), [(5, 0.1), (90, 0.2), (700, 0.2), (700, 0.9)]
)
def test_candidates_are_the_popular_vectors_of_each_block(object_count, min_fraction):
    rng, user_count = np.random.default_rng(object_count), 60
    parts = draw_parts(rng, np.arange(object_count, dtype=np.int32), 3, repetitions=2)
    level = draw_block_levels(rng, parts, user_count, 2)[1]
    centres = rng.integers(2, size=(6, object_count), dtype=np.uint8)
    preferences = centres[rng.integers(6, size=user_count)]
    posts = {}
    for user, grades in enumerate(preferences):
        block_grades = level.extract_grades(
            pack_bits(grades[parts.objects]), level.get_blocks(user)
        )
        posts[user] = Post.from_vector(0, block_grades)
    del posts[0]
    posts[1] = Post.from_vector(0, np.zeros(2 * object_count + 1, np.uint8))
    page = Page.from_posts(posts, Claims.from_posts({}, user_count, 1))
    candidates = find_popular_vectors(page, level, min_fraction)

    bits = unpack_bits(candidates.words, 64 * len(candidates.words))
    for block in np.flatnonzero(np.diff(level.object_offsets)):
        objects = parts.objects[slice(*level.object_offsets[block : block + 2])]
        members = [user for user in range(user_count) if block in level.get_blocks(user)]
        counts = Counter(tuple(preferences[user, objects]) for user in members if user > 1)
        starts = candidates.starts[slice(*candidates.candidate_offsets[block : block + 2])]
        vectors = sorted(tuple(bits[start : start + len(objects)]) for start in starts)
        min_count = min_fraction * len(members)
        if expected := [vector for vector, count in counts.items() if count >= min_count]:
            assert vectors == sorted(expected)
        else:
            assert [counts[vector] for vector in vectors] == [max(counts.values())]
