"""Compare the default protocol on likes with popularity and a central EASE model, as JSON.

    python benchmarks/ease_baseline.py likes.csv [TEST] [--seed 1]

With one file, a random fifth is held out. Any rating column is ignored. EASE (Steck, 2019) sees all
training likes, and its penalty is tuned on a fifth of them. All three rank the same candidates.
"""

import argparse
import json
from collections.abc import Callable

import numpy as np
from scipy import sparse

import whofriends
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.types import Array
from whofriends.sim.readers.options import RatingsOptions
from whofriends.sim.worlds.noise import NoiseSettings
from whofriends.sim.worlds.ratings import RatingsSettings
from whofriends.sim.worlds.ratings.metrics import Evaluator
from whofriends.sim.worlds.ratings.world import RatingsWorld

PENALTIES = [2.0**exponent for exponent in range(16)]
METRICS = ("recall", "ndcg")


def fit_ease(likes: sparse.csr_array) -> Callable[[float], Array]:
    """Return a function from the penalty λ to EASE's user × item scores, valid for unliked items.

    The score is (X - X P diag(P)⁻¹)ᵤᵢ with P = (XᵀX + λI)⁻¹. One eigendecomposition, of the smaller
    Gram matrix, serves every λ.
    """
    is_tall = likes.shape[0] > likes.shape[1]
    gram = likes.T @ likes if is_tall else likes @ likes.T
    eigenvalues, vectors = np.linalg.eigh(gram.toarray())
    is_nonzero = eigenvalues > 1e-6
    eigenvalues, vectors = eigenvalues[is_nonzero], vectors[:, is_nonzero]
    item_vectors = vectors if is_tall else likes.T @ vectors / np.sqrt(eigenvalues)
    user_vectors = likes @ item_vectors

    def compute_scores(penalty: float) -> Array:
        gains = eigenvalues / (eigenvalues + penalty)
        scores = (user_vectors * gains) @ item_vectors.T / (1 - item_vectors**2 @ gains)
        return scores.round(12)  # so that rounding errors do not break ties

    return compute_scores


def evaluate_ease(world: RatingsWorld, penalties: list[float]) -> dict[float, dict[str, float]]:
    """Return the ranking metrics of EASE in `world`, for each of `penalties`."""
    train, queries = world.train, world.queries.rows
    shape = world.size, world.known.items
    likes = sparse.csr_array((np.ones(len(train.users)), (train.users, train.items)), shape)
    compute_scores, everyone = fit_ease(likes), np.ones(world.size, bool)
    evaluator = Evaluator(world.queries, world.size, 10, 1, create_rng(world.seed, "ranking ties"))
    results = {}
    for penalty in penalties:
        scores = compute_scores(penalty)[queries.users, queries.items]
        metrics = evaluator.compute_ranking_metrics(scores)
        results[penalty] = {name: metrics[name].compute_mean(everyone) or 0.0 for name in METRICS}
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("likes")
    parser.add_argument("test", nargs="?")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    files = {"train": arguments.likes, "test": arguments.test}
    if arguments.test is None:
        files = {"path": arguments.likes}
    scenario = {
        "seed": arguments.seed,
        "world": {"kind": "ratings", "columns": {"rating": "none"}} | files,
        "protocol": {"kind": "friends"},
    }
    figures = whofriends.run(scenario).figures
    settings = RatingsSettings(columns=RatingsOptions(rating="none"), **files)
    world = settings.build_world(arguments.seed, NoiseSettings())
    assert isinstance(world, RatingsWorld)
    validation = evaluate_ease(world.create_validation_world(), PENALTIES)
    penalty = max(PENALTIES, key=lambda penalty: sum(validation[penalty].values()))
    results = {
        "default": {name: figures[f"accuracy.{name}"] for name in METRICS},
        "popularity": {name: figures[f"baselines.popularity.{name}"] for name in METRICS},
        "ease": evaluate_ease(world, [penalty])[penalty] | {"penalty": penalty},
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
