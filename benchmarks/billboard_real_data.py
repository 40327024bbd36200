"""Print the real-data table of docs/billboard-results.md.

    python benchmarks/billboard_real_data.py --ratings FILE... --latencies FILE...

Each file becomes a matrix world. The baselines get as many distinct probes for each user as `vote`
used, and output the population's majority on the other objects.
"""

import argparse
from pathlib import Path

import numpy as np

import whofriends
from whofriends.protocol.base.types import Array
from whofriends.sim.readers.formats.ratings import read_ratings

MAX_USERS, MAX_ITEMS = 1500, 1500
POPULARITY = 0.15
SEEDS = (1001, 1002, 1003)
# The "contested" baseline reports its best result over these numbers of votes per object.
VOTES_PER_OBJECT = (12, 24, 48, 96)
ATTACKS = ("bait-and-switch", "flood", "random", "ambush", "decoy-ambush")
BYZANTINE_FRACTION = 0.3


def _read_rated_matrix(path: Path) -> Array:
    """Return whether each of the most active users rated each of the most rated items."""
    table = read_ratings(path)
    users, items = (
        np.argsort(np.argsort(-np.bincount(ids), kind="stable"))[ids]
        for ids in (table.users, table.items)
    )
    is_kept = (users < MAX_USERS) & (items < MAX_ITEMS)
    matrix = np.zeros((users[is_kept].max() + 1, items[is_kept].max() + 1), np.uint8)
    matrix[users[is_kept], items[is_kept]] = 1
    return matrix


def _read_near_matrix(path: Path) -> Array:
    """Return whether each pair of sites has a latency in the lowest third."""
    latencies = np.loadtxt(path)
    return (latencies < np.quantile(latencies, 1 / 3)).astype(np.uint8)


def _compute_median_distance(matrix: Array) -> int:
    """Return the D at which about half of the users are prevalent."""
    one_sided = matrix.astype(np.float32) @ (1 - matrix).T.astype(np.float32)
    return int(np.median(np.quantile(one_sided + one_sided.T, POPULARITY, axis=1)))


def _count_contested_errors(
    matrix: Array, probe_counts: Array, vote_count: int, seed: int
) -> Array:
    """Return each user's errors if it probes a random sample, then the most contested objects."""
    rng = np.random.default_rng(seed)
    is_sampled = rng.random(matrix.shape) < vote_count / len(matrix)
    like_rates = ((matrix & is_sampled).sum(axis=0) + 0.5) / (is_sampled.sum(axis=0) + 1)
    priorities = np.where(is_sampled, -1, abs(like_rates - 0.5))
    is_unprobed = priorities.argsort(axis=1).argsort(axis=1) >= probe_counts[:, None]
    return ((matrix != (like_rates > 0.5)) & is_unprobed).sum(axis=1)


def _print_row(name: str, matrix: Array) -> None:
    distance = _compute_median_distance(matrix)
    world = {"kind": "matrix", "path": matrix, "popularity": POPULARITY, "distance": distance}
    scenario = {"world": world, "protocol": {"kind": "vote"}}
    majority_errors = (matrix != (matrix.mean(axis=0) > 0.5)).sum(axis=1)
    rows, max_errors = [], 0
    for seed in SEEDS:
        peers = whofriends.run(scenario, seed=seed).peers
        is_scored, probes, errors = (
            peers[key].to_numpy() for key in ("scored", "probes", "errors")
        )
        shares = probes / matrix.shape[1]
        contested = [_count_contested_errors(matrix, probes, n, seed) for n in VOTES_PER_OBJECT]
        columns = [shares, errors, majority_errors * (1 - shares), *contested]
        rows.append([column[is_scored].mean() for column in columns])
        max_errors = max(max_errors, errors[is_scored].max())
    share, vote_errors, random_errors, *contested_errors = np.mean(rows, axis=0)
    attacked_errors = max(
        whofriends.run(
            scenario | {"byzantine": [{"kind": kind, "share": BYZANTINE_FRACTION}]}, seed=SEEDS[0]
        ).figures["accuracy.max_errors"]
        for kind in ATTACKS
    )
    print(
        f"| {name} | {len(matrix)} × {matrix.shape[1]} | {distance} | {share:.0%} | "
        f"{vote_errors:.1f} | {random_errors:.1f} | {min(contested_errors):.1f} | {max_errors} | "
        f"{attacked_errors} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare vote with baselines on real data.")
    parser.add_argument("--ratings", nargs="+", type=Path, default=[], help="ratings files")
    parser.add_argument("--latencies", nargs="+", type=Path, default=[], help="square matrices")
    arguments = parser.parse_args()
    print("| Data | n × m | D | Probed | vote | Random | Contested | Maximum | Under attack |")
    print("|---" * 9 + "|")
    for path in arguments.ratings:
        _print_row(path.name, _read_rated_matrix(path))
    for path in arguments.latencies:
        _print_row(path.name, _read_near_matrix(path))


if __name__ == "__main__":
    main()
