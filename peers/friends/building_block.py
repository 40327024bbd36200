"""`refine_friends`: the `robust` refinement for any program, with an estimated `SetModel`."""

import numpy as np

from whofriends.peers.api.peer import Peer, get_phase_start_ms
from whofriends.peers.friends.topics import FRIENDS, RANKING
from whofriends.protocol.base.ids import PeerIds, Targets, normalize_peer_ids
from whofriends.protocol.base.ragged import RaggedArray
from whofriends.protocol.base.reindexing import reindex_lists
from whofriends.protocol.base.top_k import compute_upper_quantile, select_top_k
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends.inputs import SetInputs
from whofriends.protocol.friends.model import SetModel
from whofriends.protocol.friends.rank_agreement import select_neighbours
from whofriends.protocol.friends.robust_weights import compute_robust_weights
from whofriends.protocol.friends.similarity import count_own_overlaps
from whofriends.protocol.friends.vote_ranking import Ranking

# Eq. 1's value on a ring. A lower estimate would reject true friends as mirrors in a noisy set.
_MIN_SELF_OVERLAP_RATIO = 0.5
# This fraction of a peer's friends is assumed to be near enough to show the self-overlap ratio.
_NEAR_FRIEND_FRACTION = 0.3
# Round two needs lists from this many friends, or from most of them. Otherwise it would copy one.
_MIN_LIST_COUNT = 8
# A list that shares no member with the peer's own only supplies the candidates of last resort.
_DISJOINT_LIST_WEIGHT = 1e-6


async def refine_friends(peer: Peer, friends: Targets, size: int | None = None) -> PeerIds:
    """Return the `size` peers whose friend sets best match `friends`, as a sorted id array.

    `friends` is any collection of ids. The result is shorter if `friends` and their friends are
    fewer than `size`. By default, `size` is the number of peers within Δ on a ring or a torus, and
    elsewhere the median size of the friends' sets.

    The call takes three phases, and publishes on the topics "friends" and "ranking". It uses the
    sets of the peers that call it at the same time or have called it before, and with none it
    selects from `friends`. Raise `ValueError` if `size` is not a positive integer or an id is
    out of range.
    """
    if size is not None and (not isinstance(size, int | np.integer) or size < 1):
        raise ValueError(f"size must be a whole number of at least 1, got {size!r}")
    friend_ids = normalize_peer_ids(friends, peer.id, peer.population).copy()
    if size is None and isinstance(peer.known, SetInputs) and peer.known.has_uniform_density:
        size = max(1, round(peer.known.near))
    await peer.sleep_until(get_phase_start_ms(peer))
    peer.publish(FRIENDS, friend_ids)
    await peer.phase("publish friends")

    lists = (await peer.ask(friend_ids, FRIENDS)).lists
    lists = lists.take(lists.lengths > 0)
    model = _estimate_model(peer.population, len(friend_ids), lists.lengths, size)
    tie_break_seed = int(peer.random.integers(2**62))
    ranking = await peer.compute(
        _rank_candidates, peer.id, friend_ids, lists, model, tie_break_seed
    )
    peer.publish(RANKING, ranking.peers)
    await peer.phase("rank")

    if len(lists) < min(_MIN_LIST_COUNT, len(friend_ids) // 2 + 1):
        neighbours = np.sort(ranking.peers[: round(model.near_count)])
    else:
        answers = await peer.ask(np.sort(ranking.peers), RANKING)
        neighbours = await peer.compute(
            select_neighbours, friend_ids, ranking, answers.senders, answers.lists, model, True
        )
    await peer.phase("compare rankings")
    return neighbours


def _estimate_model(
    population: int, friend_count: int, list_lengths: Array, size: int | None
) -> SetModel:
    """Return a model whose set size is the median of the own and the received list lengths."""
    lengths = np.sort(np.append(list_lengths, friend_count))
    set_size = max(1, int(lengths[(len(lengths) - 1) // 2]))
    return SetModel(
        population=population,
        near_count=float(min(size or set_size, population)),
        set_size=float(set_size),
        self_overlap_ratio=_MIN_SELF_OVERLAP_RATIO,
        median_friend_rank=0.0,
        max_density=1.0,
    )


def _rank_candidates(
    own_id: int, friends: PeerIds, lists: RaggedArray, model: SetModel, tie_break_seed: int
) -> Ranking:
    """Return round one's ranking, in which `friends` has as much weight as the best of `lists`.

    So the fewer lists there are, the closer the ranking stays to `friends`.
    """
    max_length = model.get_max_list_length(len(friends))
    ids, indices, bounds = reindex_lists(friends, lists, model.population, max_length)
    lengths, overlaps = np.diff(bounds), count_own_overlaps(indices, bounds, len(ids))
    typical_overlap = compute_upper_quantile(overlaps[1:], _NEAR_FRIEND_FRACTION)
    overlap_ratio = max(model.self_overlap_ratio, typical_overlap / model.set_size)
    weights = compute_robust_weights(
        indices, bounds, len(ids), overlaps, model.set_size, overlap_ratio
    ) / np.maximum(1, lengths)
    weights[overlaps == 0] = _DISJOINT_LIST_WEIGHT
    weights[0] = max(weights.max(), len(weights) * _DISJOINT_LIST_WEIGHT)
    tie_breaks = 1 + 1e-9 * np.random.default_rng(tie_break_seed).random(len(ids))
    votes = np.bincount(indices, weights.repeat(lengths)) * tie_breaks * (ids != own_id)
    length = min(model.get_ranking_length(), int(np.count_nonzero(votes)))
    return Ranking(ids.take(select_top_k(votes, length)), 0)
