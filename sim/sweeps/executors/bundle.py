"""A sweep's context and input files, as they are sent to a Dask worker and unpacked there."""

import shutil
import tempfile
import threading
import weakref
from dataclasses import replace

from whofriends.protocol.base.errors import RunFailed
from whofriends.sim.sweeps.cache.hashing import hash_simulator_source
from whofriends.sim.sweeps.executors.context import SweepContext, SweepJob
from whofriends.sim.sweeps.executors.process import SweepWorkerProcess, WorkerExitedError
from whofriends.sim.sweeps.records import RunRecord


class JobBundle:
    """Runs jobs on a Dask worker, in child processes.

    The worker's threads therefore share no GIL, a crash fails one job, and no user module stays
    loaded for the next sweep. The processes and the unpacked files are removed when Dask releases
    the bundle, which it also does if the client is killed.
    """

    def __init__(self, context: SweepContext, files: dict[str, bytes], source_hash: str) -> None:
        self._context = context
        self._files = files
        self._source_hash = source_hash
        self._lock = threading.Lock()
        self._local_context: SweepContext | None = None
        self._idle_processes: list[SweepWorkerProcess] = []

    def __reduce__(self) -> tuple[type[JobBundle], tuple[object, ...]]:
        return JobBundle, (self._context, self._files, self._source_hash)

    def run_job(self, job: SweepJob, scratch_directory: str) -> RunRecord:
        """Run `job` and return its record. Raise `RunFailed` if the simulator's source differs."""
        with self._lock:
            context = self._local_context or self._unpack_files(scratch_directory)
            self._local_context = context
            idle_processes = self._idle_processes
            process = idle_processes.pop() if idle_processes else SweepWorkerProcess(context)
        try:
            record = process.run_job(job)
        except WorkerExitedError as error:
            process.close()
            return RunRecord(error=str(error))
        idle_processes.append(process)
        return record

    def _unpack_files(self, scratch_directory: str) -> SweepContext:
        if hash_simulator_source() != self._source_hash:
            raise RunFailed(
                "a worker's whofriends differs from the client's: install the same version on all"
            )
        root = tempfile.mkdtemp(prefix="whofriends-", dir=scratch_directory)
        weakref.finalize(self, _release_resources, self._idle_processes, root)
        context = replace(self._context, bundle_root=root, parent_sys_path=())
        context.resolve_path(context.working_directory).mkdir(parents=True, exist_ok=True)
        for client_path, content in self._files.items():
            path = context.resolve_path(client_path)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return context


def _release_resources(processes: list[SweepWorkerProcess], root: str) -> None:
    for process in processes:
        process.close()
    shutil.rmtree(root, ignore_errors=True)
