"""Empty RPCs. `interval_ms` sets the traffic density: 1 is dense, 10,000 is sparse."""

from whofriends import Peer


async def answer_requests(peer: Peer) -> None:
    while request := await peer.receive("request"):
        peer.send(request.sender, "reply", [1, 2, 3])


async def send_requests(
    peer: Peer, request_count: int = 200, interval_ms: int = 10_000, use_ask: bool = False
) -> int:
    """Call random peers one at a time, and return the time of the last reply."""
    if use_ask:
        peer.serve("request", lambda sender, payload: [1, 2, 3])
    else:
        peer.spawn(answer_requests(peer))
    offsets = peer.random.integers(1, peer.population, request_count).tolist()
    delays_ms = peer.random.integers(1, 2 * interval_ms + 1, request_count).tolist()
    for offset, delay_ms in zip(offsets, delays_ms, strict=True):
        await peer.sleep(delay_ms)
        target = (peer.id + offset) % peer.population
        if use_ask:
            await peer.ask(target, "request", [1], timeout=1000, retries=0)
        else:
            peer.send(target, "request", [1])
            await peer.receive("reply", timeout=1000)
    return peer.now
