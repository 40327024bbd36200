"""How `vote` chooses its next step, from the neighbourhoods of publicly sampled users.

A sampled user is not queried. Its neighbourhood and disputes are computed from its posts, so it
cannot misreport them and need not be online.
"""

from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from whofriends.protocol.base.isolation import Immutable
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import OBJECT_DTYPE, unpack_bits
from whofriends.protocol.billboard.neighbourhood import (
    ClusterSize,
    Neighbourhood,
    find_neighbourhood,
)
from whofriends.protocol.billboard.streams import use_stream
from whofriends.protocol.billboard.vote_state import VoteState
from whofriends.protocol.billboard.weighted_vote import WeightedVote

SAMPLED_USERS_PER_CLUSTER = 8
MAX_OBJECTS_PER_STEP = 16
MIN_DISPUTE = 3.0
# A cluster smaller than the current guess has few votes. While one may exist, the threshold is
# lower and no votes are attributed to honest disagreement.
MIN_DISPUTE_WHILE_GUESSING = 1.5
# Disputes include voters this far outside a neighbourhood. That separates clusters by enough that
# a user's own deviations on the sample cannot put it between two.
RADIUS_MARGIN = 4


@dataclass(frozen=True, eq=False)
class SampleReview(Immutable):
    """What the sampled users' neighbourhoods lack."""

    disputed_objects: Array  # would separate clusters that the sample does not yet separate
    needs_coverage: bool  # whether some cluster is too small for the coverage so far


@use_stream("review")
def review_sample(
    rng: np.random.Generator, state: VoteState, cluster_size: ClusterSize
) -> SampleReview:
    """Sample users, and merge their most disputed objects in round-robin order."""
    sampled_count = -(-SAMPLED_USERS_PER_CLUSTER * state.user_count // cluster_size.minimum)
    is_guessing = cluster_size.expected > cluster_size.minimum
    rankings, undersized_count = [], 0
    for user in rng.permutation(np.flatnonzero(state.is_present))[:sampled_count]:
        sample_grades = unpack_bits(state.sample_grades[user], len(state.sample))
        neighbourhood = find_neighbourhood(state, sample_grades, cluster_size)
        if neighbourhood.is_cluster:
            undersized_count += 4 * neighbourhood.size < 3 * cluster_size.expected
            rankings.append(_rank_disputes(state, sample_grades, neighbourhood, is_guessing))
    merged = (object_id for object_id in chain(*zip_longest(*rankings)) if object_id is not None)
    disputed_objects = np.array(list(dict.fromkeys(merged))[:MAX_OBJECTS_PER_STEP], OBJECT_DTYPE)
    return SampleReview(disputed_objects, 2 * undersized_count >= SAMPLED_USERS_PER_CLUSTER)


def _rank_disputes(
    state: VoteState, sample_grades: Array, neighbourhood: Neighbourhood, is_guessing: bool
) -> list[int]:
    is_voter = state.is_present & (neighbourhood.distances <= neighbourhood.radius + RADIUS_MARGIN)
    vote = WeightedVote(state, is_voter, 0.0 if is_guessing else neighbourhood.disagreement_rate)
    vote.apply_probes(state.sample, sample_grades)
    disputes = vote.compute_disputes()
    min_dispute = MIN_DISPUTE_WHILE_GUESSING if is_guessing else MIN_DISPUTE
    objects = np.flatnonzero(disputes >= min_dispute)
    return objects[np.argsort(-disputes[objects], kind="stable")][:MAX_OBJECTS_PER_STEP].tolist()
