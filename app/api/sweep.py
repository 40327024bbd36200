"""`whofriends.sweep`."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

lazy from distributed import Client
lazy from distributed.deploy import Cluster

from whofriends.api.replay import format_sweep_replay
from whofriends.api.run import FunctionOrReference
from whofriends.protocol.base.errors import BadInput
from whofriends.registry import REGISTRY
from whofriends.sim.results.storage import lock_output_directory
from whofriends.sim.scenario.loader import ScenarioSource
from whofriends.sim.scenario.overrides import merge_overrides
from whofriends.sim.sweeps.cache.store import SweepStore
from whofriends.sim.sweeps.executors.cluster import connect_client, run_on_cluster
from whofriends.sim.sweeps.executors.local import run_locally
from whofriends.sim.sweeps.grid import ParameterGrid
from whofriends.sim.sweeps.plan import plan_sweep
from whofriends.sim.sweeps.progress import SweepProgress
from whofriends.sim.sweeps.result import SweepResult
from whofriends.sim.sweeps.runner import execute_plan

_MAX_PROCESSES = 1024

type _PathLike = str | os.PathLike[str]


def sweep(
    scenario: ScenarioSource,
    *,
    vary: Mapping[str, Any] | None = None,
    seeds: int | Iterable[int] = 5,
    set: Mapping[str, Any] | None = None,
    protocol: FunctionOrReference | None = None,
    score: FunctionOrReference | None = None,
    script: FunctionOrReference | None = None,
    files: Iterable[_PathLike] = (),
    out: _PathLike | None = None,
    overwrite: bool = False,
    processes: int | None = None,
    cluster: "str | Cluster | Client | None" = None,  # noqa: UP037 (help() must not import Dask)
    progress: bool | None = None,
) -> SweepResult:
    """Run `scenario` with every combination of the values in `vary`, once per seed.

    `vary` maps a dotted key to its values, or a name to named cases that each set several keys.
    `seeds` is a list, or a count of consecutive seeds from the scenario's. `files` are the paths
    that your code opens by itself. With `out`, each run is stored on completion and the same call
    resumes. `cluster` is a Dask scheduler's address, a cluster or a client.

    Raise `BadInput` before the first run. Runs that fail are in the result's `failures`.
    """
    files = [files] if isinstance(files, str | os.PathLike) else list(files)
    _check_process_count(processes, has_cluster=cluster is not None)
    _check_output_options(out, overwrite, files)
    grid = ParameterGrid(vary or {}, merge_overrides(set, protocol, score=score, script=script))
    plan = plan_sweep(scenario, grid, seeds, files, REGISTRY)
    display = SweepProgress(progress)
    with ExitStack() as stack:
        store = None
        if out is not None:
            store = SweepStore(stack.enter_context(lock_output_directory(Path(out))))
        run_jobs = partial(run_locally, plan.context, processes)
        if cluster is not None:
            client = stack.enter_context(connect_client(cluster))
            run_jobs = partial(
                run_on_cluster, client, plan.context, plan.inputs.files, display.print_notice
            )
        if store and (archive := store.begin_sweep(plan.manifest, plan.scenario_toml, overwrite)):
            display.print_notice(
                f"The grid or its inputs changed. The previous tables are now in {archive}."
            )
        return execute_plan(plan, run_jobs, partial(format_sweep_replay, scenario), store, display)


def _check_process_count(processes: int | None, *, has_cluster: bool) -> None:
    if processes is not None and has_cluster:
        raise BadInput("--processes has no effect with --cluster; set the workers' --nthreads")
    if processes is not None and processes not in range(1, _MAX_PROCESSES + 1):
        raise BadInput(f"--processes must be from 1 to {_MAX_PROCESSES}, got {processes!r}")


def _check_output_options(
    out: _PathLike | None, overwrite: bool, input_paths: Iterable[_PathLike]
) -> None:
    if out is None:
        if overwrite:
            raise BadInput("--overwrite has no effect without --out")
    elif any(Path(out).resolve().is_relative_to(Path(path).resolve()) for path in input_paths):
        raise BadInput(
            f"{out}: is inside a --file directory, so the results would count as an input"
        )
