"""Closed forms of the ring model. λ is `spread`, Δ is `resolution` and C is `socialness`."""

import math
from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.types import Array

MAX_SPREAD = 2000  # `compute_refined_accuracy` takes O(λ²) time


class ExpectedAccuracy(NamedTuple):
    """The means of ρ (eq. 3) and τ (eq. 4)."""

    rho: float
    tau: float

    def to_metrics(self) -> dict[str, float]:
        """Return ρ, τ and the error under their summary keys."""
        return {"rho": self.rho, "tau": self.tau, "error": 1 - self.rho + self.tau}


def compute_link_probability(distance: Array, spread: float) -> Array:
    """Return the probability that a peer at `distance` is in S_u, for C = 1 (eq. 1 and 2)."""
    return np.exp(-2 * distance / spread)


def compute_threshold(spread: float, resolution: float) -> float:
    """Return k of eq. 5: to within O(1/λ), the expected overlap of two sets at distance Δ."""
    return (spread / 2 + resolution - 2) * math.exp(-2 * resolution / spread)


def compute_discovery_accuracy(
    population: int, spread: float, resolution: int, socialness: float
) -> ExpectedAccuracy:
    """Return the accuracy of the initial sets. `socialness` is the mean C."""
    distances = np.arange(1, min(population // 2, resolution + math.ceil(20 * spread)) + 1)
    return _compute_accuracy(socialness * compute_link_probability(distances, spread), resolution)


def compute_refined_accuracy(
    spread: float, resolution: int, socialness: float, among_friends: bool = False
) -> ExpectedAccuracy:
    """Return the accuracy of Theorem 1's rule, ignoring the ring's wrap-around.

    With `among_friends`, only members of the initial set are candidates, as in Section V.
    """
    distances = np.arange(1, resolution + math.ceil(5 * spread))
    min_overlap = max(1, math.ceil(socialness**2 * compute_threshold(spread, resolution)))
    acceptance = _compute_overlap_tail(len(distances), spread, socialness, min_overlap)
    if among_friends:
        acceptance *= socialness * compute_link_probability(distances, spread)
    return _compute_accuracy(acceptance, resolution)


def _compute_accuracy(acceptance_by_distance: Array, resolution: int) -> ExpectedAccuracy:
    near, far = acceptance_by_distance[:resolution], acceptance_by_distance[resolution:]
    return ExpectedAccuracy(float(near.sum() / resolution), float(far.sum() / resolution))


def _compute_overlap_tail(
    max_distance: int, spread: float, socialness: float, min_overlap: int
) -> Array:
    """Return P(overlap ≥ `min_overlap`) at distances 1 to `max_distance`.

    At distance d, each of the d − 1 inner peers is in both sets with probability C²α^d, and the
    j-th outer peer on either side with probability C²α^(d + 2j). The generating function of their
    sum is evaluated at roots of unity and inverted by FFT.
    """
    point_count = math.ceil(max(min_overlap, spread / 2) + 8 * math.sqrt(spread) + 8) | 1
    roots = np.exp(2j * np.pi * np.arange(point_count // 2 + 1) / point_count)
    distances = np.arange(1, 2 * math.ceil(max_distance / 2 + 2 * spread) + 3)
    factors = 1 + socialness**2 * compute_link_probability(distances, spread)[:, None] * (roots - 1)
    by_parity = factors.reshape(-1, 2, len(roots))
    outer = np.cumprod(by_parity[::-1], axis=0)[::-1].reshape(factors.shape)[2 : max_distance + 2]
    inner = factors[:max_distance] ** np.arange(max_distance)[:, None]
    probabilities = np.fft.irfft((inner * outer**2).conj(), point_count)
    return probabilities[:, min_overlap:].sum(axis=1).clip(0, 1)
