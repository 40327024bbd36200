"""Round one of `sharp` and `robust`: rank peers by the weighted votes of the contacts' lists."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.jit import jit_kernel
from whofriends.protocol.base.ragged import ArraySchema, RaggedArray
from whofriends.protocol.base.reindexing import reindex_lists
from whofriends.protocol.base.rng import draw_uniform
from whofriends.protocol.base.top_k import compute_upper_quantile, select_top_k
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends.model import SetModel
from whofriends.protocol.friends.robust_weights import compute_robust_weights
from whofriends.protocol.friends.similarity import count_own_overlaps

# The density estimate treats a friend below this fraction of the top vote as a false positive.
_MIN_VOTE_FRACTION = 0.03


class Ranking(NamedTuple):
    """A peer's candidates. Their number tells other peers its estimate of the density."""

    peers: PeerIds  # nearest first
    # The length that the density implies, if an isolated cluster has fewer peers; otherwise 0.
    unreached_length: int


@lru_cache(maxsize=16)
def get_link_list_schema(population: int) -> ArraySchema:
    """Return the schema of sorted lists of valid ids in which no id occurs more than twice."""
    return ArraySchema(
        ID_DTYPE, lambda data, starts, ends: _validate_link_lists(data, starts, ends, population)
    )


def rank_by_votes(
    own_id: int, own_links: PeerIds, lists: RaggedArray, model: SetModel, is_robust: bool
) -> Ranking:
    """Return the peers with the most votes from `lists`, in descending order of votes.

    A list votes for its members with its squared cosine to `own_links`, in which a peer may occur
    twice. If `is_robust`, copies share one vote and a mirror of `own_links` has none.
    """
    max_length = model.get_max_list_length(len(own_links))
    ids, indices, bounds = reindex_lists(own_links, lists, model.population, max_length)
    overlaps = count_own_overlaps(indices, bounds, len(ids))
    if is_robust:
        weights = compute_robust_weights(
            indices, bounds, len(ids), overlaps, model.set_size, model.self_overlap_ratio
        )
    else:
        weights = overlaps * overlaps
    votes = _sum_votes(own_id, ids, indices, bounds, weights)
    density = 1.0
    if model.median_friend_rank:
        median_rank = _find_median_friend_rank(votes, indices[: len(own_links)])
        density = median_rank / model.median_friend_rank
    length = model.get_ranking_length(density)
    peers = ids.take(select_top_k(votes, min(length, int(np.count_nonzero(votes)))))
    return Ranking(peers, length if len(peers) < length else 0)


@jit_kernel
def _validate_link_lists(data: Array, starts: Array, ends: Array, population: int) -> Array:
    valid_rows = np.empty(len(starts), np.uint8)
    for row in range(len(starts)):
        ids = data[starts[row] : ends[row]]
        is_valid = len(ids) == 0 or (ids[0] >= 0 and ids[-1] < population)
        for i in range(1, len(ids)):
            is_valid &= ids[i - 1] <= ids[i] and (i < 2 or ids[i - 2] < ids[i])
        valid_rows[row] = is_valid
    return valid_rows


@jit_kernel
def _sum_votes(own_id: int, ids: PeerIds, indices: Array, bounds: Array, weights: Array) -> Array:
    """Return each peer's votes. List 0 only ranks its members above peers with no votes."""
    votes = np.zeros(len(ids))
    for i in range(len(weights)):
        members = indices[bounds[i] : bounds[i + 1]]
        vote = weights[i] / max(1, len(members)) if i else 1e-6
        for index in members:
            votes[index] += vote
    for index in range(len(ids)):
        # Ties are broken at random, so that a rank is independent of the id.
        votes[index] *= (ids[index] != own_id) * (1 + 1e-9 * draw_uniform(own_id, ids[index]))
    return votes


@jit_kernel
def _find_median_friend_rank(votes: Array, friends: Array) -> int:
    """Return how many peers have more votes than the median of `friends`.

    The result depends on the peer density, but not on the number of false negatives.
    """
    friend_votes, count = np.zeros(len(friends)), 0
    min_vote = _MIN_VOTE_FRACTION * compute_upper_quantile(votes, 0.0)
    for friend in friends:
        friend_votes[count] = votes[friend]
        count += votes[friend] > min_vote
    median_vote, rank = compute_upper_quantile(friend_votes[:count], 0.5), 0
    for vote in votes:
        rank += vote > median_vote
    return rank
