import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from whofriends import BadInput, RunFailed

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(project, tmp_path_factory):
    """A scheduler's address, its two workers, and their directory, which is outside the project."""
    from distributed import Client

    cluster_directory = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:

        def start_dask(*arguments):
            command = [
                sys.executable,
                "-m",
                "dask",
                *arguments,
                *LOOPBACK,
                "--scheduler-file",
                "scheduler.json",
            ]
            process = stack.enter_context(subprocess.Popen(command, cwd=cluster_directory))
            stack.callback(process.kill)
            return process

        start_dask("scheduler", "--port", "0")
        scheduler_file = cluster_directory / "scheduler.json"
        project.wait_until(
            lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}")
        )
        options = ("--no-nanny", "--nthreads", "1", "--local-directory", str(cluster_directory))
        workers = [start_dask("worker", *options) for _ in range(2)]
        address = json.loads(scheduler_file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers, cluster_directory


@pytest.mark.slow
@pytest.mark.cluster
def test_cluster_results_match_single_runs_despite_killed_worker(
    project, cluster, assert_matches_single_runs, monkeypatch
):
    address, workers, cluster_directory = cluster
    assert_matches_single_runs(project.run_sweep(cluster=address, out=None).runs)
    pids, _, _, files = map(set, zip(*project.logged_runs, strict=True))
    # The scheduler may assign all jobs to one worker. Either way, processes are reused.
    assert len(pids) <= 2
    assert all(file.startswith(str(cluster_directory)) for file in files), (
        "the files were not uploaded"
    )
    project.wait_until(lambda: not any(psutil.Process(worker.pid).children() for worker in workers))
    project.wait_until(lambda: not any(map(os.path.exists, files)))

    project.log.unlink()
    project.pause_file.touch()
    with ThreadPoolExecutor(1) as thread:
        sweep = thread.submit(project.run_sweep, cluster=address)
        try:
            project.wait_until(lambda: len(project.logged_runs) >= 4 or sweep.done())
            paused_process = psutil.Process(int(project.logged_runs[3].pid))
            next(worker for worker in workers if worker.pid == paused_process.ppid()).kill()
        finally:
            project.pause_file.unlink()
        assert_matches_single_runs(sweep.result().runs)
    assert len(project.logged_runs) > 8, "the killed worker had no job"

    monkeypatch.setattr(
        "whofriends.sim.sweeps.executors.cluster.hash_simulator_source", lambda: "another release"
    )
    with pytest.raises(RunFailed, match="install the same"):
        project.run_sweep(cluster=address, out=None)


def test_unreachable_scheduler_is_bad_input(project, monkeypatch):
    monkeypatch.setattr("whofriends.sim.sweeps.executors.cluster._CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(BadInput, match="cannot reach a Dask scheduler"):
            project.run_sweep(cluster=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert not project.out.exists()
