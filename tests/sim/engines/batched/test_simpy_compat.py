"""What the default engine assumes of SimPy's private attributes."""

import inspect
import re

import pytest
import simpy

from whofriends.sim.engines.batched.simpy_compat import TaskEnvironment, TaskProcess, resume_process
from whofriends.sim.runtime.ready_queue import ReadyQueue


class RecordingTable:
    def __init__(self):
        self.results = []

    def finish_task(self, task, result):
        self.results.append(result)

    def fail_task(self, task, error):
        return RuntimeError(error)


def start_process(function):
    environment, table = TaskEnvironment(), RecordingTable()
    pause = ReadyQueue(environment.resume_event).pause
    process = TaskProcess(environment, table, 0, 0, function(environment, pause))
    return process, environment, table


def test_process_runs_to_each_await_and_reports_its_result_without_events():
    active = []

    async def run_steps(environment, pause):
        active.append(environment.active_process)
        await pause
        return 7

    process, environment, table = start_process(run_steps)
    resume_process(process, environment.resume_event)
    assert isinstance(process, simpy.Process) and active == [process] and not table.results
    resume_process(process, environment.resume_event)
    assert table.results == [7]
    assert environment.peek() == float("inf") and not environment.resume_event.callbacks


def test_exception_is_passed_to_the_table():
    async def divide_by_zero(environment, pause):
        return 1 / 0

    process, environment, _ = start_process(divide_by_zero)
    with pytest.raises(RuntimeError, match="division by zero"):
        resume_process(process, environment.resume_event)


def test_resume_uses_only_the_attributes_that_a_task_has():
    used = set(re.findall(r"self\.(\w+)", inspect.getsource(resume_process)))
    assert used == {*TaskProcess.__slots__, "_resume"}
