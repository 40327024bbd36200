"""What peers can learn from a world without a message, composed of the interfaces that it has."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, Protocol, runtime_checkable

from whofriends.peers.api.host import WorldAccess
from whofriends.peers.api.peer import Peer
from whofriends.protocol.base.ids import PeerIds
from whofriends.protocol.base.isolation import isolate_value
from whofriends.protocol.base.types import Array
from whofriends.sim.worlds.base import World, is_user_defined
from whofriends.sim.worlds.copying import create_copier
from whofriends.sim.worlds.polls import ComparingWorld, ComparisonPolls

_POLL_HINT = "use a ring, torus or points world, or define compare_peers in your own"
_PROBE_HINT = "use a planted or matrix world"


@runtime_checkable
class PollSource(Protocol):
    """Polls with noise applied. `draw` seeds the noise."""

    def given(self, peer: int, draw: int) -> PeerIds:
        """Return the set that `peer` would get by polling every peer."""

    def filter_similar(self, peer: int, draw: int, polled: PeerIds) -> PeerIds:
        """Return the members of `polled` that seem similar to `peer`."""


@runtime_checkable
class GradeSource(Protocol):
    """Objects to probe, and a billboard on which to share their grades."""

    def probe(self, peer: int, objects: Array) -> Array:
        """Return the grades that `peer` gives to `objects`, and count the probes."""

    def board(self, peer: Peer) -> Any:
        """Return the billboard client of `peer`."""


@runtime_checkable
class ValidationSource(Protocol):
    def create_validation_world(self) -> World:
        """Return a world without the test data, on which to tune protocol settings."""


def create_validation_world(world: World) -> World:
    """Return what a protocol may tune on. Raise TypeError if `world` has no validation split."""
    if not isinstance(world, ValidationSource):
        _reject_call("has no validation split: use a ratings world")
    return world.create_validation_world()


def create_world_access(world: World) -> WorldAccess:
    """Return the peers' access to `world`. An operation that it lacks raises TypeError."""
    return _IsolatedAccess(world) if is_user_defined(world) else _DirectAccess(world)


class _Operations:
    """Holds bound methods of the world, so that a call gains no Python frame."""

    def __init__(self, polls: object, grades: object) -> None:
        self.given = _create_stub(f"has no initial sets: {_POLL_HINT}")
        self.filter_similar = _create_stub(f"has nothing to poll: {_POLL_HINT}")
        self.probe = _create_stub(f"has nothing to probe: {_PROBE_HINT}")
        self.board = _create_stub(f"has no billboard: {_PROBE_HINT}")
        if isinstance(polls, PollSource):
            self.given, self.filter_similar = polls.given, polls.filter_similar
        if isinstance(grades, GradeSource):
            self.probe, self.board = grades.probe, grades.board


class _DirectAccess(_Operations):
    """For built-in worlds, whose values are immutable."""

    def __init__(self, world: World) -> None:
        super().__init__(world, world)
        self.known = world.known
        self.own: Callable[..., Any] = world.own


class _IsolatedAccess(_Operations):
    """For a user's world: each read returns a value that shares no mutable state."""

    def __init__(self, world: World) -> None:
        super().__init__(
            ComparisonPolls(world) if isinstance(world, ComparingWorld) else None, None
        )
        self._world, self._copy_known = world, create_copier(world.known)

    @property
    def known(self) -> Any:
        return self._copy_known()

    def own(self, peer: int) -> Any:
        return isolate_value(self._world.own(peer))


def _create_stub(cause: str) -> Callable[..., Any]:
    return partial(_reject_call, cause)


def _reject_call(cause: str, *arguments: object) -> NoReturn:
    raise TypeError(f"this world {cause}")
