"""The metric space in which peers have positions."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.jit import jit_inline, jit_no_alloc
from whofriends.protocol.base.threads import map_parallel
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends.closed_forms import compute_link_probability
from whofriends.sim.worlds.base import freeze_array

# Beyond this multiple of λ, the link probability of eq. 1 is below 1e-17.
CUTOFF_IN_SPREADS = 20


class Expectations(NamedTuple):
    """Expected values under eq. 1 with C = 1. `SetInputs` documents the fields."""

    near: float
    set_size: float
    half: float
    threshold: float
    self_overlap: float


class Space(ABC):
    """Points with Euclidean distance. Each axis wraps at its period, which may be infinite."""

    def __init__(self, points: Array, periods: Array, spread: float, resolution: float) -> None:
        self.points, self.periods = freeze_array(points.copy()), freeze_array(periods)
        self.spread, self.resolution = spread, resolution
        self._ids = np.arange(len(points), dtype=ID_DTYPE)  # indexing it bounds-checks an id

    def compute_distances(self, peer: int, ids: PeerIds | slice) -> Array:
        """Return the distance from `peer` to each of `ids`. An unknown id raises IndexError."""
        others = self._ids[ids]
        distances = np.empty(len(others))
        _fill_distances(self.points, self.periods, int(self._ids[peer]), others, distances)
        return distances

    @abstractmethod
    def find_nearest(self, peer: int, count: int) -> PeerIds:
        """Return a new array of the `count` other peers closest to `peer`, closest first."""

    @abstractmethod
    def count_near(self, mask: Array) -> Array:
        """Return, for each peer, the number of other peers in `mask` that lie within Δ."""

    @abstractmethod
    def sample_initial_sets(self, socialness: Array, key: int, peers: PeerIds) -> list[PeerIds]:
        """Sample the read-only initial set of each of `peers` by eq. 1, independently."""

    @abstractmethod
    def get_locality_order(self) -> PeerIds:
        """Return all peers, ordered so that peers with close positions tend to be adjacent."""

    def compute_expectations(self, sample: PeerIds) -> Expectations:
        """Return the expectations, averaged over the positions of the peers in `sample`."""
        rows = np.array(map_parallel(self._compute_expectations_at, sample.tolist()))
        return Expectations(*rows.mean(axis=0).tolist())

    def _compute_expectations_at(self, peer: int) -> Expectations:
        others = self.find_nearest(peer, len(self.points))
        distances = self.compute_distances(peer, others)
        probabilities = compute_link_probability(distances, self.spread)
        near_count = int(np.count_nonzero(distances <= self.resolution))
        # The threshold lies between the overlaps with the last peer inside Δ and the first outside.
        overlaps = [
            probabilities
            @ (
                compute_link_probability(self.compute_distances(other, others), self.spread)
                * (others != other)
            )
            for other in others[max(0, near_count - 1) : near_count + 1].tolist()
        ]
        return Expectations(
            near=near_count,
            set_size=probabilities.sum(),
            half=int(probabilities.cumsum().searchsorted(probabilities.sum() / 2)) + 1,
            threshold=math.fsum(overlaps) / len(overlaps),
            self_overlap=(probabilities**2).sum(),
        )


@jit_inline
def compute_squared_distance(points: Array, periods: Array, first: Any, second: Any) -> float:
    """Return the squared distance between the peers `first` and `second`."""
    total = 0.0
    for axis in range(len(periods)):
        difference = abs(points[first, axis] - points[second, axis])
        total += min(difference, periods[axis] - difference) ** 2
    return total


@jit_no_alloc
def _fill_distances(
    points: Array, periods: Array, peer: int, others: PeerIds, distances: Array
) -> None:
    for index in range(len(others)):
        distances[index] = np.sqrt(compute_squared_distance(points, periods, peer, others[index]))
