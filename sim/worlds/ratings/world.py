"""The ratings world: each peer holds one user's training ratings and predicts the rest."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from whofriends.protocol.base.ids import NO_PEERS
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.profiles import ITEM_DTYPE, RATING_DTYPE, Ratings
from whofriends.sim.worlds.base import Columns, PeerMasks, Score, World, freeze_array
from whofriends.sim.worlds.noise import NoiseSettings
from whofriends.sim.worlds.ratings import baselines
from whofriends.sim.worlds.ratings.dataset import Dataset
from whofriends.sim.worlds.ratings.metrics import Evaluator, PeerMetric
from whofriends.sim.worlds.ratings.outputs import (
    PredictionSet,
    build_neighbour_table,
    collect_predictions,
    gather_ids,
    validate_ratings_output,
)
from whofriends.sim.worlds.ratings.queries import build_queries
from whofriends.sim.worlds.ratings.splits import hold_out_random

VALIDATION_FRACTION = 0.2


class EvaluationConfig(NamedTuple):
    """How predictions are evaluated: the keys `top`, `relevant`, `negatives` and `watch`."""

    top_k: int
    min_relevant_rating: float
    negative_count: int
    watched_items: Array


class RatingsWorld(World):
    """`train` holds the ratings that peers know, with noise. `data` holds them without."""

    headline: ClassVar[tuple[str, ...]] = (
        "rmse",
        "mae",
        "coverage",
        "ndcg",
        "watched",
        "baselines.own_mean.rmse",
        "baselines.bias.rmse",
    )
    has_links = True

    def __init__(
        self, data: Dataset, config: EvaluationConfig, seed: int, noise: NoiseSettings
    ) -> None:
        super().__init__(len(data.user_ids), seed, noise)
        self.data, self.known, self._config = data, data.catalogue, config
        self.train = data.train._replace(
            items=data.train.items.astype(ITEM_DTYPE), values=self._add_noise(data.train.values)
        )
        self.queries = build_queries(
            data.train,
            data.test,
            (self.size, self.known.items),
            config.negative_count,
            config.watched_items,
            create_rng(seed, "negatives"),
        )
        query_rows, *query_masks = self.queries
        ids = (data.user_ids, data.item_ids)
        for arrays in (self.train, data.train, data.test, ids, query_rows, query_masks):
            for array in arrays:
                freeze_array(array)
        self._train_bounds = self.train.find_user_bounds(self.size).tolist()
        self._query_bounds = self.queries.rows.find_user_bounds(self.size).tolist()
        self._target_items: set[int] = set()
        self._peers_with_noise_counted: set[int] = set()

    def _add_noise(self, ratings: Array) -> Array:
        """Noise is sampled once per rating, so every read of a rating returns the same value."""
        if not self.noise.ratings:
            return ratings
        errors = create_rng(self.seed, "rating noise").normal(0, self.noise.ratings, len(ratings))
        return np.clip(ratings + errors, self.known.low, self.known.high).astype(RATING_DTYPE)

    def own(self, peer: int) -> Ratings:
        ratings = self.get_ratings(peer)
        # Counted in the process that hosts the peer, since a live run sums over its processes.
        if self.noise.ratings and peer not in self._peers_with_noise_counted:
            self._peers_with_noise_counted.add(peer)
            true_values = self.data.train.values[slice(*self._train_bounds[peer : peer + 2])]
            self.fault_counts["ratings"] += int(np.count_nonzero(ratings.values != true_values))
        return ratings

    def get_ratings(self, peer: int) -> Ratings:
        """Return read-only views of the training ratings and the asked items of `peer`."""
        rows = slice(*self._train_bounds[peer : peer + 2])
        asked = self.queries.rows.items[slice(*self._query_bounds[peer : peer + 2])]
        return Ratings(self.train.items[rows], self.train.values[rows], asked)

    def select_target_items(self, key: str, items: int | tuple[str | int, ...]) -> Array:
        """Return the indices of an attack's target `items`, and list them in the summary.

        `items` is a count or a tuple of item ids. If it is invalid, `BadSetting` names `key`.
        """
        indices = self.data.select_items(key, items, self.seed)
        self._target_items.update(indices.tolist())
        return indices

    def create_validation_world(self) -> RatingsWorld:
        rng = create_rng(self.seed, "validation")
        train, test = self.train.split_by_mask(
            hold_out_random(len(self.train.values), VALIDATION_FRACTION, rng)
        )
        data = replace(self.data, train=train, test=test)
        config = self._config._replace(watched_items=NO_PEERS)
        return type(self)(data, config, self.seed, NoiseSettings())

    def validate_output(self, peer: int, output: Any) -> None:
        query_count = self._query_bounds[peer + 1] - self._query_bounds[peer]
        validate_ratings_output(output, query_count, self.size)

    def compute_score(self, outputs: Sequence[Any], masks: PeerMasks) -> Score:
        scored = masks.scored
        collected = self._collect_predictions(outputs, scored)
        metrics = self._compute_metrics(collected.predictions)
        metrics["coverage"] = self._evaluator.compute_coverage(collected.is_covered)
        metrics["friends"] = PeerMetric(collected.friend_counts, scored)
        # With no output at all, the metrics would be those of the fallback alone.
        included = scored & collected.has_output.any()
        overall: dict[str, Any] = {}
        per_peer = {}
        for name, metric in metrics.items():
            overall[f"accuracy.{name}"] = metric.compute_mean(included)
            per_peer[name] = np.where(included, metric.values, np.nan)
        overall["accuracy.tests"] = int(self._evaluator.test_counts[scored].sum())
        overall["accuracy.unanswered"] = int((scored & ~collected.has_output).sum())
        is_watched = self.queries.is_watched & included[self.queries.rows.users]
        if is_watched.any():
            watched_predictions = collected.predictions[is_watched]
            overall["accuracy.watched"] = float(watched_predictions.mean(dtype=np.float64))
        for baseline, baseline_metrics in self._baseline_metrics.items():
            for name, metric in baseline_metrics.items():
                overall[f"baselines.{baseline}.{name}"] = metric.compute_mean(scored)
                per_peer[f"{baseline}.{name}"] = np.where(scored, metric.values, np.nan)
        return Score(overall, per_peer)

    def extract_links(self, outputs: list[Any]) -> list[Any]:
        return [output.get("friends") if isinstance(output, dict) else None for output in outputs]

    def get_peer_columns(self) -> dict[str, Array]:
        return {
            "name": self.data.user_ids,
            "ratings": np.diff(self._train_bounds),
            "tests": self._evaluator.test_counts,
        }

    def get_metadata(self) -> dict[str, Any]:
        data = self.data
        metadata = {
            "items": self.known.items,
            "train": len(data.train.values),
            "test": len(data.test.values),
            "lowest": self.known.low,
            "highest": self.known.high,
            "watched": data.item_ids[self._config.watched_items].tolist() or None,
            "targets": data.item_ids[sorted(self._target_items)].tolist() or None,
        }
        return {
            name: value for name, value in metadata.items() if value is not None
        } | data.statistics

    def build_tables(self, outputs: Sequence[Any], masks: PeerMasks) -> dict[str, Columns]:
        collected = self._collect_predictions(outputs, masks.scored)
        users, items, ratings = self.queries.rows
        is_predicted = collected.has_output[users]
        predictions = {
            "user": gather_ids(self.data.user_ids, users[is_predicted]),
            "item": gather_ids(self.data.item_ids, items[is_predicted]),
            "rating": ratings[is_predicted],
            "prediction": collected.predictions[is_predicted],
            "covered": collected.is_covered[is_predicted],
        }
        neighbours = build_neighbour_table(outputs, masks.scored, self.data.user_ids)
        return {"predictions": predictions, "neighbours": neighbours}

    def _collect_predictions(self, outputs: Sequence[Any], scored: Array) -> PredictionSet:
        """A peer without an output is scored as if it had predicted its mean rating."""
        return collect_predictions(outputs, scored, self._query_bounds, fallback=self._user_means)

    def _compute_metrics(self, predictions: Array) -> dict[str, PeerMetric]:
        errors = self._evaluator.compute_errors(predictions)
        return errors | self._evaluator.compute_ranking_metrics(predictions)

    def _predict_baselines(self) -> dict[str, Array]:
        biases = baselines.predict_from_biases(self.train, self.queries.rows, self.size, self.known)
        return {"own_mean": self._user_means, "bias": biases}

    @cached_property
    def _baseline_metrics(self) -> dict[str, dict[str, PeerMetric]]:
        return {
            baseline: self._compute_metrics(predictions)
            for baseline, predictions in self._predict_baselines().items()
        }

    @cached_property
    def _user_means(self) -> Array:
        return baselines.predict_user_mean(self.train, self.queries.rows, self.size)

    @cached_property
    def _evaluator(self) -> Evaluator:
        config, rng = self._config, create_rng(self.seed, "ranking ties")
        return Evaluator(self.queries, self.size, config.top_k, config.min_relevant_rating, rng)


class LikesWorld(RatingsWorld):
    """Implicit feedback: all ratings are equal, so only ranking metrics apply."""

    headline = (
        "miss",
        "ndcg",
        "precision",
        "recall",
        "coverage",
        "watched",
        "baselines.popularity.ndcg",
    )

    def _compute_metrics(self, predictions: Array) -> dict[str, PeerMetric]:
        metrics = self._evaluator.compute_ranking_metrics(predictions)
        recall = metrics["recall"]
        return {"miss": PeerMetric(1 - recall.values, recall.weights)} | metrics

    def _predict_baselines(self) -> dict[str, Array]:
        popularity = baselines.predict_popularity(self.train, self.queries.rows, self.known)
        return {"popularity": popularity}
