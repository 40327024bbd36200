"""How many peers a metric covers, and whether final outputs are still those of a stage."""

from collections.abc import Iterable
from itertools import repeat
from operator import is_not, length_hint
from typing import Any

import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.sim.worlds.base import PeerMasks, Score, World


def get_headline_keys(world: World, score: Score) -> list[str]:
    """Return the keys in `score` of the world's leading metrics, and then of the user's."""
    world_keys = [name if "." in name else f"accuracy.{name}" for name in world.headline]
    user_keys = [key for key in score.overall if key.startswith("score.")]
    return [key for key in world_keys if key in score.overall] + user_keys


def get_scored_mask(score: Score, masks: PeerMasks) -> Array:
    """Return the peers over which the world computed `score`."""
    return score.per_peer.get("scored", masks.scored)


def count_coverage(world: World, score: Score, scored: Array, has_output: Array) -> dict[str, int]:
    """Return `covered.KEY` and `missing.KEY` for the metrics of `score` over the `scored` peers.

    A peer is covered if the metric is defined for it and has its output as an input. It is
    missing if it has no output, or no entry in a per-peer metric of the `score` function.
    """
    headline_keys = get_headline_keys(world, score)
    covered_counts, missing_counts = {}, {}
    for key, value in score.overall.items():
        group, _, name = key.partition(".")
        column = score.per_peer.get(key if group == "score" else name)
        if column is None and key not in headline_keys:
            continue
        if column is None:
            is_defined = np.full(len(scored), value is not None and not np.isnan(value))
        else:
            is_defined = ~np.isnan(column)
        if group == "score":
            is_present = is_defined if column is not None else is_defined & has_output
        else:  # baselines and probe counts do not depend on outputs
            is_present = has_output if group == "accuracy" else scored
        covered_counts[f"covered.{key}"] = int(np.count_nonzero(scored & is_present & is_defined))
        if key in headline_keys and group != "baselines":
            missing_counts[f"missing.{key}"] = int(np.count_nonzero(scored & ~is_present))
    return covered_counts | missing_counts


def count_stage_outputs(
    outputs: list[Any], stage_outputs: Iterable[list[Any]], has_output: Array
) -> int:
    """Count the peers in `has_output` whose final output is not known to follow every stage.

    These are the peers whose output equals one that they reported under a stage, and those that
    have reported under none. Outputs are frozen payloads. They are compared by value, because
    a live run does not preserve identity.
    """
    lengths = _get_lengths(outputs)
    has_stage, is_unchanged = np.zeros((2, len(outputs)), bool)
    for earlier in stage_outputs:
        has_stage |= mark_present(earlier)
        for peer in np.flatnonzero(has_output & (_get_lengths(earlier) == lengths)).tolist():
            is_unchanged[peer] |= _are_equal(outputs[peer], earlier[peer])
    return int(np.count_nonzero(has_output & (is_unchanged | ~has_stage)))


def mark_present(values: list[Any]) -> Array:
    """Return a mask of the `values` that are not None."""
    return np.fromiter(map(is_not, values, repeat(None)), bool, len(values))


def _get_lengths(payloads: list[Any]) -> Array:
    return np.fromiter(map(length_hint, payloads), np.int64, len(payloads))


def _are_equal(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    return first.tobytes() == second.tobytes() if type(first) is np.ndarray else first == second
