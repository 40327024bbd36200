"""The scenario's `score` function: calling it, and validating the metrics that it returns."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from whofriends.protocol.base.errors import RunFailed
from whofriends.protocol.base.types import Array
from whofriends.sim.tracebacks import wrap_error
from whofriends.sim.worlds.base import Score, World, compute_defined_mean, describe_value


def call_score_function(
    function: Any, outputs: list[Any], world: World, scored: Array, time_ms: int
) -> Score:
    """Return `function(outputs, world)` as metrics under "score.".

    A per-peer metric is averaged over the peers in `scored` whose entry is not None or NaN.
    Raise `RunFailed` if `function` raises, or returns an invalid key or value.
    """
    try:
        returned = function(outputs, world)
    except Exception as error:
        raise wrap_error("the score function", time_ms, error)  # noqa: B904  (it sets the cause)
    metrics = returned if isinstance(returned, Mapping) else {"value": returned}
    try:
        _validate_keys(metrics.keys())
        arrays = {key: _convert_metric(key, value, world.size) for key, value in metrics.items()}
    except ValueError as error:
        raise RunFailed(f"the score function {_describe_function(function)}: {error}") from None
    score = Score({}, {})
    for key, array in arrays.items():
        if array.ndim:
            score.per_peer[f"score.{key}"] = array
        mean = compute_defined_mean(array[scored]) if array.ndim else float(array)
        score.overall[f"score.{key}"] = mean
    return score


def _validate_keys(keys: Iterable[Any]) -> None:
    """Raise ValueError unless `keys` can be nested by their dots, as the summary's keys are."""
    keys = list(keys)
    for key in keys:
        if not isinstance(key, str) or "" in key.split("."):
            raise ValueError(
                f'expected metric names such as "hops" or "hops.mean" as keys, got {key!r}'
            )
    key_set = set(keys)
    for key in keys:
        prefix = key
        while prefix := prefix.rpartition(".")[0]:
            if prefix in key_set:
                raise ValueError(
                    f"the keys {prefix!r} and {key!r} conflict: a dot nests keys in the summary, "
                    f"so {prefix!r} cannot also be a number; rename one of them"
                )


def _convert_metric(key: str, value: Any, population: int) -> Array:
    """Return `value` as a new float array of shape () or (`population`,), or raise ValueError."""
    try:
        array = np.array(value, float)
    except TypeError, ValueError, OverflowError:
        array = None
    if array is None or array.shape not in ((), (population,)):
        raise ValueError(
            f"expected one number for {key!r}, or one for each of the {population:,} peers, "
            f"got {describe_value(value)}"
        )
    return array


def _describe_function(function: Any) -> str:
    """Return the name, file and line of a function, a `partial` or a callable object."""
    function = inspect.unwrap(getattr(function, "func", function))
    code = getattr(function, "__code__", None) or getattr(function.__call__, "__code__", None)
    if code is None:
        return repr(function)
    return f"{code.co_qualname} ({code.co_filename}, line {code.co_firstlineno})"
