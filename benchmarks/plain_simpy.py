"""Two built-in scenarios in idiomatic SimPy, with a Store per peer and an event per message.

Usage: python benchmarks/plain_simpy.py ping|ring PEERS
"""

import json
import math
import random
import sys
from collections import Counter
from collections.abc import Generator
from typing import Any

import simpy

ProcessGenerator = Generator[simpy.Event, Any]


class StoreNetwork:
    """Delivers messages after 10 to 100 ms, or drops them with probability `loss`."""

    def __init__(self, peer_count: int, loss: float) -> None:
        self.env = simpy.Environment()
        self.stores = [simpy.Store(self.env) for _ in range(peer_count)]
        self.random = random.Random(1)
        self.loss = loss
        self.sent_count = 0

    def send_message(self, target: int, message: Any) -> None:
        """Count `message`, and schedule its delivery to `target` unless it is lost."""
        self.sent_count += 1
        if self.random.random() >= self.loss:
            self.env.process(self._deliver_message(target, message))

    def _deliver_message(self, target: int, message: Any) -> ProcessGenerator:
        yield self.env.timeout(self.random.randint(10, 100))
        yield self.stores[target].put(message)


def simulate_pings(peer_count: int, ping_count: int = 100) -> dict[str, float]:
    """Simulate scenarios/ping.toml. Return the message count and the mean round trip."""
    network, round_trips = StoreNetwork(peer_count, loss=0), []

    def run_peer(peer_id: int) -> ProcessGenerator:
        remaining_count, kind = ping_count, "pong"
        while True:
            if kind == "pong" and remaining_count:
                remaining_count -= 1
                target = (peer_id + network.random.randrange(1, peer_count)) % peer_count
                network.send_message(target, ("ping", peer_id, network.env.now))
            kind, sender, sent_at = yield network.stores[peer_id].get()
            if kind == "ping":
                network.send_message(sender, ("pong", peer_id, sent_at))
            else:
                round_trips.append(network.env.now - sent_at)

    for peer_id in range(peer_count):
        network.env.process(run_peer(peer_id))
    network.env.run()
    return {"sent": network.sent_count, "round_trip_ms": sum(round_trips) / len(round_trips)}


def simulate_ring(peer_count: int, spread: int = 100) -> dict[str, float]:
    """Simulate scenarios/ring-large.toml. Return the message count, ρ and τ."""
    network, resolution = StoreNetwork(peer_count, loss=0.01), spread // 2
    threshold = (spread / 2 + resolution - 2) * math.exp(-2 * resolution / spread)
    link_probabilities = [
        (offset, math.exp(-2 * abs(offset) / spread))
        for offset in range(-7 * spread, 7 * spread + 1)
        if offset
    ]
    overlaps: list[Counter[int]] = [Counter() for _ in range(peer_count)]

    def receive_messages(peer_id: int) -> ProcessGenerator:
        named_by = []
        while True:
            kind, body = yield network.stores[peer_id].get()
            if kind == "named":
                named_by.append(body)
            elif kind == "ask":
                network.send_message(body, ("reply", named_by))
            else:
                overlaps[peer_id].update(body)

    def run_peer(peer_id: int) -> ProcessGenerator:
        friends = [
            (peer_id + offset) % peer_count
            for offset, probability in link_probabilities
            if network.random.random() < probability
        ]
        for kind in ("named", "ask"):
            for friend in friends:
                network.send_message(friend, (kind, peer_id))
            yield network.env.timeout(1000)

    for peer_id in range(peer_count):
        network.env.process(receive_messages(peer_id))
        network.env.process(run_peer(peer_id))
    network.env.run()
    counts_by_nearness = Counter(
        min(abs(peer_id - other), peer_count - abs(peer_id - other)) <= resolution
        for peer_id, peer_overlaps in enumerate(overlaps)
        for other, count in peer_overlaps.items()
        if count >= threshold and other != peer_id
    )
    near_pair_count = 2 * resolution * peer_count
    return {
        "sent": network.sent_count,
        "rho": counts_by_nearness[True] / near_pair_count,
        "tau": counts_by_nearness[False] / near_pair_count,
    }


if __name__ == "__main__":
    print(
        json.dumps({"ping": simulate_pings, "ring": simulate_ring}[sys.argv[1]](int(sys.argv[2])))
    )
