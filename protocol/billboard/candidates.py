"""Candidate vectors for each block: those that enough of its users posted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from whofriends.protocol.base.isolation import Immutable
from whofriends.protocol.base.jit import jit_inline, jit_no_alloc
from whofriends.protocol.base.rng import hash_counter
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import pack_bits, read_word
from whofriends.protocol.billboard.blocks import BlockLevel
from whofriends.protocol.billboard.page import ABSENT, Page


@dataclass(frozen=True, eq=False)
class Candidates(Immutable):
    """Candidate vectors for each block.

    Block b has the objects `objects[object_offsets[b]:object_offsets[b + 1]]`. Its candidates
    begin at the bits `starts[candidate_offsets[b]:candidate_offsets[b + 1]]` of `words`.
    """

    objects: Array
    object_offsets: Array
    candidate_offsets: Array
    starts: Array
    words: Array
    max_per_block: int

    @classmethod
    def from_matrix(cls, vectors: Array, objects: Array) -> Self:
        """Return the rows of `vectors` as the candidates of one block of `objects`."""
        row_count, object_count = vectors.shape
        return cls(
            objects=objects,
            object_offsets=np.array([0, object_count]),
            candidate_offsets=np.array([0, row_count]),
            starts=object_count * np.arange(row_count),
            words=pack_bits(vectors.ravel()),
            max_per_block=row_count,
        )


def find_popular_vectors(page: Page, level: BlockLevel, min_fraction: float) -> Candidates:
    """Return, for each block, the vectors that `min_fraction` of its users posted.

    A block without one gets its most frequent vector. Each post in `page` is the concatenation of
    the user's blocks; a post of another length is ignored.
    """
    block_sizes, member_counts = np.diff(level.object_offsets), np.diff(level.member_offsets)
    expected_lengths = np.zeros(page.user_count, np.int64)
    _sum_block_sizes(level.members, level.member_offsets, block_sizes, expected_lengths)
    cursors = np.where(page.lengths == expected_lengths, page.starts, ABSENT)
    min_counts = np.maximum(1, np.ceil(min_fraction * member_counts - 1e-9)).astype(np.int64)
    offsets = np.zeros(len(block_sizes) + 1, np.int64)
    starts = np.empty((member_counts // min_counts + 1).sum(), np.int64)
    slot_starts, slot_counts = np.empty((2, 2 * member_counts.max() + 1), np.int64)
    _count_vectors(
        page.words,
        cursors,
        level.members,
        level.member_offsets,
        block_sizes,
        min_counts,
        slot_starts,
        slot_counts,
        offsets,
        starts,
    )
    return Candidates(
        objects=level.parts.objects,
        object_offsets=level.object_offsets,
        candidate_offsets=offsets,
        starts=starts[: offsets[-1]].copy(),
        words=page.words,
        max_per_block=int(np.diff(offsets).max()),
    )


@jit_no_alloc
def _sum_block_sizes(
    members: Array, member_offsets: Array, block_sizes: Array, user_totals: Array
) -> None:
    for block in range(len(block_sizes)):
        for index in range(member_offsets[block], member_offsets[block + 1]):
            user_totals[members[index]] += block_sizes[block]


@jit_no_alloc
def _count_vectors(
    words: Array,
    cursors: Array,
    members: Array,
    member_offsets: Array,
    block_sizes: Array,
    min_counts: Array,
    slot_starts: Array,
    slot_counts: Array,
    candidate_offsets: Array,
    starts: Array,
) -> None:
    """Fill `candidate_offsets` and `starts`. The slots are an open-addressing hash table."""
    candidate_count = 0
    for block in range(len(block_sizes)):
        size, mode_start, mode_count = block_sizes[block], ABSENT, 0
        for slot in range(len(slot_counts) if size else 0):
            slot_counts[slot] = 0
        for index in range(member_offsets[block], member_offsets[block + 1] if size else 0):
            start = cursors[members[index]]
            if start == ABSENT:
                continue
            cursors[members[index]] += size
            slot = _find_slot(words, start, size, slot_starts, slot_counts)
            slot_starts[slot] = start
            slot_counts[slot] += 1
            if slot_counts[slot] == min_counts[block]:
                starts[candidate_count] = start
                candidate_count += 1
            if slot_counts[slot] > mode_count:
                mode_start, mode_count = start, slot_counts[slot]
        if candidate_count == candidate_offsets[block] and mode_count:
            starts[candidate_count] = mode_start
            candidate_count += 1
        candidate_offsets[block + 1] = candidate_count


@jit_inline
def _find_slot(words: Array, start: int, size: int, slot_starts: Array, slot_counts: Array) -> int:
    """Return the slot of the vector of `size` bits at `start`, or else an empty slot."""
    key = np.uint64(0)
    for offset in range(0, size, 64):
        key = hash_counter(key ^ read_word(words, start + offset, start + size), 0)
    slot = np.int64(key >> np.uint64(1)) % len(slot_counts)
    while slot_counts[slot]:
        other_start, difference = slot_starts[slot], np.uint64(0)
        for offset in range(0, size, 64):
            word = read_word(words, start + offset, start + size)
            difference |= word ^ read_word(words, other_start + offset, other_start + size)
        if not difference:
            break
        slot = (slot + 1) % len(slot_counts)
    return slot  # type: ignore[return-value]
