"""Execution on this machine, with admission control by available memory."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from whofriends.protocol.base.threads import get_cpu_count
from whofriends.sim.scenario.limits import get_available_memory
from whofriends.sim.sweeps.executors.context import CompletedJobs, SweepContext, SweepJob
from whofriends.sim.sweeps.executors.process import SweepWorkerProcess, WorkerExitedError
from whofriends.sim.sweeps.records import RunRecord

_RESERVED_BYTES = 200e6  # for the rest of the machine
_POLL_INTERVAL_S = 0.1
_PREEMPTED_GROWTH_FACTOR = 1.5  # a preempted job had not reached its peak memory


def run_locally(
    context: SweepContext, process_count: int | None, jobs: list[SweepJob]
) -> CompletedJobs:
    """Run `jobs` in up to `process_count` processes, and yield each with its record.

    The default is one process per core. Cores without a process become kernel threads.
    """
    if process_count is None:
        core_count = get_cpu_count()
        memory_limit = int(get_available_memory() // min(job.estimated_bytes for job in jobs))
        process_count = max(1, min(core_count, len(jobs), memory_limit))
        context.thread_count = core_count // process_count
    # User code always runs in a new process, since this one may have stale modules loaded.
    if process_count == 1 and not context.has_user_code:
        yield from ((job, context.run_job(job)) for job in jobs)
    else:
        yield from ProcessPool(context, process_count, get_available_memory).run_jobs(jobs)


@dataclass
class _Attempt:
    job: SweepJob
    process: SweepWorkerProcess
    is_exclusive: bool  # no other job has run at the same time
    is_preempted: bool = False


class ProcessPool:
    """Starts a job only if its memory requirement is available.

    The requirement is the larger of the job's estimate and the peak observed for its grid point.
    If memory still runs low, the newest job is preempted and requeued.
    """

    def __init__(
        self, context: SweepContext, process_count: int, get_available_bytes: Callable[[], float]
    ) -> None:
        self._context = context
        self._process_count = process_count
        self._get_available_bytes = get_available_bytes
        self._queue: deque[SweepJob] = deque()
        self._attempts: dict[Future[RunRecord], _Attempt] = {}
        self._idle_processes: list[SweepWorkerProcess] = []
        self._peak_bytes: defaultdict[int, float] = defaultdict(float)  # by grid point

    def run_jobs(self, jobs: Iterable[SweepJob]) -> CompletedJobs:
        """Yield each of `jobs` with its record. No process outlives the generator."""
        self._queue.extend(jobs)
        threads = ThreadPoolExecutor(self._process_count)
        try:
            self._admit_jobs(threads)
            while self._attempts:
                done, _ = wait(self._attempts, _POLL_INTERVAL_S, FIRST_COMPLETED)
                self._monitor_memory()
                completed = [pair for future in done for pair in self._finish_attempt(future)]
                # Admit first, so that no process is idle while the caller stores the records.
                self._admit_jobs(threads)
                yield from completed
        finally:
            busy_processes = [attempt.process for attempt in self._attempts.values()]
            processes = self._idle_processes + busy_processes
            for process in processes:
                process.kill()
            threads.shutdown()
            for process in processes:
                process.close()

    def _admit_jobs(self, threads: ThreadPoolExecutor) -> None:
        idle_processes = self._idle_processes
        while self._queue and len(self._attempts) < self._process_count:
            if not self._has_memory_for(self._queue[0]):
                while idle_processes:  # these use memory too
                    idle_processes.pop().close()
                if self._attempts:
                    return
            job = self._queue.popleft()
            for attempt in self._attempts.values():
                attempt.is_exclusive = False
            process = idle_processes.pop() if idle_processes else SweepWorkerProcess(self._context)
            attempt = _Attempt(job, process, is_exclusive=not self._attempts)
            self._attempts[threads.submit(process.run_job, job)] = attempt

    def _get_required_bytes(self, job: SweepJob) -> float:
        return max(job.estimated_bytes, self._peak_bytes[job.point_index])

    def _has_memory_for(self, job: SweepJob) -> bool:
        committed_bytes = sum(
            max(0, self._get_required_bytes(attempt.job) - attempt.process.get_resident_bytes())
            for attempt in self._attempts.values()
        )
        reused_bytes = self._idle_processes[-1].get_resident_bytes() if self._idle_processes else 0
        required_bytes = self._get_required_bytes(job) - reused_bytes + committed_bytes
        return required_bytes <= self._get_available_bytes() - _RESERVED_BYTES

    def _monitor_memory(self) -> None:
        for attempt in self._attempts.values():
            index, resident_bytes = attempt.job.point_index, attempt.process.get_resident_bytes()
            self._peak_bytes[index] = max(self._peak_bytes[index], resident_bytes)
        running = [attempt for future, attempt in self._attempts.items() if not future.done()]
        is_memory_low = len(running) > 1 and self._get_available_bytes() < _RESERVED_BYTES
        if is_memory_low and not any(attempt.is_preempted for attempt in running):
            newest = running[-1]
            newest.is_preempted = True
            newest.process.kill()
            self._peak_bytes[newest.job.point_index] *= _PREEMPTED_GROWTH_FACTOR

    def _finish_attempt(self, future: Future[RunRecord]) -> Iterator[tuple[SweepJob, RunRecord]]:
        """Yield the job and its record, or nothing if the job is requeued."""
        attempt = self._attempts.pop(future)
        try:
            yield attempt.job, future.result()
        except WorkerExitedError as error:
            attempt.process.close()
            if attempt.is_preempted:
                self._queue.appendleft(attempt.job)
            elif attempt.is_exclusive:
                yield attempt.job, RunRecord(error=str(error))
            else:
                # Concurrent jobs may have exhausted the memory, so retry it exclusively.
                self._queue.append(attempt.job._replace(estimated_bytes=math.inf))
        else:
            if attempt.is_preempted:
                attempt.process.close()
            else:
                self._idle_processes.append(attempt.process)
