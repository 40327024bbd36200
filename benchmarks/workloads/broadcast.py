"""Eager-push gossip broadcast: a peer forwards each new message to its fixed random neighbours."""

from whofriends import Peer

DRAIN_MS = 3000  # longer than a broadcast takes to reach every peer


async def run_broadcast(
    peer: Peer,
    neighbour_count: int = 6,
    broadcast_count: int = 50,
    interval_ms: int = 1000,
    payload_bytes: int = 256,
) -> list[int]:
    """Return the hop count at which each broadcast arrived, or -1 if it did not.

    Peer `index % population` originates broadcast `index` at time `index * interval_ms`.
    """
    neighbours = peer.sample(neighbour_count).tolist()
    hop_counts = [-1] * broadcast_count

    def forward_if_new(index: int, hop_count: int, payload: bytes, sender: int) -> None:
        if hop_counts[index] < 0:
            hop_counts[index] = hop_count
            for neighbour in neighbours:
                if neighbour != sender:
                    peer.send(neighbour, "gossip", [index, hop_count + 1, payload])

    async def relay_messages() -> None:
        while message := await peer.receive("gossip"):
            index, hop_count, payload = message.value
            forward_if_new(index, hop_count, payload, message.sender)

    peer.spawn(relay_messages())
    for index in range(peer.id, broadcast_count, peer.population):
        await peer.sleep_until(index * interval_ms)
        forward_if_new(index, 0, bytes(payload_bytes), peer.id)
    await peer.sleep_until(broadcast_count * interval_ms + DRAIN_MS)
    return hop_counts
