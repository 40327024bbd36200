"""The ring and the torus: periodic grids, in which every peer has the same neighbourhood."""

import math

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE, PeerIds, sort_into
from whofriends.protocol.base.jit import jit_inline, jit_no_alloc
from whofriends.protocol.base.ragged import split_array
from whofriends.protocol.base.rng import draw_uniform, hash_counter
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends.closed_forms import compute_link_probability
from whofriends.sim.worlds.base import freeze_array
from whofriends.sim.worlds.sets.space import CUTOFF_IN_SPREADS, Space

# At this link probability or above, one variate per offset is cheapest. Below it, skipping from
# one link to the next is.
_MIN_DENSE_PROBABILITY = 0.04


class Lattice(Space):
    """`width` × `height` positions, numbered row by row. A ring has one row.

    `peer_by_position` is a permutation of the peer ids.
    """

    def __init__(
        self, width: int, height: int, peer_by_position: PeerIds, spread: float, resolution: float
    ) -> None:
        self._width, self._height = width, height
        self._peer_by_position = freeze_array(peer_by_position)
        positions = np.empty(len(peer_by_position), ID_DTYPE)
        positions[peer_by_position] = np.arange(len(peer_by_position))
        self.positions = freeze_array(positions)
        axes = np.divmod(positions, width)[::-1][: 1 + (height > 1)]
        periods = np.array([width, height][: len(axes)], float)
        super().__init__(np.stack(axes, axis=1).astype(float), periods, spread, resolution)
        self._offsets, distances = self._list_offsets(max(CUTOFF_IN_SPREADS * spread, resolution))
        self._near_count = int(distances.searchsorted(resolution, "right"))
        probabilities = compute_link_probability(distances, spread)
        self._mean_set_size = float(probabilities.sum())
        self._dense_thresholds = probabilities[probabilities >= _MIN_DENSE_PROBABILITY] * 2**32
        sparse_probabilities = probabilities[len(self._dense_thresholds) :]
        self._cumulative_hazards = np.cumsum(-np.log1p(-sparse_probabilities))

    def _list_offsets(self, radius: float) -> tuple[Array, Array]:
        """Return the nonzero (x, y) offsets within `radius`, shortest first, and their lengths."""
        x_range, y_range = (
            np.arange(-min((side - 1) // 2, int(radius)), min(side // 2, int(radius)) + 1)
            for side in (self._width, self._height)
        )
        offsets = np.stack([axis.ravel() for axis in np.meshgrid(x_range, y_range)], axis=1)
        lengths = np.sqrt((offsets**2).sum(axis=1))
        order = lengths.argsort(kind="stable")[1 : np.count_nonzero(lengths <= radius)]
        return offsets[order].astype(ID_DTYPE), lengths[order]

    def find_nearest(self, peer: int, count: int) -> PeerIds:
        if min(count, len(self.points) - 1) > len(self._offsets):
            self._offsets = self._list_offsets(len(self.points))[0]
        y, x = divmod(int(self.positions[peer]), self._width)
        offsets = self._offsets[:count]
        rows, columns = (y + offsets[:, 1]) % self._height, (x + offsets[:, 0]) % self._width
        return self._peer_by_position[rows * self._width + columns]

    def count_near(self, mask: Array) -> Array:
        if mask.all():
            return np.full(len(mask), self._near_count)
        # The disc is a stack of horizontal intervals, each a difference of two prefix sums.
        width = self._width
        grid = mask[self._peer_by_position].reshape(self._height, width)
        prefix_sums = np.zeros((self._height, 3 * width + 1), np.int64)
        np.cumsum(np.tile(grid, 3), axis=1, out=prefix_sums[:, 1:])
        disc = np.append(self._offsets[: self._near_count], [[0, 0]], axis=0)
        counts = -grid.astype(int)
        for y_offset in set(disc[:, 1].tolist()):
            columns = width + disc[disc[:, 1] == y_offset, 0]
            ends, starts = prefix_sums[:, columns.max() + 1 :], prefix_sums[:, columns.min() :]
            counts += np.roll(ends[:, :width] - starts[:, :width], -y_offset, axis=0)
        return counts.ravel()[self.positions]

    def get_locality_order(self) -> PeerIds:
        return self._peer_by_position

    def sample_initial_sets(self, socialness: Array, key: int, peers: PeerIds) -> list[PeerIds]:
        max_set_size = len(self._dense_thresholds) + len(self._cumulative_hazards)
        mean_link_count = self._mean_set_size * len(peers)
        capacity = int(mean_link_count + 12 * math.sqrt(mean_link_count)) + max_set_size
        links, bounds = np.empty(capacity, ID_DTYPE), np.zeros(len(peers) + 1, np.int64)
        _sample_sets(
            self.positions[peers],
            socialness[peers],
            key,
            self._width,
            self._height,
            self._peer_by_position,
            self._offsets,
            self._dense_thresholds,
            self._cumulative_hazards,
            np.empty(max_set_size + 1, ID_DTYPE),
            links,
            bounds,
        )
        return split_array(links, bounds)


@jit_inline
def _wrap_coordinate(coordinate: int, side: int) -> int:
    return coordinate + side * (np.int64(coordinate < 0) - np.int64(coordinate >= side))  # type: ignore[return-value]


@jit_no_alloc
def _sample_sets(
    positions: Array,
    socialness: Array,
    key: int,
    width: int,
    height: int,
    peer_by_position: Array,
    offsets: Array,
    dense_thresholds: Array,
    cumulative_hazards: Array,
    scratch: Array,
    links: Array,
    bounds: Array,
) -> None:
    """Write the sorted initial set at `positions[i]` to `links[bounds[i]:bounds[i + 1]]`."""
    dense_count, sparse_count = len(dense_thresholds), len(cumulative_hazards)
    for row in range(len(positions)):
        peer_key, peer_socialness, size = hash_counter(key, positions[row]), socialness[row], 0
        for index in range(dense_count):
            variate = np.int64(hash_counter(peer_key, index) >> np.uint64(32))
            scratch[index] = variate < peer_socialness * dense_thresholds[index]
        for index in range(dense_count):
            is_linked, scratch[np.uint32(size)] = scratch[index], index
            size += is_linked
        # Distant links are the events of a Poisson process along the cumulative hazard.
        hazard, counter, index = 0.0, dense_count, -1
        while True:
            hazard -= np.log(1 - draw_uniform(peer_key, counter))
            index, end = index + 1, sparse_count
            while index < end:
                middle = (index + end) >> 1
                is_before = cumulative_hazards[middle] <= hazard
                index, end = (middle + 1, end) if is_before else (index, middle)
            if index >= sparse_count:
                break
            scratch[size] = dense_count + index
            size += draw_uniform(peer_key, counter + 1) < peer_socialness
            hazard, counter = cumulative_hazards[index], counter + 2
        y, x = divmod(positions[row], width)
        for index in range(size):
            offset_index = np.uint32(scratch[index])
            target_x = _wrap_coordinate(x + offsets[offset_index, 0], width)
            target_y = _wrap_coordinate(y + offsets[offset_index, 1], height)
            scratch[index] = peer_by_position[np.uint32(target_y * width + target_x)]
        if bounds[row] + size > len(links):
            raise MemoryError
        sort_into(scratch[:size], links[bounds[row] :])
        bounds[row + 1] = bounds[row] + size
