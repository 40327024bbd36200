"""The summary of a finished run."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from whofriends.peers.api.settings import RunContext
from whofriends.protocol.base.version import FORMAT_VERSION, VERSION
from whofriends.sim.faults.churn import ChurnSettings
from whofriends.sim.results.coverage import count_stage_outputs, get_headline_keys, get_scored_mask
from whofriends.sim.results.digest import compute_digest
from whofriends.sim.results.fault_counts import count_faults, describe_inactive_faults
from whofriends.sim.results.records import RecordSeries, summarise_records
from whofriends.sim.results.scoring import Evaluation
from whofriends.sim.results.snapshot import RunSnapshot
from whofriends.sim.worlds.base import PeerMasks, Score

_PERCENTILES = {"min": 0, "p5": 5, "median": 50, "p95": 95, "max": 100}


def build_summary(
    run: RunSnapshot,
    final: Evaluation,
    stages: Mapping[str, Evaluation],
    records: Mapping[str, RecordSeries],
) -> dict[str, Any]:
    """Return the content of `summary.json`, given the evaluations of the end and of each stage."""
    scenario, world = run.scenario, run.world
    fault_counts = count_faults(run)
    headline_keys = get_headline_keys(world, final.score)
    entries = {
        "format": FORMAT_VERSION,
        "version": VERSION,
        "name": scenario.name,
        "seed": scenario.seed,
        "engine": scenario.engine,
        "digest": compute_digest(run.outputs),
        "time_ms": run.time_ms,
        "headline": headline_keys,
        "peers.total": world.size,
        **final.score.overall,
        "peers.with_output": np.count_nonzero(final.has_output),
        "peers.unfinished": run.unfinished_program_count,
        **_summarise_stages(run, final, stages),
        **_get_expected_metrics(run, fault_counts),
        **_compute_percentiles(final, run.masks, headline_keys),
        **summarise_records(records, run.masks.honest, run.groups.get_masks()),
        **({"topology": run.topology.get_metrics()} if run.topology else {}),
        **{f"world.{name}": value for name, value in world.get_metadata().items()},
        **run.engine_metrics,
        "phases.count": run.phase_count,
        "phases.missed": run.missed_phase_count,
        "faults": fault_counts,
        "traffic": run.traffic.get_topic_metrics(),
        "events": _list_events(run),
        "notes": [
            *describe_inactive_faults(run, fault_counts),
            *_describe_unused_settings(run),
            *_describe_invalid_outputs(final, stages),
            *_describe_timing_problems(run, final.score),
            *run.notes,
        ],
    }
    return _nest_keys(entries)


def _summarise_stages(
    run: RunSnapshot, final: Evaluation, stages: Mapping[str, Evaluation]
) -> dict[str, Any]:
    """Return each stage's metrics, and the label of the final outputs in tables and charts."""
    if not stages:
        return {"final_label": "final"}
    earlier_count = count_stage_outputs(run.outputs, run.stage_outputs.values(), final.has_output)
    follows_discovery = "discovery" in stages and "refined" not in stages
    is_refined = follows_discovery and final.has_output.any() and not earlier_count
    entries = {
        f"stages.{stage}.{key}": value
        for stage, evaluation in stages.items()
        for key, value in evaluation.score.overall.items()
    }
    entries["peers.at_earlier_stage"] = earlier_count
    entries["final_label"] = "refined" if is_refined else "final"
    return entries


def _get_expected_metrics(run: RunSnapshot, fault_counts: dict[str, int]) -> dict[str, Any]:
    """Return the protocol's closed forms. They assume a complete, fault-free, uniform run."""
    has_faults = any(fault_counts.values()) or not run.masks.online.all()
    if has_faults or len(run.scenario.get_protocols()) > 1:
        return {}
    if run.traffic.get_totals()["late"] or run.unfinished_program_count:
        return {}
    context = RunContext(run.world.known, run.world.size, run.scenario.duration_ms)
    return {
        f"expected.{stage}.{name if '.' in name else f'accuracy.{name}'}": value
        for stage, metrics in run.scenario.protocol.compute_expected_accuracy(context).items()
        for name, value in metrics.items()
        if stage == "final" or stage in run.stage_outputs
    }


def _compute_percentiles(
    final: Evaluation, masks: PeerMasks, headline_keys: list[str]
) -> dict[str, float]:
    """Return `spread.*`: percentiles of the per-peer columns behind the headline metrics."""
    score = final.score
    world_keys = [key for key in headline_keys if not key.startswith("score.")]
    entries: dict[str, float] = {}
    for name, column in score.per_peer.items():
        if name in headline_keys:
            mask = masks.scored
        elif any(key.endswith((f".{name}", f"_{name}")) for key in world_keys):
            mask = get_scored_mask(score, masks)
        else:
            continue
        mask = mask & ~np.isnan(column)
        values = np.sort(column[mask])
        if len(values):
            for label, percent in _PERCENTILES.items():
                index = round((len(values) - 1) * percent / 100)
                entries[f"spread.{name}.{label}"] = float(values[index])
            # The world's own columns hold a fallback value for a peer without an output.
            covered = mask if "." in name else mask & final.has_output
            entries[f"covered.spread.{name}"] = int(np.count_nonzero(covered))
    return entries


def _list_events(run: RunSnapshot) -> list[dict[str, Any]]:
    partitions = [
        {"kind": "partition", "start_ms": start_ms, "end_ms": end_ms, "label": "partition"}
        for start_ms, end_ms in run.network.get_partition_intervals()
        if start_ms <= run.time_ms
    ]
    return sorted([*run.events, *partitions], key=lambda event: event["start_ms"])


def _describe_unused_settings(run: RunSnapshot) -> Iterator[str]:
    # On mqtt, peers read their workers' copies of the topology.
    if run.topology and not run.topology.has_been_read and run.scenario.engine != "mqtt":
        yield "topology had no effect: no program read peer.neighbours."
    # A sweep over a group's share may reach 1, so this is a note and not an error.
    network, churn = run.scenario.network, run.scenario.churn
    settings = {
        "protocol": True,
        "churn": churn != ChurnSettings(),
        "network.nat": network.nat,
        "network.bandwidth": network.bandwidth,
    }
    for key, setting in settings.items():
        if setting and not run.groups.get_inheriting_mask(key.removeprefix("network.")).any():
            yield f"{key} applies to no peer directly: every peer is in a group with its own."


def _describe_invalid_outputs(final: Evaluation, stages: Mapping[str, Evaluation]) -> Iterator[str]:
    for stage, evaluation in stages.items():
        if evaluation.error:
            yield f"The world ignored invalid outputs at stage {stage!r}: {evaluation.error}."
    if final.error:
        yield f"The world ignored invalid outputs: {final.error}."


def _describe_timing_problems(run: RunSnapshot, score: Score) -> Iterator[str]:
    if late_count := score.overall["messages.late"]:
        yield f"{late_count:,} answers arrived after protocol.timeout, and were discarded."
    if run.missed_phase_count:
        yield f"Peers overran a phase's deadline {run.missed_phase_count:,} times."
    if run.is_script_running and run.scenario.duration is None:
        yield "The programs ended before the script did. Set a duration to run longer."


def _nest_keys(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Return `entries` as nested dicts, split at the dots of their keys."""
    summary: dict[str, Any] = {}
    for key, value in entries.items():
        *parent_names, name = key.split(".")
        table = summary
        for parent_name in parent_names:
            table = table.setdefault(parent_name, {})
        table[name] = _to_json_value(value)
    return summary


def _to_json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
