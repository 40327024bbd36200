"""The entry point of a worker process: read a context and then jobs, and write their records."""

import gc
import os
import pickle
import sys
import threading
from itertools import count
from queue import SimpleQueue
from typing import BinaryIO, cast

from whofriends.sim.sweeps.executors.context import SweepContext, SweepJob

type _RequestQueue = SimpleQueue[SweepContext | SweepJob]


def serve_jobs() -> None:
    """Run the jobs that arrive on standard input, until it is closed."""
    request_pipe, reply_pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # A protocol's own input and output must not use the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: _RequestQueue = SimpleQueue()
    threading.Thread(target=_read_requests, args=(request_pipe, requests), daemon=True).start()
    context = cast(SweepContext, requests.get())
    initial_sys_path = list(sys.path)
    for job_index in count():
        job = cast(SweepJob, requests.get())
        sys.path[:] = initial_sys_path + context.get_import_path(job)
        record = context.run_job(job)
        sys.stdout.flush()
        pickle.dump(record, reply_pipe)
        reply_pipe.flush()
        # Module state would make a result depend on the jobs that its process ran before.
        context.unload_user_code()
        gc.collect()
        if job_index == 0:
            gc.freeze()  # later collections skip Numba's objects


def _read_requests(pipe: BinaryIO, requests: _RequestQueue) -> None:
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        # The parent has exited, so the current job's record would never be stored.
        os._exit(0)


if __name__ == "__main__":
    serve_jobs()
