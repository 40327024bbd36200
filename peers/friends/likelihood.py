"""The `likelihood` refinement: embed the nearby peers so that their sets are most likely."""

from whofriends.peers.api.peer import Peer
from whofriends.peers.friends.topics import FRIENDS
from whofriends.protocol.base.ids import PeerIds
from whofriends.protocol.base.set_operations import exclude_ids
from whofriends.protocol.friends.likelihood.candidates import select_candidates
from whofriends.protocol.friends.likelihood.model import LikelihoodModel
from whofriends.protocol.friends.likelihood.neighbours import select_neighbours


async def refine_by_likelihood(model: LikelihoodModel, peer: Peer, friends: PeerIds) -> PeerIds:
    """Return N_u: the candidates within Δ in a maximum-likelihood embedding of eq. 1."""
    peer.publish(FRIENDS, friends)
    first_hop = await peer.ask(friends, FRIENDS)
    candidates, max_length = await peer.compute(
        select_candidates, peer.id, friends, first_hop.lists, model.sets
    )
    second_hop = await peer.ask(exclude_ids(candidates, friends, peer.population), FRIENDS)
    answers = first_hop.merged(second_hop)
    return await peer.compute(
        select_neighbours,
        peer.id,
        friends,
        candidates,
        answers.senders,
        answers.lists,
        max_length,
        model,
    )
