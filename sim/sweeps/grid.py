"""The parameter grid of a sweep, and the seeds that its points share."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice, product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.scenario.keys import normalize_dotted_key
from whofriends.sim.sweeps.records import METADATA_COLUMNS
from whofriends.sim.sweeps.statistics import INTERVAL_COLUMNS
from whofriends.sim.sweeps.tables import format_label, unify_types

MAX_GRID_POINTS = 20_000
MAX_RUNS = 200_000
_RESERVED_COLUMNS = (*METADATA_COLUMNS, *INTERVAL_COLUMNS, "digest")

type Overrides = dict[str, Any]


class GridPoint(NamedTuple):
    """One setting: its label on each axis, and the scenario keys that it overrides."""

    labels: dict[str, Any]
    overrides: Overrides

    def __str__(self) -> str:
        return ", ".join(f"{name}={format_label(label)}" for name, label in self.labels.items())


class _GridAxis(NamedTuple):
    name: str
    labels: list[Any]
    cases: list[Overrides]

    @property
    def keys(self) -> set[str]:
        return {normalize_dotted_key(key) for case in self.cases for key in case}


class ParameterGrid:
    """The Cartesian product of the axes in `vary`, each point also with the `fixed` overrides.

    The constructor raises `BadInput` for an invalid axis, a key set twice or too many points.
    """

    def __init__(self, vary: Mapping[str, Any], fixed: Overrides) -> None:
        self._axes = [_parse_axis(name, values) for name, values in vary.items()]
        self._fixed = fixed
        self.varied = {axis.name: axis.labels for axis in self._axes}
        self.point_count = count = math.prod(len(axis.labels) for axis in self._axes)
        if count > MAX_GRID_POINTS:
            raise BadInput(f"the grid has {count:,} settings; the limit is {MAX_GRID_POINTS:,}")
        for axis in self._axes:
            for key in axis.keys & {normalize_dotted_key(key) for key in fixed}:
                raise BadInput(f"{key} is both set and varied")
        for first, second in combinations(self._axes, 2):
            for key in first.keys & second.keys:
                raise BadInput(f"{key} is varied twice, by {first.name} and by {second.name}")

    def iter_points(self) -> Iterator[GridPoint]:
        """Yield every point, with the last axis changing fastest."""
        all_labels = product(*(axis.labels for axis in self._axes))
        all_cases = product(*(axis.cases for axis in self._axes))
        for labels, cases in zip(all_labels, all_cases, strict=True):
            overrides = {
                key: value for case in (self._fixed, *cases) for key, value in case.items()
            }
            # A whole table is assigned before the keys inside it, or it would replace them.
            keys = sorted(overrides, key=lambda key: key.count("."))
            yield GridPoint(
                dict(zip(self.varied, labels, strict=True)), {key: overrides[key] for key in keys}
            )

    def resolve_seeds(self, seeds: int | Iterable[int], first_seed: int) -> list[int]:
        """Return `seeds` as a list. A count means consecutive seeds from `first_seed`.

        Raise `BadInput` for no seeds, duplicates, non-integers or more than `MAX_RUNS` runs.
        """
        if isinstance(seeds, Integral) and not isinstance(seeds, bool):
            seeds = range(first_seed, first_seed + int(seeds))
        values = list(islice(seeds, MAX_RUNS + 1)) if isinstance(seeds, Iterable) else []
        if not values or not all(isinstance(seed, Integral) for seed in values):
            raise BadInput("seeds: expected a count of at least 1, or a list of integers")
        if len(values) * self.point_count > MAX_RUNS:
            raise BadInput(f"settings times seeds exceeds the limit of {MAX_RUNS:,} runs")
        _check_unique("seeds", values)
        return [int(seed) for seed in values]


def _parse_axis(name: str, values: object) -> _GridAxis:
    if not isinstance(name, str) or name in _RESERVED_COLUMNS:
        hint = "use `seeds` instead" if name == "seed" else "it cannot name a column of results"
        raise BadInput(f"cannot vary {name}: {hint}")
    if isinstance(values, Mapping):
        labels, cases = [_unwrap_scalar(label) for label in values], list(values.values())
        if not all(isinstance(case, Mapping) for case in cases):
            raise BadInput(f'{name}: each named case is a table, such as {{"world.peers": 101}}')
    elif isinstance(values, Iterable) and not isinstance(values, str | bytes | set | frozenset):
        labels = [_unwrap_scalar(value) for value in islice(values, MAX_GRID_POINTS + 1)]
        cases = [{name: value} for value in labels]
    else:
        raise BadInput(f"{name}: expected a list of values, got {values!r}")
    if not cases:
        raise BadInput(f"{name}: has no values; expected at least one")
    labels = unify_types([getattr(label, "__name__", label) for label in labels])
    _check_unique(name, labels)
    axis = _GridAxis(name, labels, cases)
    if "seed" in axis.keys:
        raise BadInput("cannot vary seed: use `seeds` instead")
    return axis


def _unwrap_scalar(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def _check_unique(name: str, values: Sequence[object]) -> None:
    [(value, count)] = Counter(values).most_common(1)
    if count > 1:
        raise BadInput(f"{name}: {format_label(_unwrap_scalar(value))} is listed {count} times")
