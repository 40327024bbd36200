"""The constants of LARGE_RADIUS and CalculatePreferences, tuned by experiment."""

from math import ceil, log
from typing import NamedTuple

from whofriends.protocol.billboard.constants import ModelParameters, compute_quorum

# LARGE_RADIUS has this many groups per ln n of D.
GROUP_FACTOR = 1.0
# COALESCE's radius, in units of D / the number of groups.
RADIUS_FACTOR = 0.25
# The bound of the selection among a group's candidates, in the same units.
MISMATCH_FACTOR = 1.0
# A group needs this many users of each cluster, on average.
MIN_CLUSTER_USERS_PER_GROUP = 24

# CalculatePreferences samples so many objects that users at distance D differ on this many.
SAMPLE_DISTANCE = 6
# Two users are neighbours if their estimates differ on less than this many times that.
FAR_FACTOR = 7 / 3
PROBER_COUNT = 12
# The minimum size of a cluster, in units of αn. Below 1, a cluster survives lost posts.
CLUSTER_FACTOR = 0.75


class LargeRadiusConstants(NamedTuple):
    """The constants of LARGE_RADIUS."""

    group_count: int
    group_distance: int  # the distance of similar users within a group, with high probability
    radius: int  # COALESCE's
    max_mismatches: int


def compute_large_radius_constants(known: ModelParameters) -> LargeRadiusConstants:
    """Return the constants of LARGE_RADIUS for `known`.

    Where the original puts each user in several groups, because D is large against αn, this caps
    the number of groups instead.
    """
    max_count = compute_quorum(known.popularity, known.users) // MIN_CLUSTER_USERS_PER_GROUP
    group_count = max(1, min(ceil(GROUP_FACTOR * known.distance / log(known.users)), max_count))
    mean_distance = known.distance / group_count
    return LargeRadiusConstants(
        group_count=group_count,
        group_distance=ceil(2 * mean_distance),
        radius=ceil(RADIUS_FACTOR * mean_distance),
        max_mismatches=ceil(MISMATCH_FACTOR * mean_distance),
    )


class ClusteringConstants(NamedTuple):
    """The constants of CalculatePreferences."""

    sample_size: int
    sample_distance: int
    far_threshold: int
    min_cluster_size: int
    prober_count: int  # the members of each cluster who probe each object


def compute_clustering_constants(known: ModelParameters) -> ClusteringConstants:
    """Return the constants of CalculatePreferences for `known`. The sample may exceed m."""
    return ClusteringConstants(
        sample_size=ceil(SAMPLE_DISTANCE * known.objects / max(1, known.distance)),
        sample_distance=SAMPLE_DISTANCE,
        far_threshold=ceil(FAR_FACTOR * SAMPLE_DISTANCE),
        min_cluster_size=compute_quorum(CLUSTER_FACTOR * known.popularity, known.users),
        prober_count=PROBER_COUNT,
    )
