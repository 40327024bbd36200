"""The outputs of peers in a ratings world: their validation, and their conversion to columns.

An output is a dict. `predictions` holds one number for each item in `peer.own.asked`. `covered`
(one flag per item), `friends` (peer ids) and `similarity` (one number per friend) are optional.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple
lazy from difflib import get_close_matches

import numpy as np
lazy import polars

from whofriends.protocol.base.ids import ID_DTYPE, NO_PEERS
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.profiles import RATING_DTYPE
from whofriends.sim.worlds.base import Columns, InvalidOutputError, describe_value
from whofriends.sim.worlds.links import validate_id_list

_OUTPUT_KEYS = frozenset({"predictions", "covered", "friends", "similarity"})
_MAX_FLOAT32 = float(np.finfo(RATING_DTYPE).max)


class PredictionSet(NamedTuple):
    """The outputs of the scored peers."""

    # One entry per query.
    predictions: Array
    is_covered: Array
    # One entry per peer.
    has_output: Array
    friend_counts: Array


def validate_ratings_output(output: Any, query_count: int, population: int) -> None:
    """Raise `InvalidOutputError` unless `output` is valid for a peer with `query_count` items.

    Further keys are allowed, except for near misses of an optional key that is absent.
    """
    if not isinstance(output, dict) or output.get("predictions") is None:
        expected = f"a dict whose 'predictions' has {query_count} numbers, one per asked item"
        raise InvalidOutputError(expected, describe_value(output))
    for key in sorted(map(str, output.keys() - _OUTPUT_KEYS)):
        if matches := get_close_matches(key, _OUTPUT_KEYS - output.keys(), cutoff=0.8):
            raise InvalidOutputError(f"the key {matches[0]!r}", repr(key))
    _validate_numbers(output, "predictions", query_count, "asked item")
    _validate_numbers(output, "covered", query_count, "asked item")
    friends = _get_friends(output)
    validate_id_list(friends, population, " in 'friends'")
    _validate_numbers(output, "similarity", len(friends), "friend")


def _validate_numbers(output: dict[str, Any], key: str, length: int, unit: str) -> None:
    if (value := output.get(key)) is None:
        return
    is_flat_list = isinstance(value, list) and all(isinstance(x, int | float) for x in value)
    array = np.array(value, float) if is_flat_list else value
    if not isinstance(array, np.ndarray) or array.shape != (length,):
        actual = describe_value(value)
    elif array.dtype.kind == "f" and not np.abs(array).max(initial=0) <= _MAX_FLOAT32:
        actual = f"the value {array[np.abs(array).argmax()]}"
    else:
        return
    raise InvalidOutputError(f"{length} finite numbers in {key!r}, one per {unit}", actual)


def _get_friends(output: dict[str, Any] | None) -> Any:
    return NO_PEERS if output is None or output.get("friends") is None else output["friends"]


def collect_predictions(
    outputs: Sequence[Any], scored: Array, bounds: list[int], fallback: Array
) -> PredictionSet:
    """Join the outputs of the peers in `scored`. Peer p has queries `bounds[p]:bounds[p + 1]`.

    The queries of all other peers, and of peers without an output, get `fallback`.
    """
    predictions, is_covered = fallback.astype(RATING_DTYPE), np.zeros(len(fallback), bool)
    has_output, friend_counts = np.zeros(len(outputs), bool), np.zeros(len(outputs))
    for peer in np.flatnonzero(scored).tolist():
        if (output := outputs[peer]) is not None:
            rows = slice(bounds[peer], bounds[peer + 1])
            predictions[rows] = output["predictions"]
            is_covered[rows] = True if output.get("covered") is None else output["covered"]
            has_output[peer], friend_counts[peer] = True, len(_get_friends(output))
    return PredictionSet(predictions, is_covered, has_output, friend_counts)


def build_neighbour_table(outputs: Sequence[Any], scored: Array, user_ids: Array) -> Columns:
    """Return the friends of each peer in `scored` by user id, the most similar first."""
    neighbours, similarities = [NO_PEERS], [np.empty(0, RATING_DTYPE)]
    peers = np.flatnonzero(scored).astype(ID_DTYPE)
    for peer in peers.tolist():
        friends = np.asarray(_get_friends(outputs[peer]), ID_DTYPE)
        similarity = np.full(len(friends), np.nan, RATING_DTYPE)
        if len(friends) and outputs[peer].get("similarity") is not None:
            similarity[:] = outputs[peer]["similarity"]
        order = np.argsort(-similarity, kind="stable")
        neighbours.append(friends[order])
        similarities.append(similarity[order])
    return {
        "user": gather_ids(user_ids, np.repeat(peers, np.fromiter(map(len, neighbours[1:]), int))),
        "neighbour": gather_ids(user_ids, np.concatenate(neighbours)),
        "similarity": np.concatenate(similarities),
    }


def gather_ids(ids: Array, indices: Array) -> polars.Series:
    """Return the string column `ids[indices]`, without creating a Python object per row."""
    return polars.Series(ids.tolist(), dtype=polars.String).gather(indices)
