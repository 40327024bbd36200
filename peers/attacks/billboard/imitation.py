"""The base of attacks that run the honest program on a cluster's grades and forge its posts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from whofriends.peers.api.attack import Attack
from whofriends.peers.api.host import WorldAccess
from whofriends.peers.api.peer import Peer, Program
from whofriends.peers.billboard.board import Board
from whofriends.protocol.base.ids import PeerIds
from whofriends.protocol.base.types import Array


class ImitationAttack(Attack, ABC):
    """Byzantine users whose probes return the centre of the cluster with the most victims.

    `last_draw` is the result of a Byzantine user's last `board.draw`, which shows the protocol's
    current step.
    """

    @cached_property
    def target_cluster(self) -> PeerIds:
        """The users that the attack imitates."""
        return self.view.truth.find_victim_cluster(self.view.victims)

    @cached_property
    def centre(self) -> Array:
        """The majority grade of `target_cluster` on each object."""
        return self.view.truth.compute_centre(self.target_cluster)

    def get_probe_results(self, last_draw: object) -> Array:
        """Return the grade that a Byzantine user's probe returns, for each object."""
        return self.centre

    @abstractmethod
    def forge_post(self, user: int, objects: Array, last_draw: object) -> tuple[Array, Array]:
        """Return the (objects, grades) that `user` posts instead of its grades of `objects`."""

    def count_false_grades(self, objects: Array, grades: Array) -> None:
        """Add the number of `grades` that differ from the centre to `faults.lies`."""
        self.view.truth.fault_counts["lies"] += int(
            np.count_nonzero(grades != self.centre.take(objects))
        )

    def wrap_program(self, honest: Program) -> Program:
        # A distinct callable restarts a peer that turns Byzantine mid-run, so it gets a new board.
        return partial(honest)

    def wrap_byzantine_access(self, world_access: WorldAccess) -> Any:
        self.has_acted = True
        return _ImitationAccess(self, world_access)


class _ImitationAccess:
    """A `WorldAccess` proxy that overrides `probe` and `board`."""

    def __init__(self, attack: ImitationAttack, world_access: WorldAccess) -> None:
        self._attack = attack
        self._world_access = world_access
        self._boards: dict[int, _ForgingBoard] = {}

    def probe(self, peer: int, objects: Array) -> Array:
        board = self._boards.get(peer)
        all_grades = self._attack.get_probe_results(board and board.last_draw)
        grades = all_grades.take(objects)
        if all_grades is not self._attack.centre:
            self._attack.count_false_grades(objects, grades)
        return grades

    def board(self, peer: Peer) -> _ForgingBoard:
        honest_board, board = self._world_access.board(peer), self._boards.get(peer.id)
        if board is None or board.honest_board is not honest_board:
            board = self._boards[peer.id] = _ForgingBoard(self._attack, peer.id, honest_board)
        return board

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world_access, name)


class _ForgingBoard:
    """A `Board` proxy that records `draw` and forges `post_grades`."""

    def __init__(self, attack: ImitationAttack, user: int, honest_board: Board) -> None:
        self.honest_board = honest_board
        self.last_draw: object = None
        self._attack = attack
        self._user = user

    def draw[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        self.last_draw = result = self.honest_board.draw(function, *arguments)
        return result

    def post_grades(self, objects: Array, grades: Array) -> None:
        objects, grades = self._attack.forge_post(self._user, np.asarray(objects), self.last_draw)
        self._attack.count_false_grades(objects, grades)
        self.honest_board.post_grades(objects, grades)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.honest_board, name)
