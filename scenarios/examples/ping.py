"""A protocol of one-way messages: each peer pings random peers and records round-trip times."""

from whofriends import Peer


async def ping(peer: Peer, pings: int = 100) -> int:
    """Send `pings` pings, one at a time, and return how many were answered."""
    peer.spawn(answer_pings(peer))
    pong_count = 0
    for offset in peer.random.integers(1, peer.population, pings).tolist():
        peer.send((peer.id + offset) % peer.population, "ping", peer.now)
        pong = await peer.receive("pong", timeout="1s")
        if pong and type(pong.value) is int:  # a Byzantine peer may send any value
            peer.record("round_trip_ms", peer.now - pong.value)
            pong_count += 1
    return pong_count


async def answer_pings(peer: Peer) -> None:
    """Echo the value of every ping to its sender."""
    while ping := await peer.receive("ping"):
        peer.send(ping.sender, "pong", ping.value)
