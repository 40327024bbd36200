"""A run's scores, traffic and peer counts, split by `[[group]]`."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.sim.results.coverage import count_coverage, get_scored_mask
from whofriends.sim.results.scoring import Evaluation
from whofriends.sim.worlds.base import RunState, Score, World, compute_defined_mean, is_user_defined

# These worlds aggregate by maxima and weighted means, and a peer's score depends on no other
# peer's state. So they score a group as if all other peers were absent.
_RESCORED_FAMILIES = ("ratings", "grades")
_RESCORED_PREFIXES = ("accuracy.", "baselines.", "probes.")


def compute_group_metrics(
    group_masks: Mapping[str, Array],
    world: World,
    family: str,
    evaluation: Evaluation | None,
    state: RunState,
    traffic_columns: Mapping[str, Array],
) -> dict[str, Any]:
    """Return the metrics of each of `group_masks`, whose keys prefix theirs.

    `evaluation` is None if there is nothing to score yet.
    """
    metrics: dict[str, Any] = {}
    for prefix, is_member in group_masks.items():
        group_state = RunState(state.honest & is_member, state.online & is_member, state.time_ms)
        entries: dict[str, Any] = {
            "peers.total": int(is_member.sum()),
            "peers.online": int(group_state.online.sum()),
            "peers.honest": int(group_state.honest.sum()),
        }
        if evaluation:
            score = _average_columns(evaluation.score, state, is_member)
            if family in _RESCORED_FAMILIES and not is_user_defined(world):
                score.overall.update(_rescore_peers(world, evaluation, group_state))
            entries |= score.overall | _count_group_coverage(world, score, evaluation, group_state)
        for name, column in traffic_columns.items():
            entries[f"messages.{name}"] = int(column[is_member].sum())
        metrics |= {prefix + key: value for key, value in entries.items()}
    return metrics


def _average_columns(score: Score, state: RunState, is_member: Array) -> Score:
    """Return the members' means of those metrics of `score` that are the mean of a column."""
    means = {}
    for key, value in score.overall.items():
        section, _, name = key.partition(".")
        column = score.per_peer.get(key if section == "score" else name)
        if section in ("score", "accuracy") and column is not None and value is not None:
            scored = state.scored if section == "score" else get_scored_mask(score, state)
            if np.isclose(compute_defined_mean(column[scored]), value, equal_nan=True):
                means[key] = compute_defined_mean(column[scored & is_member])
    return Score(means, score.per_peer)


def _rescore_peers(world: World, evaluation: Evaluation, state: RunState) -> dict[str, Any]:
    overall = cast(Score, world.compute_score(evaluation.valid_outputs, state)).overall
    return {key: value for key, value in overall.items() if key.startswith(_RESCORED_PREFIXES)}


def _count_group_coverage(
    world: World, score: Score, evaluation: Evaluation, state: RunState
) -> dict[str, int]:
    user_metrics = {key: value for key, value in score.overall.items() if key.startswith("score.")}
    world_metrics = {key: value for key, value in score.overall.items() if key not in user_metrics}
    scored, has_output = state.scored, evaluation.has_output
    world_scored = scored & get_scored_mask(score, state)
    counts = count_coverage(world, score._replace(overall=world_metrics), world_scored, has_output)
    return counts | count_coverage(world, score._replace(overall=user_metrics), scored, has_output)
