"""The `sharp` and `robust` refinements: rank candidates by votes, then compare the rankings."""

import numpy as np

from whofriends.peers.api.peer import Peer
from whofriends.peers.friends.topics import FRIENDS, LINKS, NAMED, RANKING
from whofriends.protocol.base.ids import NO_PEERS, PeerIds
from whofriends.protocol.base.set_operations import merge_sets
from whofriends.protocol.friends.model import SetModel
from whofriends.protocol.friends.rank_agreement import select_neighbours
from whofriends.protocol.friends.vote_ranking import Ranking, get_link_list_schema, rank_by_votes


async def refine_sharp(model: SetModel, peer: Peer, friends: PeerIds) -> PeerIds:
    """Return N_u from outgoing and incoming links, which are independent draws of eq. 1."""
    peer.tell(friends, NAMED)
    await peer.phase("name")
    in_neighbours = peer.inbox(NAMED).distinct_senders()
    if len(in_neighbours) > model.get_max_list_length(len(friends)) // 2:
        in_neighbours = NO_PEERS  # more than eq. 1 can explain, and too many for others to accept
    links = np.sort(np.concatenate((friends, in_neighbours)))
    peer.publish(LINKS, links)
    answers = await peer.ask(merge_sets(friends, in_neighbours), LINKS)
    lists = answers.get_arrays(get_link_list_schema(peer.population))
    ranking = await peer.compute(rank_by_votes, peer.id, links, lists, model, False)
    return await _compare_rankings(model, peer, friends, ranking, is_robust=False)


async def refine_robust(model: SetModel, peer: Peer, friends: PeerIds) -> PeerIds:
    """Return N_u from the votes of `friends` only, since any peer can claim an incoming link."""
    peer.publish(FRIENDS, friends)
    answers = await peer.ask(friends, FRIENDS)
    ranking = await peer.compute(rank_by_votes, peer.id, friends, answers.lists, model, True)
    return await _compare_rankings(model, peer, friends, ranking, is_robust=True)


async def _compare_rankings(
    model: SetModel, peer: Peer, friends: PeerIds, ranking: Ranking, is_robust: bool
) -> PeerIds:
    peer.publish(RANKING, ranking.peers)
    await peer.phase("rank")
    answers = await peer.ask(np.sort(ranking.peers), RANKING)
    socialness = peer.own if model.boundary_probability else 1.0
    return await peer.compute(
        select_neighbours,
        friends,
        ranking,
        answers.senders,
        answers.lists,
        model,
        is_robust,
        socialness,
    )
