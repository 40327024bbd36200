"""A user's voters in `vote`: the users nearest to it on the shared sample."""

from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import compute_hamming_distances, pack_bits
from whofriends.protocol.billboard.vote_state import VoteState


class ClusterSize(NamedTuple):
    """The current guess at αn, and the size of the smallest cluster to serve."""

    expected: int
    minimum: int

    def compute_coverage_increment(self, smaller: ClusterSize) -> int:
        """Return the cluster size for one more coverage step, after which `smaller` is covered."""
        return self.expected * smaller.expected // max(1, self.expected - smaller.expected)

    def compute_dispute_limit(self, user_count: int) -> int:
        """Return the maximum number of disputed objects in the sample, enough for every cluster."""
        return max(64, 10 * user_count // self.expected)


class Neighbourhood(NamedTuple):
    """The `size` users within `radius` of one user on the shared sample."""

    distances: Array  # to every user
    radius: int
    size: int
    disagreement_rate: float  # the members' mean distance, as a fraction of the sample
    is_cluster: bool  # false for an esoteric user, whose nearest users are still distant


def find_neighbourhood(
    state: VoteState, sample_grades: Array, cluster_size: ClusterSize
) -> Neighbourhood:
    """Return the neighbourhood of a user whose grades of `state.sample` are `sample_grades`."""
    sample_size = len(sample_grades)
    distances = compute_hamming_distances(state.sample_grades, pack_bits(sample_grades))
    distances = np.where(state.is_present, distances, sample_size + 1)
    histogram = np.bincount(distances, minlength=sample_size + 2)[: sample_size + 1]
    radius, size, distance_sum, is_cluster = _choose_radius(
        histogram, cluster_size.expected, cluster_size.minimum
    )
    disagreement_rate = distance_sum / max(1, size * sample_size)
    return Neighbourhood(distances, radius, size, disagreement_rate, is_cluster)


@jit_no_alloc
def _choose_radius(
    histogram: Array, expected_size: int, min_size: int
) -> tuple[int, int, int, bool]:
    """Return (radius, size, sum of distances, is_cluster) from a `histogram` of distances.

    The radius starts where it includes `min_size` / 2 users, which allows for churn, and grows to
    the first gap, so nearer Byzantine users do not displace the cluster. It is capped near twice
    the radius that includes `expected_size` users, so filling the gap does not merge two clusters.
    """
    sample_size = len(histogram) - 1
    min_radius = expected_radius = sample_size
    size = 0
    for distance in range(sample_size + 1):
        size += histogram[distance]
        if 2 * size >= min_size:
            min_radius = min(min_radius, distance)
        if size >= expected_size:
            expected_radius = min(expected_radius, distance)
    max_radius = min(2 * expected_radius + 2, sample_size // 3)
    radius = size = distance_sum = 0
    for radius in range(sample_size + 1):
        size += histogram[radius]
        distance_sum += radius * histogram[radius]
        if radius >= min_radius and (
            radius >= max_radius
            or 50 * (histogram[radius + 1] + histogram[min(radius + 2, sample_size)]) <= size
        ):
            break
    return radius, size, distance_sum, 4 * min_radius <= sample_size
