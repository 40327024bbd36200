"""The faults that a search injects, and random combinations of them."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.scenario.keys import match_choice
from whofriends.sim.scenario.schema import ScenarioTable

FaultSpace = Mapping[str, Sequence[Any]]  # dotted key -> the values to try
FaultSelection = FaultSpace | Iterable[str] | None  # the `faults` argument of a search

_KEYS_BY_NAME = {
    "loss": "network.loss",
    "bursts": "network.burst",
    "duplicates": "network.duplicate",
    "delays": "network.latency",
    "churn": "churn",
    "partitions": "partition",
    "liars": "byzantine",
}
_START_FRACTIONS = (0.05, 0.3, 0.6)


def resolve_faults(
    selection: FaultSelection, table: ScenarioTable, run_length_ms: int
) -> FaultSpace:
    """Return the values to try for each key. None selects the standard faults not in `table`.

    Raises BadInput for an unknown fault name, or a key without a list of values.
    """
    if isinstance(selection, Mapping):
        for key, values in selection.items():
            if not isinstance(values, list | tuple) or not values:
                raise BadInput(f"faults: {key}: expected a list of values to try, got {values!r}")
        return selection
    standard = _build_standard_faults(run_length_ms)
    if selection is None:
        configured = {*table, *(f"network.{key}" for key in table.get("network", {}))}
        return {key: values for key, values in standard.items() if key not in configured}
    names = [selection] if isinstance(selection, str) else selection
    keys = (
        _KEYS_BY_NAME[match_choice(name, _KEYS_BY_NAME, "faults", f"fault {name!r}")]
        for name in names
    )
    return {key: standard[key] for key in keys}


def sample_combinations(faults: FaultSpace, seed: int) -> Iterator[ScenarioTable]:
    """Yield overrides without end. Their number varies, since one fault can mask another."""
    rng = random.Random(seed)
    while True:
        density = rng.random()
        yield {key: rng.choice(values) for key, values in faults.items() if rng.random() < density}


def _build_standard_faults(run_length_ms: int) -> FaultSpace:
    """Times are fractions of `run_length_ms`, so that the faults occur during the run."""

    def scale_time(fraction: float) -> str:
        return f"{max(1, round(run_length_ms * fraction))}ms"

    def build_exponential(mean_fraction: float) -> ScenarioTable:
        return {"kind": "exponential", "mean": scale_time(mean_fraction)}

    def build_partition(start_fraction: float) -> ScenarioTable:
        end_ms = round(run_length_ms * (start_fraction + 0.3)) + 2
        return {"start": scale_time(start_fraction), "end": f"{end_ms}ms", "share": 0.3}

    return {
        "network.loss": [0.02, 0.1, 0.3],
        "network.burst": [{"share": 0.1, "length": scale_time(0.2)}],
        "network.duplicate": [0.05, 0.3],
        "network.latency": [
            {"kind": "uniform", "min": "1ms", "max": "400ms"},
            {"kind": "lognormal", "median": "100ms", "sigma": 1.0},
        ],
        "churn": [
            {"uptime": build_exponential(5)},
            {"uptime": build_exponential(2), "downtime": build_exponential(0.2)},
            {"flash_crowd": {"start": scale_time(0.3), "share": 0.3}},
            *(
                {"mass_failure": {"start": scale_time(start), "share": 0.2}}
                for start in _START_FRACTIONS
            ),
        ],
        "partition": [[build_partition(start)] for start in _START_FRACTIONS],
        "byzantine": [[{"kind": kind, "share": 0.1}] for kind in ("silent", "malformed")],
    }
