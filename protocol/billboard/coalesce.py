"""COALESCE, which reduces a group's posts in LARGE_RADIUS to a few candidates without probing."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from whofriends.protocol.base.isolation import Immutable, make_read_only
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import GRADE_DTYPE, compute_hamming_distances, unpack_bits
from whofriends.protocol.billboard.constants import compute_quorum
from whofriends.protocol.billboard.object_groups import ObjectGroups
from whofriends.protocol.billboard.page import Page

# The grade "?" of a candidate merged from vectors that differ on the object. Its low bit is 0.
UNKNOWN = 2
# Candidates within this many radii of each other are merged.
MERGE_FACTOR = 5


@dataclass(frozen=True, eq=False)
class GroupCandidates(Immutable):
    """For each group, its objects, and a matrix of their grades with a row per candidate."""

    objects: tuple[Array, ...]
    vectors: tuple[Array, ...]
    index_bit_count: int  # enough for the index of any candidate within its group


def coalesce_groups(
    page: Page, groups: ObjectGroups, min_fraction: float, radius: int
) -> GroupCandidates:
    """Run `coalesce_vectors` on the vectors that each group's users posted in `page`."""
    objects = tuple(map(make_read_only, map(groups.get_objects, range(groups.group_count))))
    vectors = []
    for group, length in enumerate(map(len, objects)):
        rows, is_present = page.stack_vectors(length)
        rows = rows[is_present & (groups.by_user == group)]
        min_count = compute_quorum(min_fraction, len(rows))
        vectors.append(make_read_only(coalesce_vectors(rows, length, min_count, radius)))
    bit_count = max(1, (max(map(len, vectors)) - 1).bit_length())
    return GroupCandidates(objects, tuple(vectors), bit_count)


def coalesce_vectors(rows: Array, length: int, min_count: int, radius: int) -> Array:
    """Return candidates for the packed `rows` of `length` grades, as a matrix with UNKNOWN.

    A candidate represents `min_count` rows within `radius`. If there is none, the result is the
    row with the most others within `radius`, or zeros if `rows` is empty.
    """
    if not len(rows):
        return np.zeros((1, length), GRADE_DTYPE)
    vectors = unpack_bits(rows, length)
    is_near = np.array([compute_hamming_distances(rows, row) <= radius for row in rows])
    remaining = np.lexsort(vectors.T[::-1])
    candidates = []
    while len(remaining := remaining[is_near[remaining][:, remaining].sum(axis=1) >= min_count]):
        candidates.append(vectors[remaining[0]])
        remaining = remaining[~is_near[remaining[0], remaining]]
    candidates = candidates or [vectors[is_near.sum(axis=1).argmax()]]
    while pair := _find_near_pair(candidates, MERGE_FACTOR * radius):
        first, second = candidates[pair[0]], candidates.pop(pair[1])
        candidates[pair[0]] = np.where(first == second, first, UNKNOWN)
    return np.array(candidates, GRADE_DTYPE)


def _find_near_pair(candidates: list[Array], max_distance: int) -> tuple[int, int] | None:
    for first, second in combinations(range(len(candidates)), 2):
        # The XOR is 1 only for a 0 and a 1, so UNKNOWN adds no distance.
        if np.count_nonzero(candidates[first] ^ candidates[second] == 1) <= max_distance:
            return first, second
    return None
