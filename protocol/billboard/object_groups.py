"""LARGE_RADIUS's public layout: groups of objects, each reconstructed by its own users."""

from dataclasses import dataclass, replace

import numpy as np

from whofriends.protocol.base.isolation import Immutable
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import OBJECT_DTYPE
from whofriends.protocol.billboard.blocks import BlockLevel, build_levels, draw_block_levels
from whofriends.protocol.billboard.parts import Parts
from whofriends.protocol.billboard.streams import use_stream


@dataclass(frozen=True, eq=False)
class ObjectGroups(Immutable):
    """The group of each user and of each object. Group sizes differ by at most one."""

    by_user: Array
    by_object: Array
    group_count: int

    def get_objects(self, group: int) -> Array:
        """Return the objects of `group`, in ascending order."""
        return np.flatnonzero(self.by_object == group).astype(OBJECT_DTYPE)


@use_stream("object groups")
def draw_groups(
    rng: np.random.Generator, user_count: int, object_count: int, group_count: int
) -> ObjectGroups:
    """Assign users and objects at random to `group_count` groups, which is at most either count."""
    by_user, by_object = (
        rng.permutation(size) % group_count for size in (user_count, object_count)
    )
    return ObjectGroups(by_user, by_object, group_count)


@use_stream("group blocks")
def draw_group_levels(
    rng: np.random.Generator, groups: ObjectGroups, part_count: int, repetitions: int, depth: int
) -> tuple[BlockLevel, ...]:
    """Return E's merge tree for `repetitions` partitions of each group into `part_count` parts.

    Only a group's own users are in its blocks. `part_count` is capped at the smallest group's size.
    """
    user_count, object_count, leaf_count = len(groups.by_user), len(groups.by_object), 1 << depth
    part_count = min(part_count, object_count // groups.group_count)
    leaf_blocks = np.empty((user_count, repetitions * part_count), np.int32)
    part_objects: list[Array] = []
    leaf_members: list[Array] = []
    for repetition, group in np.ndindex(repetitions, groups.group_count):
        part_objects += np.array_split(rng.permutation(groups.get_objects(group)), part_count)
        users = np.flatnonzero(groups.by_user == group).astype(OBJECT_DTYPE)
        for column in range(repetition * part_count, (repetition + 1) * part_count):
            for members in np.array_split(rng.permutation(users), leaf_count):
                leaf_blocks[members, column] = len(leaf_members)
                leaf_members.append(members)
    objects = np.concatenate(part_objects)
    parts = Parts(objects, objects, _compute_offsets(part_objects), object_count)
    member_offsets = _compute_offsets(leaf_members)
    return build_levels(parts, np.concatenate(leaf_members), member_offsets, leaf_blocks, depth)


@use_stream("index blocks")
def draw_index_levels(
    rng: np.random.Generator, group_count: int, bit_count: int, user_count: int, depth: int
) -> tuple[BlockLevel, ...]:
    """Return E's merge tree over the groups, where a group's grade is a `bit_count`-bit index.

    Bit b of group g is the object g × `bit_count` + b. A group's bits are always in one block.
    """
    bits = np.arange(group_count * bit_count, dtype=OBJECT_DTYPE)
    bit_parts = Parts(bits, bits, np.array([0, len(bits)]), len(bits))
    group_ids = bits[:group_count]
    group_parts = Parts(group_ids, group_ids, np.array([0, group_count]), group_count)
    return tuple(
        replace(level, parts=bit_parts, object_offsets=level.object_offsets * bit_count)
        for level in draw_block_levels(rng, group_parts, user_count, depth)
    )


def _compute_offsets(arrays: list[Array]) -> Array:
    return np.cumulative_sum([len(array) for array in arrays], include_initial=True)
