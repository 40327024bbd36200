"""The parent's handle to a worker process.

A worker is a new interpreter that exchanges pickles over pipes. Unlike `multiprocessing`, this
neither imports the caller's script again nor forks a multithreaded process.
"""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from whofriends.sim.sweeps.executors.context import SweepContext, SweepJob
from whofriends.sim.sweeps.records import RunRecord

_THREAD_COUNT_VARIABLES = (
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class WorkerExitedError(Exception):
    """A worker process exited before it returned its job's record."""


class SweepWorkerProcess:
    """A child process that runs one job at a time, and exits when its parent does."""

    def __init__(self, context: SweepContext) -> None:
        self._unsent_messages = [context]
        self._child = subprocess.Popen(
            # -P: a user's random.py in the working directory must not shadow the standard one.
            [sys.executable, "-P", "-m", "whofriends.sim.sweeps.executors.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=context.resolve_path(context.working_directory),
            env=os.environ | dict.fromkeys(_THREAD_COUNT_VARIABLES, str(context.thread_count)),
            # Ctrl-C then signals only the parent, which kills its workers.
            start_new_session=True,
        )

    def run_job(self, job: SweepJob) -> RunRecord:
        """Block until `job` finishes and return its record, or raise `WorkerExitedError`."""
        child = self._child
        assert child.stdin and child.stdout
        try:
            for message in (*self._unsent_messages, job):
                pickle.dump(message, child.stdin)
            self._unsent_messages = []
            child.stdin.flush()
            return pickle.load(child.stdout)
        except EOFError, OSError, pickle.UnpicklingError:
            raise WorkerExitedError(_describe_exit(child.wait())) from None

    def get_resident_bytes(self) -> int:
        """Return the resident set size, or 0 if the process has exited."""
        try:
            return psutil.Process(self._child.pid).memory_info().rss
        except psutil.Error:
            return 0

    def kill(self) -> None:
        """Kill the process. A thread that is in `run_job` gets `WorkerExitedError`."""
        self._child.kill()

    def close(self) -> None:
        """Kill the process, close its pipes and wait for it."""
        with suppress(OSError), self._child:
            self.kill()


def _describe_exit(return_code: int) -> str:
    if return_code >= 0:
        return f"the worker process exited with status {return_code}"
    number = -return_code
    hint = ", possibly for lack of memory" if number == signal.SIGKILL else ""
    return f"the worker process was killed by signal {number} ({signal.strsignal(number)}){hint}"
