"""CalculatePreferences's public state: disjoint clusters of users, and who probes for each."""

from dataclasses import dataclass

import numpy as np

from whofriends.protocol.base.isolation import Immutable
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import (
    OBJECT_DTYPE,
    compute_hamming_distances,
    pack_bits,
    unpack_bits,
)
from whofriends.protocol.billboard.page import ABSENT, Page
from whofriends.protocol.billboard.streams import use_stream


@dataclass(frozen=True, eq=False)
class Clustering(Immutable):
    """Each user's cluster in `labels`, or ABSENT, and its packed estimate of the sample."""

    labels: Array
    estimates: Array
    far_threshold: int  # two users are neighbours if their estimates differ on fewer objects

    def find_neighbour_cluster(self, estimate: Array) -> int:
        """Return the cluster of the first clustered neighbour of `estimate`, or ABSENT."""
        is_neighbour = compute_hamming_distances(self.estimates, estimate) < self.far_threshold
        labels = self.labels[is_neighbour & (self.labels != ABSENT)]
        return int(labels[0]) if len(labels) else ABSENT


def cluster_users(page: Page, sample_size: int, far_threshold: int, min_size: int) -> Clustering:
    """Cluster the users who posted an estimate of `sample_size` objects in `page`.

    The first user with `min_size` unclustered neighbours, itself included, forms a cluster with
    them, until there is no such user. Every other user then joins a neighbour's cluster.
    """
    estimates, is_present = page.stack_vectors(sample_size)
    adjacency = np.array(
        [pack_bits(compute_hamming_distances(estimates, row) < far_threshold) for row in estimates]
    )
    labels = np.full(page.user_count, ABSENT, np.int32)
    is_unclustered = is_present.copy()
    while True:
        degrees = np.bitwise_count(adjacency & pack_bits(is_unclustered)).sum(axis=1)
        centres = np.flatnonzero(is_unclustered & (degrees >= min_size))
        if not len(centres):
            break
        is_member = is_unclustered & unpack_bits(adjacency[centres[0]], len(labels)).view(bool)
        labels[is_member] = labels.max() + 1
        is_unclustered &= ~is_member
    cores = Clustering(labels.copy(), estimates, far_threshold)
    for user in np.flatnonzero(is_unclustered):
        labels[user] = cores.find_neighbour_cluster(estimates[user])
    return Clustering(labels, estimates, far_threshold)


@dataclass(frozen=True, eq=False)
class ClusterAssignment(Immutable):
    """In each cluster, the `prober_count` members from rank `first_ranks[j]` on probe object j.

    Ranks wrap around at the cluster's size.
    """

    labels: Array
    ranks: Array  # of each user within its cluster
    cluster_sizes: Array
    first_ranks: Array
    prober_count: int

    def get_objects(self, user: int) -> Array:
        """Return the objects that `user` probes, which are none if it is in no cluster."""
        if self.labels[user] == ABSENT:
            return np.empty(0, OBJECT_DTYPE)
        offsets = (self.ranks[user] - self.first_ranks) % self.cluster_sizes[self.labels[user]]
        return np.flatnonzero(offsets < self.prober_count).astype(OBJECT_DTYPE)


@use_stream("cluster assignment")
def draw_cluster_assignment(
    rng: np.random.Generator, clustering: Clustering, object_count: int, prober_count: int
) -> ClusterAssignment:
    """Assign each object to `prober_count` members of every cluster, with equal loads."""
    labels = clustering.labels
    sizes, ranks = np.bincount(labels[labels != ABSENT]), np.zeros(len(labels), np.int64)
    for cluster, size in enumerate(sizes):
        ranks[labels == cluster] = rng.permutation(size)
    first_ranks = prober_count * rng.permutation(object_count)
    return ClusterAssignment(labels, ranks, sizes, first_ranks, prober_count)


def compute_cluster_majorities(page: Page, assignment: ClusterAssignment) -> Array:
    """Return each cluster's packed majority of the assigned grades in `page`. A tie is 0."""
    votes = np.zeros((len(assignment.cluster_sizes), len(assignment.first_ranks), 2), np.int32)
    for user in np.flatnonzero(assignment.labels != ABSENT).tolist():
        objects, grades = page.grades(user)
        is_assigned = np.isin(objects, assignment.get_objects(user))
        votes[assignment.labels[user], objects[is_assigned], grades[is_assigned]] += 1
    return pack_bits(votes[..., 1] > votes[..., 0])
