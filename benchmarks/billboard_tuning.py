"""Tune the practical constants of Algorithm S and of its baselines, all by one procedure.

    python benchmarks/billboard_tuning.py [PROTOCOL...]

The search is one pass of coordinate descent from the shipped constants. The best setting makes
fewer than 2D errors on every world, and has the lowest mean `probes.max_share` among those that do.
"""

import argparse
from statistics import fmean
from types import ModuleType
from unittest.mock import patch

import whofriends
from whofriends.protocol.billboard import constants, rival_constants

USER_COUNT = 1024
# (α, D, centres, esoteric fraction). The seed is the position, so all are below the reported 1001.
WORLDS = [
    (0.16, 32, "edge", 0.4),
    (0.1, 16, "close", 0.4),
    (0.2, 32, "close", 0.4),
    (0.2, 32, "hot", 0.4),
    (0.25, 8, "far", 0.4),
]
_EXACT_GRID: dict[str, list[float]] = {
    "REPETITIONS": [1, 3, 5],
    "PART_DISTANCE": [2, 4, 8],
    "DENSITY": [1.5, 3.0, 6.0],
}
GRIDS: dict[str, tuple[ModuleType, dict[str, list[float]]]] = {
    "algorithm-s": (constants, {f"S_{name}": values for name, values in _EXACT_GRID.items()}),
    "small-radius": (
        constants,
        {f"SMALL_RADIUS_{name}": values for name, values in _EXACT_GRID.items()},
    ),
    "large-radius": (
        rival_constants,
        {
            "RADIUS_FACTOR": [0.25, 0.5, 1.0],
            "GROUP_FACTOR": [0.5, 1.0, 2.0],
            "MISMATCH_FACTOR": [0.5, 1.0, 2.0],
        },
    ),
    "calculate-preferences": (
        rival_constants,
        {
            "FAR_FACTOR": [1.0, 5 / 3, 7 / 3],
            "SAMPLE_DISTANCE": [3, 4, 6],
            "CLUSTER_FACTOR": [0.5, 0.75, 1.0],
            "PROBER_COUNT": [3, 5, 7, 12],
        },
    ),
}


def _measure_cost(kind: str) -> tuple[float, float]:
    """Return (the first error count of 2D or more in units of D, or else 0, the mean share)."""
    shares = []
    for seed, (popularity, distance, centres, esoteric) in enumerate(WORLDS):
        world = {
            "kind": "planted",
            "peers": USER_COUNT,
            "objects": USER_COUNT,
            "popularity": popularity,
            "distance": distance,
            "centres": centres,
            "esoteric": esoteric,
        }
        metrics = whofriends.run({"world": world, "protocol": {"kind": kind}}, seed=seed).figures
        shares.append(metrics["probes.max_share"])
        if metrics["accuracy.max_errors"] >= 2 * distance:
            return metrics["accuracy.max_errors"] / distance, fmean(shares)
    return 0, fmean(shares)


def _tune_protocol(kind: str) -> None:
    module, grid = GRIDS[kind]
    best = {name: getattr(module, name) for name in grid}
    costs: dict[tuple[float, ...], tuple[float, float]] = {}

    def get_cost(setting: dict[str, float]) -> tuple[float, float]:
        key = tuple(setting.values())
        if key not in costs:
            with patch.dict(vars(module), setting):
                errors, share = costs[key] = _measure_cost(kind)
            print(kind, key, f"fails with {errors:.1f}D" if errors else f"{share:.1%}", flush=True)
        return costs[key]

    for name, values in grid.items():
        best = min([best, *(best | {name: value} for value in values)], key=get_cost)
    print(f"{kind}: best {best}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Tune the billboard's practical constants.")
    parser.add_argument("protocols", nargs="*", choices=list(GRIDS), help="by default all")
    for kind in parser.parse_args().protocols or GRIDS:
        _tune_protocol(kind)


if __name__ == "__main__":
    main()
