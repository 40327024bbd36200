"""The posts of one closed step, as every reader receives them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from whofriends.protocol.base.isolation import Immutable
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import (
    GRADE_DTYPE,
    WORD_DTYPE,
    count_words,
    pack_bits,
    unpack_bits,
)
from whofriends.protocol.billboard.claims import Claims
from whofriends.protocol.billboard.posts import Post

# Marks a value that is undefined because a user did not post.
ABSENT = -1


@dataclass(frozen=True, eq=False)
class Page(Immutable):
    """The GRADES posts of a step in `claims`, and its VECTOR posts in `words`.

    User u's vector is `lengths[u]` bits of `words` from bit `starts[u]`, or ABSENT.
    """

    claims: Claims
    lengths: Array
    starts: Array
    words: Array

    @classmethod
    def from_posts(cls, vector_posts: Mapping[int, Post], claims: Claims) -> Self:
        """Return the page of `vector_posts`, keyed by user, and `claims`, with a row per user."""
        lengths = np.full(claims.row_count, ABSENT, np.int64)
        lengths[list(vector_posts)] = [post.length for post in vector_posts.values()]
        byte_counts = (lengths + 7) // 8
        starts = 8 * (np.cumsum(byte_counts) - byte_counts)
        bodies = b"".join(vector_posts[user].body for user in sorted(vector_posts))
        words = np.frombuffer(bodies + bytes(-len(bodies) % 8), WORD_DTYPE)
        return cls(claims, lengths, starts, words)

    @property
    def user_count(self) -> int:
        return len(self.lengths)

    def vector(self, user: int) -> Array | None:
        """Return a copy of the vector that `user` posted, or None if there is none."""
        start, length = self.starts[user] // 8, self.lengths[user]
        return None if length == ABSENT else unpack_bits(self.words.view(np.uint8)[start:], length)

    def grades(self, user: int) -> tuple[Array, Array]:
        """Return a copy of the (objects, grades) that `user` posted, sorted by object."""
        return self.claims.get_row(user)

    def stack_vectors(self, length: int) -> tuple[Array, Array]:
        """Return (a packed row per user, a mask of the users who posted `length` grades).

        The other users' rows are zero.
        """
        is_present = self.lengths == length
        rows = np.zeros((self.user_count, count_words(length)), WORD_DTYPE)
        byte_count = (length + 7) // 8
        byte_indices = self.starts[is_present, None] // 8 + np.arange(byte_count)
        rows.view(np.uint8)[is_present, :byte_count] = self.words.view(np.uint8)[byte_indices]
        return rows & pack_bits(np.ones(length, GRADE_DTYPE)), is_present
