"""(α, D)-prevalence: at least αn users, the user included, are within Hamming distance D.

`preferences` has a packed row per user.
"""

import numpy as np

from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.popcount import count_set_bits
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import (
    GRADE_DTYPE,
    compute_hamming_distances,
    pack_bits,
    unpack_bits,
)

_PREFIX_WORDS = 4
_WORDS_PER_CHUNK = 32  # compared between early-exit tests
_MAX_SAMPLED_BALLS = 500
_CENTRE_SAMPLE_SIZE = 99


def find_prevalent_users(preferences: Array, min_count: int, distance: int) -> Array:
    """Return a mask of the users with at least `min_count` users within `distance`."""
    is_prevalent = np.zeros(len(preferences), bool)
    prefixes = np.ascontiguousarray(preferences[:, :_PREFIX_WORDS].T)
    bound_budget = 2 * len(preferences) // min_count
    for user in range(len(preferences)):
        if not is_prevalent[user] and _is_prevalent(
            preferences, prefixes, user, min_count, distance
        ):
            is_prevalent[user] = True
            if bound_budget:
                bound_budget -= 1
                is_prevalent |= _apply_triangle_bound(preferences, user, min_count, distance)
    return is_prevalent


def compute_majority_vector(preferences: Array, object_count: int) -> Array:
    """Return the unpacked majority grade of each object. A tie is 0."""
    grade_sums = unpack_bits(preferences, object_count).sum(axis=0)
    return (2 * grade_sums > len(preferences)).astype(GRADE_DTYPE)


def estimate_largest_ball(preferences: Array, distance: int) -> tuple[int, int]:
    """Return (the most users within `distance` of a sampled user, the number of users sampled)."""
    sample = preferences[:: -(-len(preferences) // _MAX_SAMPLED_BALLS)]
    sizes = ((compute_hamming_distances(preferences, row) <= distance).sum() for row in sample)
    return int(max(sizes)), len(sample)


def _apply_triangle_bound(preferences: Array, user: int, min_count: int, distance: int) -> Array:
    """Return the users that the triangle inequality through `user`'s cluster proves prevalent."""
    ball = np.flatnonzero(compute_hamming_distances(preferences, preferences[user]) <= distance)
    sample = preferences[ball[:_CENTRE_SAMPLE_SIZE]]
    centre = pack_bits(compute_majority_vector(sample, 64 * preferences.shape[1]))
    distances = compute_hamming_distances(preferences, centre)
    return distances + np.partition(distances, min_count - 1)[min_count - 1] <= distance


@jit_no_alloc
def _is_prevalent(
    preferences: Array, prefixes: Array, user: int, min_count: int, distance: int
) -> bool:
    """`prefixes` is the transposed first words, which reject most pairs with few cache misses."""
    user_count, word_count = preferences.shape
    near_count = 0
    for other in range(user_count):
        difference_count = 0
        for index in range(len(prefixes)):
            difference_count += count_set_bits(prefixes[index, user] ^ prefixes[index, other])
        start = len(prefixes)
        while difference_count <= distance and start < word_count:
            own_words = preferences[user, start : start + _WORDS_PER_CHUNK]
            other_words = preferences[other, start:]
            for index in range(len(own_words)):
                difference_count += count_set_bits(own_words[index] ^ other_words[index])
            start += _WORDS_PER_CHUNK
        near_count += difference_count <= distance
        if near_count >= min_count or near_count + user_count - 1 - other < min_count:
            break
    return near_count >= min_count
