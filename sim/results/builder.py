"""Building a `Result` from the snapshot of a finished run."""

import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.sim.results.records import sort_records
from whofriends.sim.results.result import Result
from whofriends.sim.results.scoring import Scorer, decode_outputs
from whofriends.sim.results.snapshot import RunSnapshot
from whofriends.sim.results.summary import build_summary
from whofriends.sim.results.tables import TableBuilder
from whofriends.sim.worlds.base import Score


def build_result(run: RunSnapshot, scorer: Scorer, final: Score, *, with_links: bool) -> Result:
    """Score the stages of `run` and return its result. `final` holds the metrics at its end.

    Raise `RunFailed` if the outputs of a stage are invalid, or the `score` function fails on them.
    """
    final_evaluation = scorer.evaluate_outputs(run.outputs, run.masks)._replace(score=final)
    stages = {
        stage: scorer.evaluate_outputs(outputs, run.masks, stage)
        for stage, outputs in run.stage_outputs.items()
    }
    records = {name: sort_records(run.records[name]) for name in sorted(run.records)}
    tables = TableBuilder(
        run.world,
        run.masks,
        stages | {"final": final_evaluation},
        run.timeline,
        run.peer_timeline,
        records,
        dict(run.engine_tables),
        run.groups.get_masks(),
        _get_setup_columns(run),
    )
    summary = build_summary(run, final_evaluation, stages, records)
    if with_links and not run.world.has_links:
        summary["notes"].append(
            "The links table is empty: this world does not treat outputs as overlay links."
        )
    outputs = (
        decode_outputs(run.outputs) if final_evaluation.error else final_evaluation.valid_outputs
    )
    return Result(summary, run.scenario.to_toml, tables.list_tables, outputs, with_links)


def _get_setup_columns(run: RunSnapshot) -> dict[str, Array]:
    """Return the columns of the `peers` table that come from groups, topology and attacks."""
    columns = run.groups.get_peer_columns()
    if run.topology:
        columns |= run.topology.get_peer_columns()
    if attacks := run.adversary.active_groups:
        columns["victim"] = run.masks.honest & np.any([attack.is_victim for attack in attacks], 0)
    return columns
