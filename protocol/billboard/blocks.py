"""Algorithm E's merge tree: the users and the objects of each block, at each level."""

from dataclasses import dataclass

import numpy as np

from whofriends.protocol.base.isolation import Immutable
from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.ragged import concatenate_ranges
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import GRADE_DTYPE, OBJECT_DTYPE, get_bit
from whofriends.protocol.billboard.parts import Parts
from whofriends.protocol.billboard.streams import use_stream


@dataclass(frozen=True, eq=False)
class BlockLevel(Immutable):
    """The blocks of every part at one `height` of the tree. Blocks 2b and 2b + 1 are siblings.

    Block b has the objects `parts.objects[object_offsets[b]:object_offsets[b + 1]]` and the users
    `members[member_offsets[b]:member_offsets[b + 1]]`.
    """

    parts: Parts
    object_offsets: Array
    member_offsets: Array
    members: Array
    leaf_blocks: Array  # a row per user: its block at height 0 in each of its parts
    height: int

    def get_blocks(self, user: int) -> Array:
        """Return the block of `user` in each of its parts."""
        return self.leaf_blocks[user] >> self.height

    def get_objects(self, blocks: Array) -> tuple[Array, Array]:
        """Return the concatenated (positions, objects) of `blocks`."""
        starts = self.object_offsets[blocks]
        positions = concatenate_ranges(starts, self.object_offsets[blocks + 1] - starts)
        return positions.astype(OBJECT_DTYPE), self.parts.objects[positions]

    def extract_grades(self, estimate: Array, blocks: Array) -> Array:
        """Return the concatenated grades of `blocks` in a packed `estimate` indexed by position."""
        grades = np.empty(len(self.parts.objects), GRADE_DTYPE)
        return grades[: _extract_grades(estimate, self.object_offsets, blocks, grades)]


def compute_tree_depth(user_count: int, popularity: float, density: float) -> int:
    """Return the largest d with n / 2^d ≥ max(1, λ / α), or 0 if there is none."""
    min_block_users = max(1.0, density / popularity)
    return max(0, int(user_count / min_block_users + 1e-9).bit_length() - 1)


@use_stream("cut")
def draw_block_levels(
    rng: np.random.Generator, parts: Parts, user_count: int, depth: int
) -> tuple[BlockLevel, ...]:
    """Split each part, and a new permutation of the users, into 2^`depth` leaf blocks.

    Return the `depth` + 1 levels of the tree, leaves first.
    """
    leaf_count, part_count = 1 << depth, len(parts)
    leaves = np.arange(leaf_count)
    member_starts = user_count * np.arange(part_count)[:, None] + user_count * leaves // leaf_count
    member_offsets = np.append(member_starts, user_count * part_count)

    all_users = np.arange(user_count, dtype=OBJECT_DTYPE)
    members = rng.permuted(np.tile(all_users, (part_count, 1)), axis=1)
    leaf_by_rank = np.repeat(leaves, np.diff(member_offsets[: leaf_count + 1]))
    leaf_blocks = np.empty((user_count, part_count), np.int32)
    for part, permutation in enumerate(members):
        leaf_blocks[permutation, part] = part * leaf_count + leaf_by_rank
    return build_levels(parts, members.ravel(), member_offsets, leaf_blocks, depth)


def build_levels(
    parts: Parts, members: Array, member_offsets: Array, leaf_blocks: Array, depth: int
) -> tuple[BlockLevel, ...]:
    """Return the levels, leaves first, of the tree whose leaves have these users.

    Each part's objects are split evenly among its 2^`depth` leaves.
    """
    leaf_count, part_sizes = 1 << depth, np.diff(parts.offsets)
    leaf_starts = part_sizes[:, None] * np.arange(leaf_count) // leaf_count
    object_offsets = np.append(parts.offsets[:-1, None] + leaf_starts, parts.offsets[-1])
    return tuple(
        BlockLevel(
            parts,
            object_offsets[:: 1 << height].copy(),
            member_offsets[:: 1 << height].copy(),
            members,
            leaf_blocks,
            height,
        )
        for height in range(depth + 1)
    )


@jit_no_alloc
def _extract_grades(estimate: Array, object_offsets: Array, blocks: Array, grades: Array) -> int:
    grade_count = 0
    for block in blocks:
        for position in range(object_offsets[block], object_offsets[block + 1]):
            grades[grade_count] = get_bit(estimate, position)
            grade_count += 1
    return grade_count
