"""The number of threads that a run may use, and a parallel map within that limit."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

from whofriends.protocol.base.cgroups import get_cpu_quota

thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use, given its affinity and cgroup quota."""
    return math.ceil(min(os.process_cpu_count() or 1, get_cpu_quota()))


def map_parallel[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item]
) -> list[Output]:
    """Return `function(item)` for each of `items`, computed on at most `thread_limit` threads."""
    thread_count = min(len(items), thread_limit.get() or get_cpu_count())
    if thread_count < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(thread_count, "kernel") as pool:
        return list(pool.map(function, items))
