"""One coroutine of a peer: its program, or a background task."""

from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any, Protocol

from whofriends.peers.api.answers import Answers

if TYPE_CHECKING:
    from whofriends.sim.runtime.peer_table import PeerTable

NOT_DUE = -1


class OpenRequest(Protocol):
    """One attempt of an `ask`."""

    def close_request(self) -> Answers | None:
        """Stop waiting, and return the replies. They may be None if the task was cancelled."""


class Task:
    """A scheduler subclasses this with the means to resume `coroutine`."""

    __slots__ = (
        "awaited_topics",
        "coroutine",
        "due_ms",
        "is_awaited",
        "is_receiver",
        "joiners",
        "on_return",
        "order",
        "peer",
        "request",
        "result",
        "table",
    )

    def __init__(self, table: PeerTable, peer: int, order: int, coroutine: Any) -> None:
        self.table = table
        self.peer = peer
        self.order = order  # the tasks of one round step in ascending order
        self.coroutine = coroutine  # None once the task has ended
        self.due_ms = NOT_DUE
        self.is_awaited = False  # a run without a duration lasts until all such tasks end
        self.awaited_topics: Container[str] = ()  # while it waits in `receive`
        self.is_receiver = False  # whether it has ever called `receive`
        self.request: OpenRequest | None = None
        self.joiners: dict[Any, None] | None = None
        self.on_return: Callable[[Any], None] | None = None
        self.result: Any = None  # what it resumes with, and finally what it returned

    def done(self) -> bool:
        return self.coroutine is None

    def get_joiners(self) -> dict[Any, None]:
        if self.joiners is None:
            self.joiners = {}
        return self.joiners

    def cancel(self) -> None:
        self.table.cancel_task(self)

    async def join(self) -> Any:
        if self.coroutine is not None:
            await self.table.wait_for_task(self)
        return self.result

    def release(self) -> None:
        """Free the scheduler's resources, because the task has ended."""
