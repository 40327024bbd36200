"""A space of peers at the user's coordinates."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.jit import jit_inline, jit_no_alloc
from whofriends.protocol.base.rng import draw_uniform, hash_counter
from whofriends.protocol.base.types import Array
from whofriends.sim.worlds.base import freeze_array
from whofriends.sim.worlds.sets.space import CUTOFF_IN_SPREADS, Space, compute_squared_distance

MAX_POINTS = 100_000
_MAX_POINTS_PER_BOX = 256
_ROUNDING_MARGIN = 1 + 1e-9


class BoundingBoxes(NamedTuple):
    """The leaves of a k-d tree, which let a kernel skip groups of distant points."""

    members: PeerIds
    bounds: Array  # box i holds `members[bounds[i]:bounds[i + 1]]`
    lower_corners: Array
    upper_corners: Array


class PointSpace(Space):
    """Arbitrary points in any dimension, with no wraparound."""

    def __init__(self, points: Array, spread: float, resolution: float) -> None:
        super().__init__(points, np.full(points.shape[1], np.inf), spread, resolution)
        self._order = freeze_array(_argsort_widest_axis(points).astype(ID_DTYPE))
        leaves = list(_split_into_leaves(points, self._order))
        self._boxes = BoundingBoxes(
            np.concatenate(leaves),
            np.cumsum([0, *map(len, leaves)]),
            np.array([points[leaf].min(axis=0) for leaf in leaves]),
            np.array([points[leaf].max(axis=0) for leaf in leaves]),
        )

    def find_nearest(self, peer: int, count: int) -> PeerIds:
        order = self.compute_distances(peer, slice(None)).argsort(kind="stable")
        return order[order != peer][:count].astype(ID_DTYPE)

    def count_near(self, mask: Array) -> Array:
        counts = np.zeros(len(mask), np.int64)
        _count_near(self.points, self.periods, self._boxes, mask, self.resolution**2, counts)
        return counts

    def get_locality_order(self) -> PeerIds:
        return self._order

    def sample_initial_sets(self, socialness: Array, key: int, peers: PeerIds) -> list[PeerIds]:
        points, periods, boxes = self.points, self.periods, self._boxes
        sets, buffer = [], np.empty(len(points), ID_DTYPE)
        for peer in peers.tolist():
            size = _sample_set(
                points, periods, boxes, peer, socialness[peer], self.spread, key, buffer
            )
            sets.append(freeze_array(np.sort(buffer[:size])))
        return sets


def _argsort_widest_axis(points: Array) -> Array:
    return points[:, np.ptp(points, axis=0).argmax()].argsort(kind="stable")


def _split_into_leaves(points: Array, peers: PeerIds) -> Iterator[PeerIds]:
    if len(peers) <= _MAX_POINTS_PER_BOX:
        yield peers
        return
    for half in np.array_split(peers[_argsort_widest_axis(points[peers])], 2):
        yield from _split_into_leaves(points, half)


@jit_inline
def _bound_squared_distance(points: Array, peer: int, boxes: BoundingBoxes, box: int) -> float:
    """Return a lower bound on the squared distance from `peer` to any point in `box`."""
    total = 0.0
    for axis in range(points.shape[1]):
        lower, upper = boxes.lower_corners[box, axis], boxes.upper_corners[box, axis]
        total += (min(max(points[peer, axis], lower), upper) - points[peer, axis]) ** 2
    return total / _ROUNDING_MARGIN


@jit_no_alloc
def _count_near(
    points: Array,
    periods: Array,
    boxes: BoundingBoxes,
    mask: Array,
    squared_radius: float,
    counts: Array,
) -> None:
    for peer in boxes.members:
        for box in range(len(boxes.lower_corners)):
            if _bound_squared_distance(points, peer, boxes, box) <= squared_radius:
                for other in boxes.members[boxes.bounds[box] : boxes.bounds[box + 1]]:
                    squared_distance = compute_squared_distance(points, periods, peer, other)
                    is_near = squared_distance <= squared_radius
                    counts[peer] += is_near and mask[other] and other != peer


@jit_no_alloc
def _sample_set(
    points: Array,
    periods: Array,
    boxes: BoundingBoxes,
    peer: int,
    socialness: float,
    spread: float,
    key: int,
    buffer: Array,
) -> int:
    """Write the initial set of `peer` to `buffer`, unsorted, and return its size."""
    peer_key, size = hash_counter(key, peer), 0
    for box in range(len(boxes.lower_corners)):
        min_distance_in_spreads = (
            np.sqrt(_bound_squared_distance(points, peer, boxes, box)) / spread
        )
        if min_distance_in_spreads > CUTOFF_IN_SPREADS:
            continue
        # In most boxes no variate passes even the largest probability. This loop is vectorised,
        # so it rejects those boxes faster than the next one would.
        members = boxes.members[boxes.bounds[box] : boxes.bounds[box + 1]]
        max_probability = socialness * np.exp(-2 * min_distance_in_spreads) * _ROUNDING_MARGIN
        candidate_count = 0
        for index in range(len(members)):
            candidate_count += draw_uniform(peer_key, members[index]) <= max_probability
        if not candidate_count:
            continue
        for other in members:
            variate = draw_uniform(peer_key, other)
            if variate <= max_probability:
                squared_distance = compute_squared_distance(points, periods, peer, other)
                if variate / socialness < np.exp(-np.sqrt(4 * squared_distance / spread**2)):
                    buffer[size] = other
                    size += other != peer
    return size
