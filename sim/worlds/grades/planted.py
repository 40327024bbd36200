"""Planted instances: clusters of similar users, and esoteric users with random grades."""

from fractions import Fraction
from math import floor
from typing import Literal

import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import GRADE_DTYPE, WORD_DTYPE, count_words, pack_bits
from whofriends.protocol.billboard.constants import ModelParameters, compute_quorum

ClusterLayout = Literal["far", "close", "hot", "edge"]
NO_CLUSTER = -1


def compute_cluster_sizes(
    user_count: int, popularity: float, esoteric_fraction: float
) -> list[int]:
    """Return the sizes of ⌊(1 − `esoteric_fraction`) / α⌋ clusters, or of as many as fit.

    Each has at least ⌈αn⌉ users. Any shortfall is taken from the esoteric users.
    """
    min_size, esoteric = compute_quorum(popularity, user_count), _to_fraction(esoteric_fraction)
    cluster_count = min(floor((1 - esoteric) / _to_fraction(popularity)), user_count // min_size)
    member_count = max(user_count - floor(esoteric * user_count), cluster_count * min_size)
    return [(member_count + cluster) // cluster_count for cluster in range(cluster_count)]


def count_required_objects(layout: ClusterLayout, distance: int, cluster_count: int) -> int:
    """Return the minimum number of objects for `cluster_count` clusters in `layout`."""
    if layout == "close":
        return 3 * max(1, distance) * cluster_count
    return 4 * distance if layout == "hot" else distance


def generate_preferences(
    rng: np.random.Generator, known: ModelParameters, sizes: list[int], layout: ClusterLayout
) -> tuple[Array, Array]:
    """Return (packed preference vectors, each user's cluster or NO_CLUSTER).

    The clusters have `sizes`, and users are assigned to them at random.
    """
    clusters = np.full(known.users, NO_CLUSTER, np.int32)
    clusters[: sum(sizes)] = np.repeat(np.arange(len(sizes)), sizes)
    rng.shuffle(clusters)
    shape = known.users, count_words(known.objects)
    preferences = rng.integers(2**64, size=shape, dtype=WORD_DTYPE)
    preferences &= pack_bits(np.ones(known.objects, GRADE_DTYPE))
    for cluster, centre in enumerate(_draw_centres(rng, known, len(sizes), layout)):
        members = rng.permutation(np.flatnonzero(clusters == cluster))
        preferences[members] = pack_bits(centre)
        _perturb_members(rng, preferences, members, known, layout)
    return preferences, clusters


def _to_fraction(value: float) -> Fraction:
    """Undo binary rounding, so that 0.6 / 0.2 is exactly 3."""
    return Fraction(value).limit_denominator(10**9)


def _draw_centres(
    rng: np.random.Generator, known: ModelParameters, cluster_count: int, layout: ClusterLayout
) -> Array:
    """Return random vectors or, for "close", one vector with disjoint sets of 3D flipped bits."""
    if layout != "close":
        return rng.integers(2, size=(cluster_count, known.objects), dtype=GRADE_DTYPE)
    cluster_by_object = rng.permutation(known.objects) // (3 * max(1, known.distance))
    base_vector = rng.integers(2, size=known.objects, dtype=GRADE_DTYPE)
    return base_vector ^ (cluster_by_object == np.arange(cluster_count)[:, None])


def _perturb_members(
    rng: np.random.Generator,
    preferences: Array,
    members: Array,
    known: ModelParameters,
    layout: ClusterLayout,
) -> None:
    """Flip random bits in the `preferences` of one cluster's `members`."""
    flip_count, eligible_objects = known.distance // 2, np.arange(known.objects)
    if layout == "hot":
        eligible_objects = rng.choice(eligible_objects, 4 * known.distance, replace=False)
    if layout == "edge":
        flip_count, members = (
            known.distance,
            members[compute_quorum(known.popularity, known.users) :],
        )
    for member in members if flip_count else ():
        flip_mask = np.zeros(known.objects, GRADE_DTYPE)
        flip_mask[rng.choice(eligible_objects, flip_count, replace=False)] = 1
        preferences[member] ^= pack_bits(flip_mask)
