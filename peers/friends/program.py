"""Network formation (Wong and Marbach, Section III): discovery, then refinement."""

from collections.abc import Awaitable, Callable

from whofriends.peers.api.peer import Peer
from whofriends.peers.friends.topics import GOODBYE
from whofriends.protocol.base.ids import NO_PEERS, PeerIds

type Discovery = Callable[[Peer], Awaitable[PeerIds]]
type Refinement = Callable[[Peer, PeerIds], Awaitable[PeerIds]]

_NEIGHBOURS_KEY = "neighbours"  # in `peer.memory`: the output of the last completed round


async def form_neighbourhood(discover: Discovery, refine: Refinement | None, peer: Peer) -> PeerIds:
    """Return N_u: the initial set S_u from `discover`, passed through `refine` if there is one."""
    friends = await discover(peer)
    if refine is None:
        return friends
    peer.report(friends, stage="discovery")
    return await refine(peer, friends)


async def maintain_neighbourhood(
    discover: Discovery, refine: Refinement | None, period_ms: int, peer: Peer
) -> None:
    """Form N_u on joining and at each multiple of `period_ms`, so that peers stay synchronized.

    Between rounds, a neighbour that leaves gracefully is removed at once.
    """
    peer.on_leave(lambda: peer.tell(peer.memory.get(_NEIGHBOURS_KEY, NO_PEERS), GOODBYE))
    while True:
        neighbours = await discover(peer)
        if refine is not None:
            peer.report(neighbours, stage="discovery")
            # The previous output remains until the new one is ready.
            peer.report(peer.memory.get(_NEIGHBOURS_KEY, neighbours))
            neighbours = await refine(peer, neighbours)
        next_round_ms = (peer.now // period_ms + 1) * period_ms
        while True:
            peer.memory[_NEIGHBOURS_KEY] = neighbours
            peer.report(neighbours)
            goodbye = await peer.receive(GOODBYE, timeout=max(0, next_round_ms - peer.now))
            if goodbye is None:
                break
            neighbours = neighbours[neighbours != goodbye.sender]
        await peer.sleep_until(next_round_ms)


def report_provisional_output(peer: Peer, friends: PeerIds) -> None:
    """Report the `friends` found so far, unless an earlier round has produced an output."""
    if _NEIGHBOURS_KEY not in peer.memory:
        peer.report(friends)
