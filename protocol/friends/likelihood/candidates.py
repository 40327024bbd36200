"""The choice of the peers to embed, by the votes of the friends' lists."""

import math

import numpy as np

from whofriends.protocol.base.ids import PeerIds
from whofriends.protocol.base.jit import jit_kernel
from whofriends.protocol.base.ragged import RaggedArray
from whofriends.protocol.base.reindexing import reindex_lists
from whofriends.protocol.base.rng import draw_uniform
from whofriends.protocol.base.top_k import compute_upper_quantile
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends.model import SetModel
from whofriends.protocol.friends.similarity import count_own_overlaps

# Beyond the neighbourhood, this many set sizes of peers fix the positions near its boundary.
_MARGIN_IN_SETS = 1.23
_MIN_CANDIDATE_COUNT = 63
# A list has a full vote if it shares this fraction of the longer of itself and S_u.
_FULL_VOTE_OVERLAP = 0.25


def select_candidates(
    own_id: int, friends: PeerIds, lists: RaggedArray, model: SetModel
) -> tuple[PeerIds, int]:
    """Return the sorted peers to embed, and the maximum length of a list that is accepted.

    `lists` are the sets of `friends`. Their median length measures the local density.
    """
    local_size = max(len(friends), round(compute_upper_quantile(lists.lengths, 0.5)))
    max_length = model.get_max_list_length(local_size)
    density = min(max(1.0, local_size / model.set_size), model.max_density)
    count = max(
        _MIN_CANDIDATE_COUNT, density * (model.head_length + _MARGIN_IN_SETS * model.set_size)
    )
    if math.isfinite(model.max_density):
        # A ring or a torus wraps around, and only a part of it has a Euclidean embedding.
        count = min(count, max(model.population / 2, 1.25 * model.near_count))
    ids, indices, bounds = reindex_lists(friends, lists, model.population, max_length)
    overlaps = count_own_overlaps(indices, bounds, len(ids))
    candidates = _select_by_votes(own_id, ids, indices, bounds, overlaps, round(count))
    candidates.sort()
    return candidates, max_length


@jit_kernel
def _select_by_votes(
    own_id: int, ids: PeerIds, indices: Array, bounds: Array, overlaps: Array, count: int
) -> PeerIds:
    """Return at most `count` of `ids`, except `own_id`. List 0 is the caller's own."""
    votes, friend_count = np.zeros(len(ids)), bounds[1]
    for i in range(len(overlaps)):
        members = indices[bounds[i] : bounds[i + 1]]
        length = max(len(members), friend_count, 1)
        vote = min(1.0, (overlaps[i] + 1) / (_FULL_VOTE_OVERLAP * length)) if i else 1.0
        # The long lists of a nearby cluster must not outvote the caller's sparse surroundings.
        vote *= min(1.0, 2 * friend_count / length)
        for index in members:
            votes[index] += vote
    for index in range(len(ids)):
        # Ties are broken at random, so that the choice is independent of the id.
        votes[index] *= (ids[index] != own_id) * (1 + 1e-6 * draw_uniform(own_id, ids[index]))
    cutoff = compute_upper_quantile(votes, (count + 0.5) / len(ids)) if count < len(ids) else 0.0
    candidates, candidate_count = np.empty(len(ids), np.int32), 0
    for index in range(len(ids)):
        candidates[candidate_count] = ids[index]
        candidate_count += votes[index] > cutoff
    return candidates[:candidate_count]
