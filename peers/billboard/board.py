"""The billboard interface, which a program gets from `peer.board`."""

from collections.abc import Callable
from typing import Protocol

from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.page import Page


class Unreachable(Exception):
    """Reading a page from the billboard failed after the maximum number of retries."""


class Board(Protocol):
    """Users act in steps. In each step, a user may post one vector and one list of grades.

    A peer that starts late replays the closed steps without waiting: it reads their pages, and its
    posts for them are discarded. A program must therefore get `peer.board` before its first await.
    """

    def post(self, grades: Array) -> None:
        """Post a copy of the 0/1 `grades` of objects that every reader can derive.

        Raise ValueError on a second call in one step.
        """

    def post_grades(self, objects: Array, grades: Array) -> None:
        """Post a copy of `objects` and their `grades`. A user's first grade of an object is final.

        Raise ValueError on a second call in one step.
        """

    async def close(self, name: str) -> Page:
        """Wait for the step to end, record it as the phase `name`, and return its read-only page.

        Raise Unreachable if the page cannot be read.
        """

    def tally[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        """Return `function(*arguments)`, memoized across the peers of a process.

        `function` must be pure, and `arguments` public: pages, arrays or hashable values. Arrays
        in the result are read-only, and other mutable objects are copied for each caller.
        """

    def draw[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        """Return `function(rng, *arguments)`, memoized like `tally`.

        `rng` is a public random generator, seeded from the step and the function's name.
        """
