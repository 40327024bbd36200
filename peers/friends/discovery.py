"""Neighbourhood discovery by direct polls (eq. 1). Each coroutine returns the initial set S_u."""

from whofriends.peers.api.peer import Peer
from whofriends.peers.friends.program import report_provisional_output
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.ids import PeerIds
from whofriends.protocol.friends.meeting_graph import build_meeting_graph


async def get_given_set(peer: Peer) -> PeerIds:
    """Return the result of polling every peer, without sending the polls."""
    return peer.given()


async def poll_everyone(peer: Peer) -> PeerIds:
    """Poll every other peer (Section III)."""
    return await _poll_targets(peer, peer.everyone)


async def poll_sample(peer: Peer, poll_count: int) -> PeerIds:
    """Poll `poll_count` uniformly random peers."""
    return await _poll_targets(peer, peer.sample(poll_count))


async def poll_graph_neighbours(peer: Peer, mean_degree: int) -> PeerIds:
    """Poll the peer's neighbours in the meeting graph (Section V.B)."""
    return await _poll_targets(peer, get_graph_neighbours(peer, mean_degree))


def get_graph_neighbours(peer: Peer, mean_degree: int) -> PeerIds:
    """Return the neighbours of `peer` in the meeting graph, which is the same for all peers."""
    seed = int(peer.public_random("meeting").integers(2**62))
    neighbours, bounds = peer.shared(build_meeting_graph, peer.population, mean_degree, seed)
    return neighbours[bounds[peer.id] : bounds[peer.id + 1]]


def validate_poll_count(poll_count: int, population: int) -> None:
    """Raise `BadSetting` if `poll_count` exceeds the number of other peers."""
    if poll_count >= population:
        cause = f"{poll_count:,} exceeds the number of other peers, {population - 1:,}"
        raise BadSetting("protocol.polls", cause)


async def _poll_targets(peer: Peer, targets: PeerIds) -> PeerIds:
    friends = await peer.poll(targets)
    report_provisional_output(peer, friends)
    await peer.phase("poll")
    return friends
