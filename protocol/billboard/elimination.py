"""Bounded selection: eliminate candidate vectors by probing where they differ."""

import numpy as np

from whofriends.protocol.base.jit import jit_inline, jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import (
    GRADE_DTYPE,
    OBJECT_DTYPE,
    copy_bits,
    count_trailing_zeros,
    get_bit,
    read_word,
)
from whofriends.protocol.billboard.candidates import Candidates

_NO_GRADES = np.empty(0, GRADE_DTYPE)
_NOT_STARTED = -1


class CandidateElimination:
    """One user's selection among `candidates`, in all of `blocks` in parallel.

    The user scans each block and probes the objects on which its remaining candidates differ. A
    candidate is eliminated when it has more than `max_mismatches` mismatches.
    """

    def __init__(self, candidates: Candidates, blocks: Array, max_mismatches: int) -> None:
        self._candidates = candidates
        self._blocks = blocks
        self._max_mismatches = max_mismatches
        self._cursors = np.full(len(blocks), _NOT_STARTED, np.int64)
        self._mismatches = np.zeros((len(blocks), candidates.max_per_block), np.int32)

    def advance_scan(self, grades: Array = _NO_GRADES) -> Array:
        """Apply the `grades` of the objects last returned, and return the next objects to probe.

        The result is empty once every block is scanned.
        """
        candidates = self._candidates
        next_objects = np.empty(len(self._blocks), OBJECT_DTYPE)
        next_count = _advance_cursors(
            candidates.objects,
            candidates.object_offsets,
            candidates.candidate_offsets,
            candidates.starts,
            candidates.words,
            self._blocks,
            self._cursors,
            self._mismatches,
            self._max_mismatches,
            grades,
            next_objects,
        )
        return next_objects[:next_count]

    def write_winners(self, estimate: Array) -> None:
        """Copy each block's candidate with the fewest mismatches into the packed `estimate`."""
        candidates = self._candidates
        _write_winners(
            candidates.object_offsets,
            candidates.candidate_offsets,
            candidates.starts,
            candidates.words,
            self._blocks,
            self._mismatches,
            estimate,
        )


@jit_no_alloc
def _advance_cursors(
    objects: Array,
    object_offsets: Array,
    candidate_offsets: Array,
    starts: Array,
    words: Array,
    blocks: Array,
    cursors: Array,
    mismatches: Array,
    max_mismatches: int,
    grades: Array,
    next_objects: Array,
) -> int:
    grade_index = next_count = 0
    for row in range(len(blocks)):
        block, cursor = blocks[row], cursors[row]
        size = object_offsets[block + 1] - object_offsets[block]
        if cursor >= size:
            continue
        block_starts = starts[candidate_offsets[block] : candidate_offsets[block + 1]]
        block_mismatches = mismatches[row]
        if cursor != _NOT_STARTED:
            for candidate in range(len(block_starts)):
                if block_mismatches[candidate] <= max_mismatches:
                    candidate_grade = get_bit(words, block_starts[candidate] + cursor)
                    block_mismatches[candidate] += candidate_grade != grades[grade_index]
            grade_index += 1
        cursors[row] = _find_next_difference(
            words, block_starts, block_mismatches, max_mismatches, cursor + 1, size
        )
        if cursors[row] < size:
            next_objects[next_count] = objects[object_offsets[block] + cursors[row]]
            next_count += 1
    return next_count


@jit_inline
def _find_next_difference(
    words: Array, starts: Array, mismatches: Array, max_mismatches: int, cursor: int, size: int
) -> int:
    """Return the first index from `cursor` at which remaining candidates differ, or `size`."""
    for offset in range(cursor, size, 64):
        union, intersection, remaining_count = np.uint64(0), ~np.uint64(0), 0
        for candidate in range(len(starts)):
            if mismatches[candidate] <= max_mismatches:
                word = read_word(words, starts[candidate] + offset, starts[candidate] + size)
                union, intersection = union | word, intersection & word
                remaining_count += 1
        if remaining_count < 2:
            break
        difference = union ^ intersection
        if difference:
            return offset + count_trailing_zeros(difference)
    return size


@jit_no_alloc
def _write_winners(
    object_offsets: Array,
    candidate_offsets: Array,
    starts: Array,
    words: Array,
    blocks: Array,
    mismatches: Array,
    estimate: Array,
) -> None:
    for row in range(len(blocks)):
        block, winner = blocks[row], 0
        candidate_count = candidate_offsets[block + 1] - candidate_offsets[block]
        for candidate in range(1, candidate_count):
            if mismatches[row, candidate] < mismatches[row, winner]:
                winner = candidate
        if candidate_count:
            size = object_offsets[block + 1] - object_offsets[block]
            start = starts[candidate_offsets[block] + winner]
            copy_bits(words, start, size, estimate, object_offsets[block])
