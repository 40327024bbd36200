"""What a `Peer` needs from outside: a host to run on, and access to the world."""

from collections.abc import Awaitable, Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from whofriends.peers.api.answers import Answers, Message
from whofriends.protocol.base.ids import PeerIds
from whofriends.protocol.base.types import Array

if TYPE_CHECKING:
    from whofriends.peers.api.peer import Peer

# Takes the requester's id and the request's payload, and returns the reply or a coroutine for it.
type Handler = Callable[[int, Any], Any]
type AnyCoroutine = Coroutine[Any, Any, Any]
# Distinct valid ids in ascending order, without the sender. `Host.everyone` itself is the
# exception: it stands for all other peers.
type TargetSet = PeerIds | list[int]


class TaskHandle(Protocol):
    """A peer's background task."""

    order: int  # ascending in the order of spawning

    def done(self) -> bool:
        """Return whether the task has returned or was cancelled."""

    def get_joiners(self) -> dict[TaskHandle, None]:
        """Return the mutable set of tasks to wake when this one ends."""

    def cancel(self) -> None:
        """Stop the task at once, running its `finally` blocks."""

    async def join(self) -> Any:
        """Wait for the task to end, and return its result: None if it was cancelled."""


class WorldAccess(Protocol):
    """All that a peer can learn without a message. Noise is already applied."""

    @property
    def known(self) -> Any:
        """The public parameters of the world."""

    def own(self, peer: int) -> Any:
        """Return the private data of `peer`."""

    def given(self, peer: int, draw: int) -> PeerIds:
        """Return the peers that `peer` would select by polling everyone. `draw` seeds the noise."""

    def filter_similar(self, peer: int, draw: int, polled: PeerIds) -> PeerIds:
        """Return those of `polled` that appear similar to `peer`."""

    def probe(self, peer: int, objects: Array) -> Array:
        """Return the grades that `peer` gives `objects`, and count them as probes."""

    def board(self, peer: Peer) -> Any:
        """Return the billboard client of `peer`."""


class Clock(Protocol):
    now: int  # simulated time in milliseconds


class TaskClock(Clock, Protocol):
    @property
    def current_task(self) -> TaskHandle: ...


@dataclass(slots=True, frozen=True, kw_only=True)
class Host:
    """An engine as its peers see it. The operations are bound methods of the engine's parts.

    Each takes the calling peer's id first, then the validated arguments of the `Peer` method of
    the same name. Times are whole milliseconds.
    """

    clock: TaskClock
    seed: int
    population: int
    everyone: PeerIds
    timeout_ms: int
    retries: int
    phase_ms: int  # the longest that one ask can take, with all its retries
    has_link_queues: bool  # then `targets` is a list in the order of transmission

    publish: Callable[[int, str, Any], None]
    serve: Callable[[int, str, Handler | None], None]
    # (peer, targets, topic, payload, required_count, timeout_ms, retries)
    ask: Callable[[int, TargetSet, str, Any, int, int, int], Coroutine[Any, Any, Answers]]
    tell: Callable[[int, TargetSet, str, Any], None]
    send: Callable[[int, int, str, Any], None]
    inbox: Callable[[int, str], Answers]
    receive: Callable[[int, tuple[str, ...], int | None], Coroutine[Any, Any, Message | None]]
    spawn: Callable[[int, AnyCoroutine], TaskHandle]
    compute: Callable[[int, Callable[..., Any], tuple[Any, ...]], Awaitable[Any]]
    report: Callable[[int, Any, str | None], None]
    record: Callable[[int, str, Any], None]
    get_neighbours: Callable[[int], PeerIds]
    get_group_name: Callable[[int], str | None]

    # These take no peer id.
    suspend_until: Callable[[int], Awaitable[None]]  # the time must be later than now
    suspend: Callable[[], Awaitable[None]]
    wake_task: Callable[[Any], None]  # ends either suspension in this tick
    register_phase: Callable[[str, int], None]  # (name, deadline_ms)
    call_shared: Callable[[Callable[..., Any], tuple[Hashable, ...]], Any]
