"""Aggregates of per-peer and recorded values, computed as the summary computes them."""

import numpy as np
import polars as pl
lazy from scipy.special import stdtrit

from whofriends.protocol.base.types import Array

# The columns that are means over a user's test ratings, with the exponent of that power mean.
_EXPONENTS_BY_POOLED_COLUMN = {"rmse": 2, "mae": 1, "coverage": 1}
# Every percentile, and then the tail.
_CDF_LEVELS = np.concatenate([np.arange(100) / 100, [0.995, 0.999, 0.9999, 1]])


def estimate_mean(peers: pl.DataFrame, column: str) -> tuple[float, float, float]:
    """Return the mean of `column` over `peers` and its 95% CI, with NaN for what is undefined.

    Rating errors are pooled, so that each test rating counts once. One user's errors are
    correlated, so the interval treats users as the independent samples (a ratio estimator).
    """
    name = column.rpartition(".")[2]
    is_pooled = "tests" in peers and name in _EXPONENTS_BY_POOLED_COLUMN
    is_pooled &= not column.startswith("score.")
    exponent = _EXPONENTS_BY_POOLED_COLUMN[name] if is_pooled else 1
    peers = peers.filter(pl.col(column).cast(pl.Float64).is_finite())
    if not (peer_count := peers.height):
        return np.nan, np.nan, np.nan
    values = peers[column].cast(pl.Float64).to_numpy() ** exponent
    weights = peers["tests"].to_numpy() if is_pooled else np.ones(peer_count)
    mean = np.average(values, weights=weights)
    residuals = weights * (values - mean) / weights.sum()
    variance = (residuals**2).sum() * peer_count / max(1, peer_count - 1)
    half_width = stdtrit(peer_count - 1, 0.975) * np.sqrt(variance)
    estimates = np.array([mean, mean - half_width, mean + half_width])
    mean, low, high = (np.sqrt(estimates.clip(0)) if exponent == 2 else estimates).tolist()
    return mean, low, high


def compute_cdf(values: Array) -> tuple[list[float], list[float]]:
    """Return about 100 of the finite `values`, and the exact fraction of values up to each."""
    values = np.sort(values)
    points = np.unique(np.quantile(values, _CDF_LEVELS, method="inverted_cdf"))
    return points.tolist(), (np.searchsorted(values, points, "right") / len(values)).tolist()
