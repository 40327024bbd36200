"""A user of the paper's model: a peer with a record of its probes."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import numpy as np

from whofriends.peers.api.peer import Peer, Program
from whofriends.peers.billboard.board import Board, Unreachable
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import (
    OBJECT_DTYPE,
    create_bit_vector,
    store_grades,
    unpack_bits,
)
from whofriends.protocol.billboard.constants import ModelParameters


class ProbeBudgetExceeded(Exception):
    """A probe was rejected because it would exceed `User.probe_budget`."""


class User:
    """The state that the algorithms run on. An *estimate* is a packed vector of grades."""

    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.id = peer.id
        self.known: ModelParameters = peer.known
        self.board: Board = peer.board
        self.probe_budget: int | None = None  # the maximum number of distinct objects
        self._probed_count = 0
        self._probed_mask = create_bit_vector(self.known.objects)
        self._probed_grades = create_bit_vector(self.known.objects)
        self._estimate = create_bit_vector(self.known.objects)

    @property
    def all_objects(self) -> Array:
        return np.arange(self.known.objects, dtype=OBJECT_DTYPE)

    def probe(self, objects: Array) -> Array:
        """Return and record the user's grades of `objects`, or raise ProbeBudgetExceeded."""
        if self.probe_budget is not None and self._probed_count + len(objects) > self.probe_budget:
            is_probed = unpack_bits(self._probed_mask, self.known.objects)[np.unique(objects)]
            if self._probed_count + np.count_nonzero(is_probed == 0) > self.probe_budget:
                raise ProbeBudgetExceeded
        grades = self.peer.probe(objects)
        self._probed_count += store_grades(self._probed_mask, self._probed_grades, objects, grades)
        return grades

    def draw_index(self, count: int) -> int:
        """Return a uniform integer in [0, `count`) from the user's private random stream."""
        return int(self.peer.random.integers(count))

    def get_probes(self) -> tuple[Array, Array]:
        """Return the (objects, grades) of all probes so far, sorted by object."""
        is_probed = unpack_bits(self._probed_mask, self.known.objects)
        objects = np.flatnonzero(is_probed).astype(OBJECT_DTYPE)
        return objects, unpack_bits(self._probed_grades, self.known.objects)[objects]

    def correct_estimate(self, estimate: Array) -> Array:
        """Return a copy of `estimate` in which probed objects have their probed grades."""
        return (estimate & ~self._probed_mask) | self._probed_grades

    def keep(self, estimate: Array) -> None:
        """Store `estimate`, and report it as the peer's output so far."""
        self._estimate = estimate
        self.peer.report(self.output())

    def output(self) -> bytes:
        """Return the stored estimate, corrected by the probes, in the world's output format."""
        return self.correct_estimate(self._estimate).tobytes()[: (self.known.objects + 7) // 8]


type Algorithm = Callable[[User], Awaitable[Array]]


def create_program(algorithm: Algorithm) -> Program:
    """Return a peer program that outputs the estimate of `algorithm`.

    If the billboard is unreachable or the probe budget runs out, it outputs the last one kept.
    """

    async def run_algorithm(peer: Peer) -> bytes:
        user = User(peer)
        with suppress(Unreachable, ProbeBudgetExceeded):
            user.keep(await algorithm(user))
        return user.output()

    return run_algorithm
