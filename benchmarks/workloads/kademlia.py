"""Kademlia with k-buckets, iterative lookups and bucket refresh.

Contacts travel as peer ids; the 160-bit node id of a peer is the SHA-1 of its peer id.
"""

import hashlib
from bisect import insort
from dataclasses import dataclass
from typing import Literal

from whofriends import Coordinator, Peer

ID_BITS = 160
ID_BYTES = ID_BITS // 8
BOOTSTRAP_PEER = 0
RPC_TIMEOUT_MS = 1000


def compute_node_ids(population: int) -> list[int]:
    return [int.from_bytes(hashlib.sha1(b"%d" % index).digest()) for index in range(population)]


class RoutingTable:
    """Buckets are insertion-ordered dicts with the least recently seen contact first."""

    def __init__(self, own_id: int, node_ids: list[int], bucket_size: int) -> None:
        self.own_id, self.node_ids, self.bucket_size = own_id, node_ids, bucket_size
        self.buckets: dict[int, dict[int, None]] = {}
        self.replacements: dict[int, int] = {}

    def get_bucket_index(self, key: int) -> int:
        return (self.own_id ^ key).bit_length() - 1

    def add_contact(self, contact: int) -> None:
        index = self.get_bucket_index(self.node_ids[contact])
        bucket = self.buckets.setdefault(index, {})
        bucket.pop(contact, None)
        if len(bucket) < self.bucket_size:
            bucket[contact] = None
        else:
            self.replacements[index] = contact

    def remove_contact(self, contact: int) -> None:
        index = self.get_bucket_index(self.node_ids[contact])
        bucket = self.buckets.get(index, {})
        if contact in bucket:
            del bucket[contact]
            if index in self.replacements:
                bucket[self.replacements.pop(index)] = None

    def list_contacts(self) -> list[int]:
        return [contact for bucket in self.buckets.values() for contact in bucket]

    def find_closest(self, key: int) -> list[int]:
        node_ids = self.node_ids
        contacts = self.list_contacts()
        contacts.sort(key=lambda contact: node_ids[contact] ^ key)
        return contacts[: self.bucket_size]


@dataclass
class LookupResult:
    closest: list[int]
    hop_count: int
    rpc_count: int


class Node:
    def __init__(self, peer: Peer, bucket_size: int, alpha: int, parallelism: str) -> None:
        self.peer, self.bucket_size, self.alpha = peer, bucket_size, alpha
        self.node_ids = peer.shared(compute_node_ids, peer.population)
        self.table = RoutingTable(self.node_ids[peer.id], self.node_ids, bucket_size)
        self.last_lookup_ms: dict[int, int] = {}
        self.lookup_count = 0
        self.is_loose = parallelism == "loose"
        if self.is_loose:
            peer.spawn(self.serve_requests())
        else:
            peer.serve("find_node", self.handle_find_node)

    def handle_find_node(self, sender: int, key: bytes) -> list[int]:
        self.table.add_contact(sender)
        return self.table.find_closest(int.from_bytes(key))

    async def serve_requests(self) -> None:
        while request := await self.peer.receive("find_node"):
            reply_topic, lookup_id, key = request.value
            contacts = self.handle_find_node(request.sender, key)
            self.peer.send(request.sender, reply_topic, [lookup_id, contacts])

    async def find_node(self, key: int, reply_topic: str) -> LookupResult:
        """Run one iterative lookup. Concurrent lookups need distinct `reply_topic` values."""
        peer, node_ids, table = self.peer, self.node_ids, self.table
        self.last_lookup_ms[table.get_bucket_index(key)] = peer.now
        self.lookup_count += 1
        lookup_id = [peer.incarnation, self.lookup_count]
        depths = dict.fromkeys(table.find_closest(key), 1)
        shortlist = [(node_ids[contact] ^ key, contact) for contact in depths]
        queried: set[int] = set()
        deadlines: dict[int, int] = {}
        key_bytes = key.to_bytes(ID_BYTES)
        while True:
            candidates = [
                contact for _, contact in shortlist[: self.bucket_size] if contact not in queried
            ]
            batch = candidates[: self.alpha - len(deadlines)]
            if not batch and not deadlines:
                break
            queried.update(batch)
            if self.is_loose:
                for contact in batch:
                    peer.send(contact, "find_node", [reply_topic, lookup_id, key_bytes])
                    deadlines[contact] = peer.now + RPC_TIMEOUT_MS
                replies, failures = await self.receive_reply(reply_topic, lookup_id, deadlines)
            else:
                answers = await peer.ask(
                    batch, "find_node", key_bytes, timeout=RPC_TIMEOUT_MS, retries=0
                )
                replies = {
                    int(sender): contacts.tolist()
                    for (sender, value), contacts in zip(answers, answers.lists, strict=True)
                    if value is not None
                }
                failures = [contact for contact in batch if contact not in replies]
            for contact in failures:
                table.remove_contact(contact)
                shortlist.remove((node_ids[contact] ^ key, contact))
            for sender, contacts in replies.items():
                table.add_contact(sender)
                for contact in contacts:
                    if contact not in depths and contact != peer.id:
                        depths[contact] = depths[sender] + 1
                        insort(shortlist, (node_ids[contact] ^ key, contact))
        closest = [contact for _, contact in shortlist[: self.bucket_size]]
        return LookupResult(closest, depths[closest[0]] if closest else 0, len(queried))

    async def receive_reply(
        self, topic: str, lookup_id: list[int], deadlines: dict[int, int]
    ) -> tuple[dict[int, list[int]], list[int]]:
        """Wait for one reply or the earliest deadline; return (replies, failed contacts)."""
        contact, deadline = next(iter(deadlines.items()))
        reply = None
        if deadline > self.peer.now:
            reply = await self.peer.receive(topic, timeout=deadline - self.peer.now)
        if reply is None:
            del deadlines[contact]
            return {}, [contact]
        if reply.value[0] == lookup_id and deadlines.pop(reply.sender, None) is not None:
            return {reply.sender: reply.value[1]}, []
        return {}, []

    async def join_network(self) -> None:
        while self.peer.id != BOOTSTRAP_PEER and not self.table.list_contacts():
            self.table.add_contact(BOOTSTRAP_PEER)
            await self.find_node(self.table.own_id, "refresh_reply")

    async def refresh_buckets(self, interval_ms: int) -> None:
        while True:
            for index in range(min(self.table.buckets, default=ID_BITS), ID_BITS):
                if self.peer.now - self.last_lookup_ms.get(index, -interval_ms) >= interval_ms:
                    offset = generate_key(self.peer) >> (ID_BITS - index)
                    await self.find_node(self.table.own_id ^ (1 << index | offset), "refresh_reply")
            await self.peer.sleep(interval_ms)


def generate_key(peer: Peer) -> int:
    return int.from_bytes(peer.random.bytes(ID_BYTES))


async def run_kademlia(
    peer: Peer,
    bucket_size: int = 8,
    alpha: int = 3,
    parallelism: Literal["strict", "loose"] = "loose",
    join_window_ms: int = 60_000,
    lookup_interval_ms: int = 60_000,
    refresh_interval_ms: int = 300_000,
) -> None:
    """Join through the bootstrap peer, then look up random keys until the run ends."""
    if peer.now == 0 and peer.id != BOOTSTRAP_PEER:
        await peer.sleep(int(peer.random.integers(1, join_window_ms)))
    node = Node(peer, bucket_size, alpha, parallelism)
    await node.join_network()
    peer.spawn(node.refresh_buckets(refresh_interval_ms))
    await peer.sleep(max(1, join_window_ms - peer.now))
    while True:
        peer.report(node.table.list_contacts())
        await peer.sleep(1 + int(peer.random.exponential(lookup_interval_ms)))
        key, start_ms = generate_key(peer), peer.now
        result = await node.find_node(key, "lookup_reply")
        peer.record("hops", result.hop_count)
        peer.record("rpcs", result.rpc_count)
        peer.record("latency_ms", peer.now - start_ms)


async def exempt_bootstrap(run: Coordinator) -> None:
    """Keep the bootstrap peer online: a scripted restart overrides its churn."""
    run.restart([BOOTSTRAP_PEER])
