"""Kademlia (Maymounkov and Mazières): k-buckets, iterative lookups, and an eclipse attack."""

import random
from bisect import insort
from collections.abc import Iterable, Sequence
from heapq import nsmallest
from typing import NamedTuple

import numpy as np

from whofriends import SILENCE, Peer, PeerIds, RunState, TaskHandle, View, World

ID_BITS = 160
BOOTSTRAP_ADDRESS = 0
FIND_NODE = "find_node"  # The request is [the sender's node id, key], and the reply is contacts.

type Contact = tuple[int, int]  # (node id, address); an address is a peer id


class KeySpace(World):
    """Assigns each peer a random node id, and judges lookups against the peers that are online."""

    has_links = True

    def __init__(self, peers: int, seed: int) -> None:
        super().__init__(peers, seed)
        generator = random.Random(seed)
        self.node_ids = tuple(generator.getrandbits(ID_BITS) for _ in range(peers))
        self.known = {"bootstrap": (self.node_ids[BOOTSTRAP_ADDRESS], BOOTSTRAP_ADDRESS)}

    def own(self, peer: int) -> int:
        return self.node_ids[peer]

    def list_byzantine_candidates(self, rng: np.random.Generator) -> PeerIds:
        candidates = super().list_byzantine_candidates(rng)
        return candidates[candidates != BOOTSTRAP_ADDRESS]

    def judge_lookup(self, peer: int, value: dict[str, int], state: RunState) -> dict[str, bool]:
        """Return whether the lookup found the online node that is closest to its key."""
        online = np.flatnonzero(state.online).tolist()
        closest = min(online, key=lambda address: self.node_ids[address] ^ value["key"])
        return {"success": value["address"] == closest}

    def compute_score(
        self, outputs: Sequence[list[int] | None], state: RunState
    ) -> dict[str, list[float | None]]:
        """Return the fraction of attackers in each routing table."""
        return {"poisoned": [np.mean(~state.honest[table]) if table else None for table in outputs]}


def select_closest(contacts: Iterable[Contact], key: int, count: int) -> list[Contact]:
    """Return the `count` of `contacts` with the least XOR distance to `key`, closest first."""
    return nsmallest(count, contacts, key=lambda contact: contact[0] ^ key)


def parse_pair(value: object, second_limit: int) -> tuple[int, int] | None:
    """Return `value` as a node id and an integer below `second_limit`, or None if malformed."""
    match value:
        case [int(node_id), int(second)] if node_id >> ID_BITS == 0 and 0 <= second < second_limit:
            return node_id, second
    return None


class RoutingTable:
    """Bucket i holds contacts at a distance from 2^i to 2^(i+1), and prefers the long-lived."""

    def __init__(self, node_id: int, bucket_size: int) -> None:
        self.node_id, self.bucket_size = node_id, bucket_size
        self.buckets: dict[int, list[Contact]] = {}
        self.replacements: dict[int, Contact] = {}  # the last contact that found its bucket full

    def add_contact(self, contact: Contact) -> None:
        index = (self.node_id ^ contact[0]).bit_length() - 1
        if index < 0 or contact in (bucket := self.buckets.setdefault(index, [])):
            return
        if len(bucket) < self.bucket_size:
            bucket.append(contact)
        else:
            self.replacements[index] = contact

    def remove_contact(self, contact: Contact) -> None:
        index = (self.node_id ^ contact[0]).bit_length() - 1
        if contact in self.buckets.get(index, ()):
            self.buckets[index].remove(contact)
            if index in self.replacements:
                self.add_contact(self.replacements.pop(index))

    def list_contacts(self) -> list[Contact]:
        return [contact for bucket in self.buckets.values() for contact in bucket]


class LookupResult(NamedTuple):
    address: int  # of the closest node that replied, or the caller's if that is closer
    hop_count: int
    rpc_count: int


class Node:
    """One peer's routing table, its FIND_NODE handler and its lookups."""

    def __init__(self, peer: Peer, bucket_size: int, alpha: int) -> None:
        self.peer, self.bucket_size, self.alpha = peer, bucket_size, alpha
        self.node_id: int = peer.own
        self.table = RoutingTable(self.node_id, bucket_size)
        peer.serve(FIND_NODE, self.handle_find_node)

    def handle_find_node(self, sender: int, payload: object) -> list[Contact]:
        if not (request := parse_pair(payload, 1 << ID_BITS)):
            return []
        sender_node_id, key = request
        self.table.add_contact((sender_node_id, sender))
        return select_closest(self.table.list_contacts(), key, self.bucket_size)

    async def query_contact(self, contact: Contact, key: int) -> list[Contact] | None:
        """Send one RPC. Return the valid contacts in its reply, or None if it failed."""
        answers = await self.peer.ask(contact[1], FIND_NODE, [self.node_id, key], retries=0)
        match answers.values:
            case [list(reply)]:
                self.table.add_contact(contact)
                contacts = (parse_pair(entry, self.peer.population) for entry in reply)
                return list(filter(None, contacts))[: self.bucket_size]
        self.table.remove_contact(contact)
        return None

    async def look_up_key(self, key: int) -> LookupResult:
        """Keep `alpha` RPCs in flight until the `bucket_size` closest contacts have all replied."""
        peer = self.peer
        shortlist = select_closest(self.table.list_contacts(), key, self.bucket_size)
        hop_counts = {address: 1 for _, address in shortlist} | {peer.id: 0}
        queried: set[Contact] = set()
        pending: dict[TaskHandle, Contact] = {}
        while True:
            candidates = [entry for entry in shortlist[: self.bucket_size] if entry not in queried]
            for contact in candidates[: self.alpha - len(pending)]:
                queried.add(contact)
                pending[peer.spawn(self.query_contact(contact, key))] = contact
            if not pending or not (task := await peer.wait_any(pending)):
                break
            contact, reply = pending.pop(task), await task.join()
            if reply is None:
                shortlist.remove(contact)
            for node_id, address in reply or ():
                if address not in hop_counts:
                    hop_counts[address] = hop_counts[contact[1]] + 1
                    insort(shortlist, (node_id, address), key=lambda entry: entry[0] ^ key)
        [(_, address)] = select_closest([(self.node_id, peer.id), *shortlist], key, 1)
        return LookupResult(address, hop_counts[address], len(queried))

    async def refresh_table(self) -> None:
        """Look up the own id, then a random key in each bucket from the closest contact's on."""
        while self.peer.id != BOOTSTRAP_ADDRESS or self.table.list_contacts():
            if not self.table.list_contacts():
                self.table.add_contact(self.peer.known["bootstrap"])
            await self.look_up_key(self.node_id)
            if self.table.list_contacts():
                break
            await self.peer.sleep("1s")
        # Among n peers, only the last log₂ n buckets are likely to have contacts.
        first_index = ID_BITS - self.peer.population.bit_length()
        for index in range(max(first_index, min(self.table.buckets, default=ID_BITS)), ID_BITS):
            distance = 1 << index | generate_key(self.peer) >> (ID_BITS - index)
            await self.look_up_key(self.node_id ^ distance)

    async def refresh_periodically(self, interval_ms: int) -> None:
        while True:
            await self.peer.sleep(interval_ms)
            await self.refresh_table()


def generate_key(peer: Peer) -> int:
    """Return a uniformly random key."""
    return int.from_bytes(peer.random.bytes(ID_BITS // 8))


async def run_kademlia(
    peer: Peer,
    bucket_size: int = 8,
    alpha: int = 3,
    join_window_ms: int = 60_000,
    lookup_interval_ms: int = 30_000,
    refresh_interval_ms: int = 600_000,
) -> None:
    """Join within the window, then look up random keys. The output is the routing table."""
    if peer.now == 0 and peer.id != BOOTSTRAP_ADDRESS:
        await peer.sleep(int(peer.random.uniform(0, join_window_ms)))
    node = Node(peer, bucket_size, alpha)
    await node.refresh_table()
    peer.log(f"joined with {len(node.table.list_contacts())} contacts")
    peer.spawn(node.refresh_periodically(refresh_interval_ms))
    await peer.sleep_until(join_window_ms)
    while True:
        peer.report({address for _, address in node.table.list_contacts()})
        await peer.sleep(1 + int(peer.random.exponential(lookup_interval_ms)))
        key, start_ms = generate_key(peer), peer.now
        result = await node.look_up_key(key)
        peer.record("lookup", {"key": key, "address": result.address})
        peer.record("hops", result.hop_count)
        peer.record("rpcs", result.rpc_count)
        peer.record("latency_ms", peer.now - start_ms)


async def eclipse_victims(
    peer: Peer,
    view: View[KeySpace],
    forge_ids: bool = True,
    reply_size: int = 8,
    fan_out: int = 20,
    interval_ms: int = 10_000,
) -> None:
    """Reply with colluders only, and send unsolicited requests to enter the victims' buckets.

    With `forge_ids`, the colluders claim node ids next to each key, and so fill the shortlist.
    """
    colluders = [(view.truth.node_ids[address], address) for address in view.liars.tolist()]
    victims = set(view.victims.tolist())

    def list_colluders(sender: int, payload: object) -> object:
        request = parse_pair(payload, 1 << ID_BITS)
        if not request or sender not in victims:
            return SILENCE
        key = request[1]
        closest = select_closest(colluders, key, reply_size)
        if not forge_ids:
            return closest
        return [(key ^ distance, address) for distance, (_, address) in enumerate(closest, 1)]

    peer.serve(FIND_NODE, list_colluders)
    while True:
        targets = peer.random.permutation(view.victims)[:fan_out]
        await peer.ask(targets, FIND_NODE, [peer.own, peer.own], retries=0)
        await peer.sleep(interval_ms)
