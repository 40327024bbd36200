"""A broadcast in the style of GossipSub: eager push on a mesh, and lazy pull on other links.

A block is represented by its index. `size=` charges its bytes to the links without allocating them.
"""

from collections.abc import Iterable

from whofriends import Peer

BLOCK, IHAVE, IWANT, GRAFT, PRUNE = "block", "ihave", "iwant", "graft", "prune"
ADVERTISED_HEARTBEAT_COUNT = 3  # how long a block is advertised, and an IWANT is awaited


class Router:
    """One peer's mesh, and the blocks that it has seen."""

    def __init__(self, peer: Peer, mesh_degree: int, block_bytes: int, heartbeat_ms: int) -> None:
        self.peer, self.mesh_degree = peer, mesh_degree
        self.block_bytes, self.heartbeat_ms = block_bytes, heartbeat_ms
        self.mesh: set[int] = set()
        self.arrival_times_ms: dict[int, int] = {}
        self.request_times_ms: dict[int, int] = {}
        self.duplicate_count = 0

    def sample_peers(self, peers: Iterable[int], count: int) -> list[int]:
        return self.peer.random.permutation(sorted(peers))[:count].tolist()

    def is_recent(self, time_ms: int | None) -> bool:
        window_ms = ADVERTISED_HEARTBEAT_COUNT * self.heartbeat_ms
        return time_ms is not None and self.peer.now - time_ms < window_ms

    def forward_block(self, index: int, sender: int) -> None:
        """Push a new block to the mesh, except to its `sender`."""
        self.arrival_times_ms[index] = self.peer.now
        self.peer.tell(self.mesh - {sender}, BLOCK, index, size=self.block_bytes)

    async def run_heartbeats(self) -> None:
        """Keep the mesh near `mesh_degree` peers, and advertise recent blocks outside it."""
        peer, degree = self.peer, self.mesh_degree
        neighbours = set(peer.neighbours.tolist())
        while True:
            await peer.sleep(1 + int(peer.random.uniform(0.5, 1.5) * self.heartbeat_ms))
            if 3 * len(self.mesh) < 2 * degree:
                grafted = self.sample_peers(neighbours - self.mesh, degree - len(self.mesh))
                self.mesh.update(grafted)
                peer.tell(grafted, GRAFT)
            elif len(self.mesh) > 2 * degree:
                pruned = self.sample_peers(self.mesh, len(self.mesh) - degree)
                self.mesh.difference_update(pruned)
                peer.tell(pruned, PRUNE)
            for index, arrival_ms in self.arrival_times_ms.items():
                if self.is_recent(arrival_ms):
                    peer.tell(self.sample_peers(neighbours - self.mesh, degree), IHAVE, index)

    async def handle_messages(self, publish_times_ms: range) -> None:
        peer = self.peer
        while message := await peer.receive():
            sender, topic, index = message
            if topic == GRAFT:
                self.mesh.add(sender)
            elif topic == PRUNE:
                self.mesh.discard(sender)
            elif type(index) is not int or not 0 <= index < len(publish_times_ms):
                peer.log(f"malformed {topic} from peer {sender}")
            elif index in self.arrival_times_ms:
                self.duplicate_count += topic == BLOCK
                if topic == IWANT:
                    peer.send(sender, BLOCK, index, size=self.block_bytes)
            elif topic == BLOCK:
                peer.record("latency_ms", peer.now - publish_times_ms[index])
                self.forward_block(index, sender)
            elif topic == IHAVE and not self.is_recent(self.request_times_ms.get(index)):
                self.request_times_ms[index] = peer.now
                peer.send(sender, IWANT, index)


async def run_gossipsub(
    peer: Peer,
    mesh_degree: int = 6,
    block_count: int = 10,
    block_bytes: int = 100_000,
    block_interval_ms: int = 5000,
    heartbeat_ms: int = 1000,
) -> dict[str, int]:
    """Relay blocks, of which peer i publishes the i-th. Return each block's arrival time."""
    router = Router(peer, mesh_degree, block_bytes, heartbeat_ms)
    # The mesh forms during the first interval.
    end_ms = (block_count + 1) * block_interval_ms
    publish_times_ms = range(block_interval_ms, end_ms, block_interval_ms)
    peer.spawn(router.run_heartbeats())
    peer.spawn(router.handle_messages(publish_times_ms))
    for index in range(peer.id, block_count, peer.population):
        if publish_times_ms[index] >= peer.now:
            await peer.sleep_until(publish_times_ms[index])
            router.forward_block(index, peer.id)
    await peer.sleep_until(end_ms + block_interval_ms)
    peer.record("delivered", len(router.arrival_times_ms) / block_count)
    peer.record("duplicates", router.duplicate_count / block_count)
    return {str(index): time_ms for index, time_ms in router.arrival_times_ms.items()}
