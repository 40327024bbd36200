"""A host on which the `finally` blocks of a crashed peer, or of a finished run, have no effect."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from whofriends.peers.api.host import AnyCoroutine, Host, TaskHandle
from whofriends.sim.runtime.envelope import create_answers
from whofriends.sim.worlds.base import World


class _CancelledTask:
    order = 0

    def done(self) -> bool:
        return True

    def get_joiners(self) -> dict[TaskHandle, None]:
        return {}

    def cancel(self) -> None:
        pass

    async def join(self) -> None:
        pass


def create_muted_host(host: Host) -> Host:
    """Return `host` with no effects. Waiting on it continues to unwind the cancelled task."""
    return dataclasses.replace(
        host,
        publish=_ignore_call,
        serve=_ignore_call,
        tell=_ignore_call,
        send=_ignore_call,
        report=_ignore_call,
        record=_ignore_call,
        register_phase=_ignore_call,
        inbox=lambda peer, topic: create_answers([], [], host.everyone),
        spawn=_discard_coroutine,
        ask=_unwind_task,
        receive=_unwind_task,
        compute=_unwind_task,
        suspend=_unwind_task,
        suspend_until=_unwind_task,
    )


@contextmanager
def preserve_world_counters(world: World) -> Iterator[None]:
    """Undo what the block adds to the counters of `world`, such as probes."""
    saved = [(counter, counter.copy()) for counter in world.counters.values()]
    try:
        yield
    finally:
        for counter, values in saved:
            counter[...] = values


def _ignore_call(*arguments: object) -> None:
    pass


def _discard_coroutine(peer: int, coroutine: AnyCoroutine) -> _CancelledTask:
    coroutine.close()
    return _CancelledTask()


async def _unwind_task(*arguments: object) -> NoReturn:
    raise GeneratorExit
