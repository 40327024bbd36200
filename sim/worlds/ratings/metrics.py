"""Prediction error and ranking quality, per peer and overall."""

from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.sim.worlds.base import freeze_array
from whofriends.sim.worlds.ratings.queries import Queries


class PeerMetric(NamedTuple):
    """A value for each peer (NaN if undefined), and its weight in a power mean over peers."""

    values: Array
    weights: Array
    power: int = 1

    def compute_mean(self, mask: Array) -> float | None:
        """Return the weighted power mean over `mask`, or None if no peer in it has weight."""
        included = mask & (self.weights > 0)
        if not included.any():
            return None
        mean = np.average(self.values[included] ** self.power, weights=self.weights[included])
        return float(mean ** (1 / self.power))


class Evaluator:
    """Computes metrics from arrays that hold one prediction for each query."""

    def __init__(
        self,
        queries: Queries,
        peer_count: int,
        top_k: int,
        min_relevant_rating: float,
        rng: np.random.Generator,
    ) -> None:
        self._peer_count, self._top_k = peer_count, top_k
        self._users, _, self._ratings = queries.rows
        self._test_rows = np.flatnonzero(~np.isnan(self._ratings))
        test_counts = np.bincount(self._users[self._test_rows], minlength=peer_count)
        self.test_counts = freeze_array(test_counts)
        # Shuffled, so that ties in a ranking favour no item.
        self._ranked_rows = rng.permutation(np.flatnonzero(queries.is_ranked))
        self._is_relevant = self._ratings >= np.float32(min_relevant_rating)

    def compute_errors(self, predictions: Array) -> dict[str, PeerMetric]:
        """Return RMSE and MAE, weighted so that each test rating counts once."""
        errors = predictions[self._test_rows].astype(np.float64) - self._ratings[self._test_rows]
        squared_errors = self._average_by_peer(errors * errors)
        return {
            "rmse": PeerMetric(np.sqrt(squared_errors), self.test_counts, power=2),
            "mae": PeerMetric(self._average_by_peer(np.abs(errors)), self.test_counts),
        }

    def compute_coverage(self, is_covered: Array) -> PeerMetric:
        """Return the fraction of the test ratings for which `is_covered` is true."""
        return PeerMetric(self._average_by_peer(is_covered[self._test_rows]), self.test_counts)

    def compute_ranking_metrics(self, predictions: Array) -> dict[str, PeerMetric]:
        """Return precision, recall and nDCG at `top_k`, over the peers with a relevant item."""
        peer_count, top_k, rows = self._peer_count, self._top_k, self._ranked_rows
        rows = rows[np.lexsort((-predictions[rows], self._users[rows]))]
        users, is_relevant = self._users[rows], self._is_relevant[rows]
        list_lengths = np.bincount(users, minlength=peer_count)
        ranks = np.arange(len(users)) - (np.cumsum(list_lengths) - list_lengths)[users]
        is_hit = is_relevant & (ranks < top_k)
        discounts = 1 / np.log2(np.arange(min(top_k, int(list_lengths.max()))) + 2)
        relevant_counts = np.bincount(users[is_relevant], minlength=peer_count)
        hit_counts = np.bincount(users[is_hit], minlength=peer_count)
        dcg = np.bincount(users[is_hit], discounts[ranks[is_hit]], peer_count)
        ideal_dcg = np.concatenate(([0], np.cumsum(discounts)))[np.minimum(relevant_counts, top_k)]
        has_relevant = relevant_counts > 0
        precision = _divide_or_nan(hit_counts, np.minimum(list_lengths, top_k) * has_relevant)
        return {
            "precision": PeerMetric(precision, has_relevant),
            "recall": PeerMetric(_divide_or_nan(hit_counts, relevant_counts), has_relevant),
            "ndcg": PeerMetric(_divide_or_nan(dcg, ideal_dcg), has_relevant),
        }

    def _average_by_peer(self, test_values: Array) -> Array:
        sums = np.bincount(self._users[self._test_rows], test_values, self._peer_count)
        return _divide_or_nan(sums, self.test_counts)


def _divide_or_nan(numerators: Array, denominators: Array) -> Array:
    quotients = np.full(len(numerators), np.nan)
    return np.divide(numerators, denominators, out=quotients, where=denominators > 0)
