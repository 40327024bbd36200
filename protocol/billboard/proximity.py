"""Algorithm A's proximity graph and majority vote. A set of users is a packed bit vector."""

from dataclasses import dataclass

import numpy as np

from whofriends.protocol.base.isolation import Immutable
from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import pack_bits, unpack_bits
from whofriends.protocol.billboard.claims import Claims
from whofriends.protocol.billboard.page import ABSENT
from whofriends.protocol.billboard.splits import Groups


@dataclass(frozen=True, eq=False)
class ProximityGraph(Immutable):
    """The packed n × n adjacency matrix that follows from the posts."""

    adjacency: Array


def find_close_users(labels: Array, own_labels: Array, far_threshold: int) -> Array:
    """Return the users whose `labels` differ from `own_labels` on under `far_threshold` parts."""
    separations = np.zeros(labels.shape[1], np.int32)
    _count_separations(labels, own_labels, separations)
    return pack_bits(separations < far_threshold)


def remove_far_edges(
    graph: ProximityGraph | None, groups: Groups, far_threshold: int
) -> ProximityGraph:
    """Return `graph` without the edges that one call to F marks far. None is the complete graph."""
    columns = map(np.ascontiguousarray, groups.labels.T)
    rows = np.array([find_close_users(groups.labels, column, far_threshold) for column in columns])
    return ProximityGraph(rows if graph is None else rows & graph.adjacency)


def expand_neighbours(graph: ProximityGraph, neighbours: Array, radius_count: int) -> list[Array]:
    """Return I(r) for r < `radius_count`: the users within 2^r edges of a user.

    `neighbours` is that user's I(0).
    """
    balls, frontier = [neighbours], neighbours
    for exponent in range(1, radius_count):
        visited = balls[-1]
        for _ in range(2 ** (exponent - 1)):
            if not frontier.any():
                break
            rows = graph.adjacency[unpack_bits(frontier, len(graph.adjacency)).view(bool)]
            frontier = np.bitwise_or.reduce(rows) & ~visited
            visited = visited | frontier
        balls.append(visited)
    return balls


def compute_majority(claims: Claims, voters: Array, object_count: int) -> Array:
    """Return the packed majority of the grades that `voters` posted. A tie or no vote is 0."""
    votes = claims.count_codes(voters, object_count)
    return pack_bits(votes[1::2] > votes[::2])


@jit_no_alloc
def _count_separations(labels: Array, own_labels: Array, separations: Array) -> None:
    for part in range(len(own_labels)):
        # ABSENT must not match ABSENT: two unknown groups are not known to be equal.
        own_label, row = np.int32(own_labels[part] - (own_labels[part] == ABSENT)), labels[part]
        for user in range(len(row)):
            separations[user] += np.int32(row[user] != own_label)
