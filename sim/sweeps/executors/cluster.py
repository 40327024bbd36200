"""Execution on a dask.distributed cluster."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

lazy from distributed import Client, Future, KilledWorker, as_completed, get_worker
lazy from distributed.deploy import Cluster

from whofriends.protocol.base.errors import BadInput, RunFailed
from whofriends.sim.sweeps.cache.hashing import hash_simulator_source
from whofriends.sim.sweeps.executors.bundle import JobBundle
from whofriends.sim.sweeps.executors.context import CompletedJobs, SweepContext, SweepJob
from whofriends.sim.sweeps.records import RunRecord

_CONNECT_TIMEOUT_S = 5
_MAX_TASKS_IN_FLIGHT = 2000  # the scheduler slows down with many more
_MAX_ATTEMPTS = 2


@contextmanager
def connect_client(cluster: str | Cluster | Client) -> Iterator[Client]:
    """Yield a client for `cluster`. A `Client` that is passed in is left open.

    Raise `BadInput` if Dask is not installed or the scheduler is unreachable.
    """
    try:
        import distributed
    except ImportError:
        raise BadInput("a cluster needs Dask: pip install 'whofriends[cluster]'") from None
    if isinstance(cluster, distributed.Client):
        yield cluster
        return
    if not cluster:
        raise BadInput("cluster: expected a scheduler's address, such as tcp://127.0.0.1:8786")
    try:
        client = Client(cluster, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise BadInput(f"cannot reach a Dask scheduler at {cluster}: {error}") from None
    with client:
        yield client


def run_on_cluster(
    client: Client,
    context: SweepContext,
    input_files: Iterable[Path],
    print_notice: Callable[[str], None],
    jobs: list[SweepJob],
) -> CompletedJobs:
    """Upload `input_files`, run `jobs`, and yield each with its record.

    Raise `RunFailed` if the cluster fails for a reason other than a worker's death.
    """
    if not client.nthreads():
        print_notice("The cluster has no workers yet. Waiting for one.")
    files = {str(path): path.read_bytes() for path in input_files}
    bundle_future = _upload_bundle(client, JobBundle(context, files, hash_simulator_source()))
    queued_jobs, completed_futures = iter(jobs), as_completed(loop=client.loop)
    in_flight: dict[Future, tuple[SweepJob, int]] = {}

    def submit_job(job: SweepJob, attempt: int) -> None:
        # Field by field, since Dask traverses and rebuilds named tuples.
        future = client.submit(_run_job, bundle_future, *job, pure=False)
        in_flight[future] = job, attempt
        completed_futures.add(future)

    try:
        for job in islice(queued_jobs, _MAX_TASKS_IN_FLIGHT):
            submit_job(job, 1)
        for future in completed_futures:
            job, attempt = in_flight.pop(future)
            try:
                record = future.result()
            except KilledWorker:
                # Dask fails every task assigned to a dead worker, not only the one that caused it.
                if attempt < _MAX_ATTEMPTS:
                    submit_job(job, attempt + 1)
                    continue
                record = RunRecord(error="every Dask worker that was assigned this run died")
            except Exception as error:
                raise RunFailed(f"the cluster stopped the sweep: {error}") from error
            future.release()
            if next_job := next(queued_jobs, None):
                submit_job(next_job, 1)
            yield job, record
    finally:
        for future in (*in_flight, bundle_future):
            future.release()


def _upload_bundle(client: Client, bundle: JobBundle) -> Future:
    """Use a task and not `scatter`, so that the scheduler can replace a dead worker's copy."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_copy_bundle, bundle, pure=False)


def _copy_bundle(bundle: JobBundle) -> JobBundle:
    # Dask retains a task's arguments for a while, and they must not keep the processes alive.
    return copy.copy(bundle)


def _run_job(
    bundle: JobBundle, cache_key: str, point_index: int, seed: int, estimated_bytes: float
) -> RunRecord:
    job = SweepJob(cache_key, point_index, seed, estimated_bytes)
    return bundle.run_job(job, get_worker().local_directory)
