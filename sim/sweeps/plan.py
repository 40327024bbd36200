"""Planning of a sweep: validate every grid point, and compute each run's cache key."""

import os
import pickle
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.coordinator.run import RunOptions, load_engine
from whofriends.sim.scenario.limits import estimate_peak_memory
from whofriends.sim.scenario.loader import ScenarioSource, add_error_context, load_scenario
from whofriends.sim.scenario.registry import Registry
from whofriends.sim.scenario.schema import Scenario
from whofriends.sim.sweeps.cache.hashing import InputHasher, hash_inputs
from whofriends.sim.sweeps.cache.pickling import pickle_for_worker
from whofriends.sim.sweeps.executors.context import SweepContext, SweepJob
from whofriends.sim.sweeps.grid import GridPoint, ParameterGrid
from whofriends.sim.sweeps.records import SweepManifest


@dataclass(frozen=True)
class SweepPlan:
    """A validated sweep. `jobs` is in execution order, with one job per distinct cache key."""

    points: list[GridPoint]
    jobs: list[SweepJob]
    context: SweepContext
    inputs: InputHasher
    manifest: SweepManifest
    scenario_toml: str  # of the first point


def plan_sweep(
    source: ScenarioSource,
    grid: ParameterGrid,
    seeds: int | Iterable[int],
    extra_paths: Iterable[str | os.PathLike[str]],
    registry: Registry,
) -> SweepPlan:
    """Return the plan for running `source` at every point of `grid` with each of `seeds`.

    `extra_paths` are hashed as inputs too. Raise `BadInput` if any point or seed is invalid.
    """
    points = list(grid.iter_points())
    first = _load_point(source, points[0], registry)
    seeds = grid.resolve_seeds(seeds, first.seed)
    for seed in {min(seeds), max(seeds)} - {first.seed}:
        load_scenario(first.to_table(), {"seed": seed}, registry)
    scenarios = [first, *(_load_point(source, point, registry) for point in points[1:])]
    inputs = InputHasher(extra_paths)
    try:
        hashes = [inputs.hash_scenario(scenario) for scenario in scenarios]
        pickled_tables = pickle_for_worker([scenario.to_table() for scenario in scenarios])
    except (pickle.PicklingError, TypeError) as error:
        cause = f"the scenario's functions or data cannot be sent to another process: {error}"
        raise BadInput(cause) from None
    context = SweepContext(
        registry,
        pickled_tables=pickled_tables,
        import_roots=[scenario_hash.import_roots for scenario_hash in hashes],
        parent_sys_path=tuple(sys.path),
        module_files=frozenset(map(str, inputs.module_files)),
        has_user_code=inputs.has_user_code,
        plugin_releases=sorted(inputs.plugin_releases),
        working_directory=os.getcwd(),
    )
    jobs = [
        SweepJob(hash_inputs(hashes[index].digest, seed), index, seed, required_bytes)
        for index, required_bytes in enumerate(map(estimate_peak_memory, scenarios))
        for seed in seeds
    ]
    keys = [job.cache_key for job in jobs]
    manifest = SweepManifest(name=first.name, varied=grid.varied, seeds=seeds, runs=keys)
    return SweepPlan(
        points, _order_jobs(jobs, len(seeds)), context, inputs, manifest, first.to_toml()
    )


def _order_jobs(jobs: list[SweepJob], seed_count: int) -> list[SweepJob]:
    """Order by seed, so that an interrupted sweep covers all points and the ETA is stable."""
    ordered = (job for seed_index in range(seed_count) for job in jobs[seed_index::seed_count])
    # Equivalent values, such as "1s" and "1000ms", share one cache key and one run.
    return list({job.cache_key: job for job in ordered}.values())


def _load_point(source: ScenarioSource, point: GridPoint, registry: Registry) -> Scenario:
    try:
        scenario = load_scenario(source, point.overrides, registry)
        with add_error_context(scenario.source):
            load_engine(scenario, registry, RunOptions())
    except BadInput as error:
        if not point.labels:
            raise
        raise BadInput(f"{error} (with {point})") from error.__cause__
    return scenario
