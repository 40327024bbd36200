"""The billboard's append-only storage."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import WORD_DTYPE, count_words, get_bit, set_bit
from whofriends.protocol.billboard.claims import Claims
from whofriends.protocol.billboard.page import Page
from whofriends.protocol.billboard.posts import Post, PostKind


class StoredPage(NamedTuple):
    """A closed step's page, and the total wire size of its posts."""

    page: Page
    byte_count: int


class PostStore:
    """Buffers the posts of open steps. Reading a step closes it and all earlier steps."""

    def __init__(self, user_count: int, object_count: int) -> None:
        self._user_count = user_count
        self._object_count = object_count
        self._first_open_step = 0
        # Indexed by step, kind and user.
        self._pending_posts: defaultdict[int, list[dict[int, Post]]] = defaultdict(
            lambda: [{} for _ in PostKind]
        )
        self._pages: dict[int, StoredPage] = {}
        self._last_post_steps = [[-1] * user_count for _ in PostKind]
        # Packed [user, object]: whether the user has posted a grade, and the first one posted.
        self._posted_mask = np.zeros((user_count, count_words(object_count)), WORD_DTYPE)
        self._first_grades = np.zeros(self._posted_mask.shape, WORD_DTYPE)

    def reserve_slot(self, user: int, post: Post) -> bool:
        """Reserve the (step, kind) of `post`. Return False if an earlier incarnation used it."""
        is_free = self._last_post_steps[post.kind][user] < post.step
        self._last_post_steps[post.kind][user] = post.step
        return is_free

    def add_post(self, sender: object, value: object) -> None:
        """Buffer the encoded post `value`. Ignore it if it is malformed or its step is closed."""
        post = Post.from_bytes(value)
        if post is None or post.step < self._first_open_step:
            return
        if isinstance(sender, int) and 0 <= sender < self._user_count:
            posts = self._pending_posts[post.step][post.kind]
            # Of two conflicting posts, keep the smaller, whatever the order of delivery.
            posts[sender] = min(posts.get(sender, post), post)

    def read_page(self, step: int) -> StoredPage:
        """Close `step` and all earlier steps, and return its page."""
        if step not in self._pages:
            for earlier_step in sorted(key for key in self._pending_posts if key < step):
                self._close_step(earlier_step)
            self._close_step(step)
            self._first_open_step = max(self._first_open_step, step + 1)
        return self._pages[step]

    def _close_step(self, step: int) -> None:
        posts = self._pending_posts[step]
        del self._pending_posts[step]
        claims = Claims.from_posts(posts[PostKind.GRADES], self._user_count, self._object_count)
        codes = claims.codes.copy()
        _enforce_first_grades(self._posted_mask, self._first_grades, claims.offsets, codes)
        page = Page.from_posts(posts[PostKind.VECTOR], Claims(claims.offsets, codes))
        byte_count = sum(post.byte_count for by_user in posts for post in by_user.values())
        self._pages[step] = StoredPage(page, byte_count)


@jit_no_alloc
def _enforce_first_grades(
    posted_mask: Array, first_grades: Array, offsets: Array, codes: Array
) -> None:
    """Record each user's first grade of an object, and overwrite later ones in `codes` with it."""
    for user in range(len(offsets) - 1):
        user_mask, user_grades = posted_mask[user], first_grades[user]
        for index in range(offsets[user], offsets[user + 1]):
            object_id = codes[index] >> 1
            if get_bit(user_mask, object_id):
                codes[index] = 2 * object_id + get_bit(user_grades, object_id)
            else:
                set_bit(user_mask, object_id, 1)
                set_bit(user_grades, object_id, codes[index] & 1)
