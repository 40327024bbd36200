"""Round two of `sharp` and `robust`: select the candidates whose rankings match the caller's."""

import numpy as np

from whofriends.protocol.base.ids import PeerIds
from whofriends.protocol.base.jit import jit_kernel
from whofriends.protocol.base.ragged import RaggedArray
from whofriends.protocol.base.reindexing import reindex_lists
from whofriends.protocol.base.set_operations import is_member
from whofriends.protocol.base.top_k import compute_upper_quantile, select_top_k
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends.cutoff import clamp_cutoff
from whofriends.protocol.friends.model import SetModel
from whofriends.protocol.friends.vote_ranking import Ranking

# Under `robust`, how far a candidate's own ranking can move it, as a fraction of the head length.
_MAX_SHIFT_FRACTION = 0.15


def select_neighbours(
    friends: PeerIds,
    own_ranking: Ranking,
    senders: PeerIds,
    rankings: RaggedArray,
    model: SetModel,
    is_robust: bool,
    socialness: float = 1.0,
) -> PeerIds:
    """Return the sorted neighbours among `own_ranking.peers`, given the `rankings` of `senders`.

    The head of a ranking is its sender's estimate of its neighbourhood, and candidates are ordered
    by the overlap of their head with the caller's. A Byzantine peer can report any head, so with
    `is_robust` the heads of `friends` determine the order, and a candidate's own only adjusts it.
    `socialness` is the caller's C.
    """
    candidates = own_ranking.peers
    candidate_count = len(candidates)
    buffer = rankings.buffer
    median_length = _find_median_length(buffer.starts, buffer.ends, rankings.rows, candidate_count)
    density = model.estimate_density(max(median_length, own_ranking.unreached_length))
    neighbour_count = max(1, round(model.near_count * density))
    head_length = max(1, round(model.head_length * density))
    # Candidates come first, so a candidate's local index equals its rank.
    own_ids = np.concatenate((candidates, senders, friends))
    ids, indices, bounds = reindex_lists(
        own_ids, rankings, model.population, prefix_length=head_length
    )
    sender_indices = indices[candidate_count : candidate_count + len(senders)]
    friend_indices = indices[candidate_count + len(senders) : len(own_ids)]
    if is_robust:
        order = _order_by_friend_votes(
            indices,
            bounds,
            sender_indices,
            friend_indices,
            candidate_count,
            len(ids),
            neighbour_count,
        )
        max_shift = _MAX_SHIFT_FRACTION * head_length
    else:
        order, max_shift = np.arange(candidate_count, dtype=np.uint32), float(candidate_count)
    scores = _score_candidates(indices, bounds, sender_indices, order, head_length, max_shift)
    if model.boundary_probability:
        ranked = candidates.take(select_top_k(scores, candidate_count))
        probability = socialness * model.boundary_probability
        neighbour_count = clamp_cutoff(is_member(ranked, friends), neighbour_count, probability)
    neighbours = candidates.take(select_top_k(scores, neighbour_count))
    neighbours.sort()
    return neighbours


@jit_kernel
def _find_median_length(starts: Array, ends: Array, rows: Array, own_length: int) -> float:
    """Return the median of `own_length` and the lengths of the non-empty rankings."""
    lengths, count = np.zeros(len(rows) + 1), 1
    lengths[0] = own_length
    for row in rows:
        lengths[count] = ends[row] - starts[row]
        count += ends[row] > starts[row]
    return compute_upper_quantile(lengths[:count], 0.5)


@jit_kernel
def _order_by_friend_votes(
    indices: Array,
    bounds: Array,
    senders: Array,
    friends: Array,
    candidate_count: int,
    peer_count: int,
    neighbour_count: int,
) -> Array:
    """Return the candidates ordered by the votes of the friends whose heads best cover `friends`.

    Poll results are the evidence that Byzantine peers influence least.
    """
    is_friend = np.zeros(peer_count, np.uint8)
    for friend in friends:
        # A friend that is not a candidate may be a false positive.
        is_friend[friend] = friend < candidate_count
    coverages, voters, voter_count = np.zeros(len(senders)), np.empty(len(senders), np.int64), 0
    for i in range(len(senders)):
        head = indices[bounds[i + 1] : bounds[i + 2]][:neighbour_count]
        if is_friend[senders[i]] and len(head):
            coverage = 0
            for j in range(len(head)):
                coverage += is_friend[head[j]]
            coverages[voter_count], voters[voter_count] = coverage, i
            voter_count += 1
    min_coverage = compute_upper_quantile(coverages[:voter_count], 0.5) - 0.5
    max_coverage = compute_upper_quantile(coverages[:voter_count], 0.1)
    votes = np.zeros(peer_count)
    for i in range(voter_count):
        if coverages[i] > min_coverage:
            vote = min(coverages[i], max_coverage) - min_coverage
            for index in indices[bounds[voters[i] + 1] : bounds[voters[i] + 2]][:neighbour_count]:
                votes[index] += vote
    for rank in range(candidate_count):
        votes[rank] -= 1e-9 * rank
    return select_top_k(votes[:candidate_count], candidate_count)


@jit_kernel
def _score_candidates(
    indices: Array, bounds: Array, senders: Array, order: Array, head_length: int, max_shift: float
) -> Array:
    """Return each candidate's negated final rank. One with no head keeps its rank in `order`."""
    candidate_count = len(order)
    overlaps, head_lengths = np.zeros(candidate_count), np.zeros(candidate_count)
    for i in range(len(senders)):
        head = indices[bounds[i + 1] : bounds[i + 2]]
        # Each of the two heads omits its sender, which belongs in it.
        overlap = 2 * (senders[i] < head_length)
        for j in range(len(head)):
            overlap += head[j] < min(head_length, candidate_count)
        overlaps[senders[i]], head_lengths[senders[i]] = overlap, len(head)
    scores, responder_ranks = np.zeros(candidate_count), np.empty(candidate_count, np.int64)
    responder_count = 0
    for rank in range(candidate_count):
        peer = order[rank]
        scores[peer] = -rank
        overlaps[peer] = overlaps[peer] - rank / candidate_count if head_lengths[peer] else -2
        responder_ranks[responder_count] = rank
        responder_count += head_lengths[peer] > 0
    # The responders' ranks are reassigned among them in order of overlap.
    responders = select_top_k(overlaps, responder_count)
    for i in range(responder_count):
        peer = responders[i]
        shift = -responder_ranks[i] - scores[peer]
        scores[peer] += max(-max_shift, min(shift, max_shift)) + 1e-9 * overlaps[peer]
    return scores
