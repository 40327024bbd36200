"""A sweep's jobs, and the shared context with which a worker executes one."""

import os
import pickle
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from whofriends.protocol.base.errors import BadInput, RunFailed
from whofriends.sim.scenario.loader import load_scenario
from whofriends.sim.scenario.plugins import check_releases, find_plugins, list_releases
from whofriends.sim.scenario.registry import Registry
from whofriends.sim.scenario.schema import ScenarioTable
from whofriends.sim.sweeps.cache.imports import unload_modules
from whofriends.sim.sweeps.records import RunRecord
from whofriends.sim.tracebacks import describe_error
lazy from whofriends.sim.coordinator.run import RunOptions, run_scenario


class SweepJob(NamedTuple):
    """One run: a grid point and a seed."""

    cache_key: str
    point_index: int
    seed: int
    estimated_bytes: float


type CompletedJobs = Generator[tuple[SweepJob, RunRecord]]
# Yields each job once, in order of completion. Closing the generator cancels the rest.
type JobExecutor = Callable[[list[SweepJob]], CompletedJobs]


@dataclass
class SweepContext:
    """What all jobs of a sweep share. It is sent to each worker once."""

    registry: Registry
    # The scenario of each grid point. It stays pickled until the worker has set `sys.path`.
    pickled_tables: bytes
    import_roots: list[list[str]]  # by grid point
    parent_sys_path: tuple[str, ...]
    module_files: frozenset[str]
    has_user_code: bool
    working_directory: str
    plugin_releases: list[str] = field(default_factory=list)  # those that a worker must have
    thread_count: int = 1
    # On a remote worker, the directory under which the user's files were unpacked.
    bundle_root: str = ""

    def resolve_path(self, path: str) -> Path:
        """Return the location on this machine of the client's absolute `path`."""
        return Path(self.bundle_root, *Path(path).parts[1:]) if self.bundle_root else Path(path)

    def get_import_path(self, job: SweepJob) -> list[str]:
        """Return the entries that `job` needs on `sys.path`."""
        roots = (str(self.resolve_path(root)) for root in self.import_roots[job.point_index])
        return [*roots, *self.parent_sys_path]

    def run_job(self, job: SweepJob) -> RunRecord:
        """Run `job` in this process. An exception is returned as the record's `error`."""
        try:
            if self.plugin_releases:
                check_releases(self.plugin_releases, list_releases(find_plugins()), "a worker")
            table = self._tables[job.point_index] | {"seed": job.seed}
            scenario = load_scenario(table, {}, self.registry, self.resolve_path)
            scenario = msgspec.structs.replace(scenario, source=scenario.name)
            start_time = time.perf_counter()
            result = run_scenario(scenario, self.registry, RunOptions(self.thread_count))
        except Exception as error:
            cause = str(error) if isinstance(error, BadInput | RunFailed) else describe_error(error)
            if self.bundle_root:
                cause = cause.replace(self.bundle_root + os.sep, os.sep)
            return RunRecord(error=cause, is_bad_input=isinstance(error, BadInput))
        return RunRecord(
            figures=result.figures,
            headline=result["headline"],
            notes=result["notes"],
            seconds=time.perf_counter() - start_time,
        )

    def unload_user_code(self) -> None:
        """Discard the user's modules and functions, so that the next job loads new copies."""
        if self.has_user_code:
            unload_modules({str(self.resolve_path(file)) for file in self.module_files})
            vars(self).pop("_tables", None)

    @cached_property
    def _tables(self) -> list[ScenarioTable]:
        return pickle.loads(self.pickled_tables)
