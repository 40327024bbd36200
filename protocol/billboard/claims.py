"""Posted grades as a sparse matrix."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from whofriends.protocol.base.isolation import Immutable
from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import (
    GRADE_DTYPE,
    OBJECT_DTYPE,
    UINT64_ONE,
    count_trailing_zeros,
    create_bit_vector,
    get_bit,
    set_bit,
)
from whofriends.protocol.billboard.posts import CODE_DTYPE, Post


@dataclass(frozen=True, eq=False)
class Claims(Immutable):
    """Grades in compressed sparse row form. Row r is `codes[offsets[r]:offsets[r + 1]]`.

    A code is 2 × column + grade. Rows are users and columns are objects, or the transpose.
    """

    offsets: Array
    codes: Array

    @classmethod
    def from_triples(cls, rows: Array, columns: Array, grades: Array, row_count: int) -> Self:
        """Return the matrix with these entries. Each row keeps their order."""
        offsets = np.zeros(row_count + 1, np.int64)
        np.cumsum(np.bincount(rows, minlength=row_count), out=offsets[1:])
        codes = (2 * columns + grades)[rows.argsort(kind="stable")]
        return cls(offsets, codes.astype(np.uint32))

    @classmethod
    def from_posts(cls, posts: Mapping[int, Post], user_count: int, object_count: int) -> Self:
        """Return a row per user, sorted by object, from GRADES `posts` keyed by user.

        Objects outside [0, `object_count`) are dropped, and a repeated one keeps its first grade.
        """
        bodies = b"".join(posts[user].body for user in sorted(posts))
        posted_codes = np.frombuffer(bodies, CODE_DTYPE)
        lengths = np.zeros(user_count, np.int64)
        lengths[list(posts)] = [post.length for post in posts.values()]
        offsets, codes = np.zeros(user_count + 1, np.int64), np.empty(len(posted_codes), np.uint32)
        mask, grades = create_bit_vector(object_count), create_bit_vector(object_count)
        _sort_codes(posted_codes, lengths, object_count, mask, grades, offsets, codes)
        return cls(offsets, codes[: offsets[-1]])

    @property
    def row_count(self) -> int:
        return len(self.offsets) - 1

    def triples(self) -> tuple[Array, Array, Array]:
        """Return new arrays (rows, columns, grades), with one entry per grade."""
        rows = np.repeat(np.arange(self.row_count, dtype=OBJECT_DTYPE), np.diff(self.offsets))
        return rows, *_split_codes(self.codes)

    def get_row(self, row: int) -> tuple[Array, Array]:
        """Return new arrays (columns, grades) of `row`."""
        return _split_codes(self.codes[self.offsets[row] : self.offsets[row + 1]])

    def count_codes(self, row_mask: Array, column_count: int) -> Array:
        """Return the frequency of each code in the rows that the packed `row_mask` selects."""
        counts = np.zeros(2 * column_count, np.int32)
        _count_codes(self.offsets, self.codes, row_mask, counts)
        return counts


def _split_codes(codes: Array) -> tuple[Array, Array]:
    return (codes >> 1).astype(OBJECT_DTYPE), (codes & 1).astype(GRADE_DTYPE)


@jit_no_alloc
def _count_codes(offsets: Array, codes: Array, row_mask: Array, counts: Array) -> None:
    for row in range(len(offsets) - 1):
        if get_bit(row_mask, row):
            for code in codes[offsets[row] : offsets[row + 1]]:
                counts[code] += 1


@jit_no_alloc
def _sort_codes(
    posted_codes: Array,
    lengths: Array,
    object_count: int,
    mask: Array,
    grades: Array,
    offsets: Array,
    codes: Array,
) -> None:
    """Bitmap-sort each user's codes. `mask` and `grades` are zeroed scratch bit vectors."""
    start = code_count = 0
    for user in range(len(lengths)):
        for code in posted_codes[start : start + lengths[user]]:
            if 0 <= code < 2 * object_count and not get_bit(mask, code >> 1):
                set_bit(mask, code >> 1, 1)
                set_bit(grades, code >> 1, code & 1)
        for word_index in range(len(mask) if lengths[user] else 0):
            while mask[word_index]:
                object_id = 64 * word_index + count_trailing_zeros(mask[word_index])
                codes[code_count] = 2 * object_id + get_bit(grades, object_id)
                mask[word_index] &= mask[word_index] - UINT64_ONE
                code_count += 1
            grades[word_index] = 0
        start, offsets[user + 1] = start + lengths[user], code_count
