"""Execution of a plan: reuse the cached runs, execute the others, and store each on completion."""

from collections.abc import Callable
from contextlib import closing

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.sweeps.cache.store import SweepStore
from whofriends.sim.sweeps.executors.context import JobExecutor
from whofriends.sim.sweeps.grid import Overrides
from whofriends.sim.sweeps.plan import SweepPlan
from whofriends.sim.sweeps.progress import SweepProgress
from whofriends.sim.sweeps.result import SweepResult


def execute_plan(
    plan: SweepPlan,
    run_jobs: JobExecutor,
    format_replay: Callable[[Overrides], str],
    store: SweepStore | None,
    progress: SweepProgress,
) -> SweepResult:
    """Run the jobs of `plan` that have no successful record in `store`, and return the result.

    `format_replay` returns the command that repeats a run. Raise `BadInput` if every run rejected
    its input, and `RunFailed` if an input changes or a record cannot be stored.
    """
    records = dict(store.cached_records) if store else {}
    if records:
        progress.print_notice(
            f"Resuming: {len(records):,} of {len(plan.jobs):,} runs are stored already."
        )
    if pending_jobs := [job for job in plan.jobs if job.cache_key not in records]:
        plan.inputs.delete_bytecode()
        with (
            progress.show_bar(len(records), len(plan.jobs)) as count_run,
            closing(run_jobs(pending_jobs)) as completed_jobs,
        ):
            for job, record in completed_jobs:
                plan.inputs.check_unchanged()
                point = plan.points[job.point_index]
                record.setting, record.seed = point.labels, job.seed
                if record.error is not None:
                    record.replay = format_replay(point.overrides | {"seed": job.seed})
                if store:
                    store.write_record(job.cache_key, record)
                records[job.cache_key] = record
                count_run(record.error is not None)
    if all(record.is_bad_input for record in records.values()):
        raise BadInput(records[plan.jobs[0].cache_key].error)
    directory = store.path if store else None
    result = SweepResult.from_records(plan.manifest, records, plan.scenario_toml, directory)
    if store:
        store.write_tables(result.runs, result.means())
    return result
