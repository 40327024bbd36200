"""Admission control of the process pool, with fake processes and simulated memory."""

import threading

import pytest

from whofriends.sim.sweeps.executors import local
from whofriends.sim.sweeps.executors.context import SweepJob
from whofriends.sim.sweeps.executors.process import WorkerExitedError
from whofriends.sim.sweeps.records import RunRecord

GB = 1e9


class FakeMachine:
    """Each job uses `job_bytes`, and lasts until the pool has polled memory 40 times."""

    def __init__(self, total_bytes, job_bytes, should_crash=lambda job, running_count: False):
        self.total_bytes, self.job_bytes, self.should_crash = total_bytes, job_bytes, should_crash
        self.processes, self.concurrency_samples, self.kill_count, self.poll_count = [], [], 0, 0

    def get_available_bytes(self):
        return self.total_bytes - self.job_bytes * self.running_count

    @property
    def running_count(self):
        return sum(process.is_busy for process in self.processes)


class FakeProcess:
    def __init__(self, machine):
        self.machine, self.is_busy, self.killed = machine, False, threading.Event()
        machine.processes.append(self)

    def run_job(self, job):
        machine, self.is_busy = self.machine, True
        last_poll = machine.poll_count + 40
        try:
            while machine.poll_count < last_poll:
                if self.killed.wait(0.001):
                    machine.kill_count += 1
                    raise WorkerExitedError("killed")
                machine.concurrency_samples.append(machine.running_count)
                if machine.should_crash(job, machine.running_count):
                    raise WorkerExitedError("crashed")
            return RunRecord()
        finally:
            self.is_busy = False

    def get_resident_bytes(self):
        self.machine.poll_count += 1
        return self.machine.job_bytes * self.is_busy

    def kill(self):
        self.killed.set()

    close = kill


@pytest.fixture
def collect_errors(monkeypatch):
    monkeypatch.setattr(local, "SweepWorkerProcess", FakeProcess)
    monkeypatch.setattr(local, "_POLL_INTERVAL_S", 0.002)

    def run_jobs(machine, estimated_bytes):
        jobs = [SweepJob(str(seed), 0, seed, estimated_bytes) for seed in range(8)]
        completed = list(local.ProcessPool(machine, 4, machine.get_available_bytes).run_jobs(jobs))
        assert sorted(job.seed for job, _ in completed) == list(range(8))
        return {job.seed: record.error for job, record in completed if record.error}

    return run_jobs


@pytest.mark.parametrize(
    ("total_bytes", "max_concurrency"), [(100 * GB, 4), (7 * GB, 2), (3.1 * GB, 1)]
)
def test_concurrency_is_limited_by_memory_estimates(collect_errors, total_bytes, max_concurrency):
    machine = FakeMachine(total_bytes, job_bytes=3 * GB)
    assert not collect_errors(machine, estimated_bytes=3 * GB)
    assert (max(machine.concurrency_samples), machine.kill_count) == (max_concurrency, 0)


def test_jobs_that_exceed_their_estimate_are_preempted_and_requeued(collect_errors):
    machine = FakeMachine(7 * GB, job_bytes=3 * GB)
    assert not collect_errors(machine, estimated_bytes=0.1 * GB)
    assert 1 <= machine.kill_count <= 3
    assert machine.concurrency_samples[-1] <= 2


def test_crash_fails_a_job_only_when_it_ran_exclusively(collect_errors):
    def should_crash(job, running_count):
        return job.seed == 5 or (job.seed == 1 and running_count > 1)

    assert collect_errors(FakeMachine(100 * GB, GB, should_crash), estimated_bytes=GB) == {
        5: "crashed"
    }
