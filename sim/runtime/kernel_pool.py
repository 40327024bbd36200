"""The threads on which a run's pure kernels execute, and the interpreter's settings for a run."""

import gc
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from whofriends.protocol.base.jit import BatchedFunction, CallArguments
from whofriends.protocol.base.threads import get_cpu_count, thread_limit

# The result of a call that raised. The peer repeats the call, and so gets the exception itself.
CALL_FAILED = object()
# A kernel's thread needs the GIL at its start and end, and should not wait the default 5 ms.
_SWITCH_INTERVAL_S = 0.0005
_MIN_THREAD_WORK_S = 0.001
_MIN_UNBATCHED_CALL_S = 0.00005  # shorter calls spend their time passing the GIL
# Peers are many long-lived objects, which the default threshold would scan repeatedly.
_MIN_GC_THRESHOLD, _GC_OBJECTS_PER_PEER = 1_000_000, 40

type ResultParts = list[Future[Sequence[Any]] | Sequence[Any]]


class KernelPool:
    """Measured timings decide on which thread a call runs, and never its result."""

    def __init__(self, executor: ThreadPoolExecutor, thread_count: int) -> None:
        self.thread_count = thread_count
        self._executor = executor
        self._seconds_per_call: dict[object, float] = {}

    def submit_calls(self, kernel: Callable[..., Any], calls: list[CallArguments]) -> ResultParts:
        """Return the results of `calls` in consecutive parts, some of which may be futures."""
        key = getattr(kernel, "__code__", kernel)  # one entry for all closures of a function
        if key not in self._seconds_per_call:
            first = self._run_calls(key, kernel, calls[:1])
            return [first, *self.submit_calls(kernel, calls[1:])] if calls[1:] else [first]
        call_s = self._seconds_per_call[key]
        part_count = min(
            self.thread_count, len(calls), int(call_s * len(calls) / _MIN_THREAD_WORK_S)
        )
        is_too_short = call_s < _MIN_UNBATCHED_CALL_S and not isinstance(kernel, BatchedFunction)
        if self.thread_count == 1 or not part_count or is_too_short:
            return [self._run_calls(key, kernel, calls)]
        part_size = -(-len(calls) // part_count)
        return [
            self._executor.submit(self._run_calls, key, kernel, calls[start : start + part_size])
            for start in range(0, len(calls), part_size)
        ]

    def run_parts(self, function: Callable[[int], None], part_count: int) -> None:
        """Call `function(0)` to `function(part_count - 1)` in parallel, and wait for them."""
        futures = [self._executor.submit(function, part) for part in range(1, part_count)]
        function(0)
        for future in futures:
            future.result()

    def _run_calls(
        self, key: object, kernel: Callable[..., Any], calls: list[CallArguments]
    ) -> Sequence[Any]:
        start_s = time.thread_time()
        try:
            if isinstance(kernel, BatchedFunction):
                return kernel.call_batch(calls)
            return [kernel(*call) for call in calls]
        except Exception:
            return [CALL_FAILED] * len(calls)
        finally:
            self._seconds_per_call[key] = (time.thread_time() - start_s) / len(calls)


@contextmanager
def open_kernel_pool(thread_count: int | None, population: int) -> Iterator[KernelPool]:
    """Yield a pool, with the thread limit, GC threshold and switch interval set for a run."""
    with ExitStack() as stack:
        stack.callback(thread_limit.reset, thread_limit.set(thread_count))
        thresholds = gc.get_threshold()
        stack.callback(gc.set_threshold, *thresholds)
        gc.set_threshold(max(_MIN_GC_THRESHOLD, _GC_OBJECTS_PER_PEER * population), *thresholds[1:])
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        thread_count = thread_count or get_cpu_count()
        executor = ThreadPoolExecutor(thread_count, "kernel")
        stack.callback(executor.shutdown, cancel_futures=True)
        yield KernelPool(executor, thread_count)
