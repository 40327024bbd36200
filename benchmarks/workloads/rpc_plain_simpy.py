"""The work of rpc.toml in idiomatic SimPy. Arguments: peer_count, interval_ms, request_count."""

import json
import random
import sys
from collections.abc import Generator
from typing import Any

import simpy

TIMEOUT_MS = 1000


def simulate_rpcs(peer_count: int, interval_ms: int, request_count: int = 200) -> int:
    """Return the number of messages sent."""
    environment, generator = simpy.Environment(), random.Random(1)
    requests = [simpy.Store(environment) for _ in range(peer_count)]
    replies = [simpy.Store(environment) for _ in range(peer_count)]
    sent_count = 0

    def send_message(store: simpy.Store, message: object) -> None:
        nonlocal sent_count
        sent_count += 1
        delivery = environment.timeout(generator.randint(10, 100))
        delivery.callbacks.append(lambda _: store.put(message))  # type: ignore[arg-type]

    def answer_requests(peer_id: int) -> Generator[simpy.Event, Any]:
        while True:
            sender, _ = yield requests[peer_id].get()
            send_message(replies[sender], (peer_id, [1, 2, 3]))

    def send_requests(peer_id: int) -> Generator[simpy.Event, Any]:
        for _ in range(request_count):
            yield environment.timeout(generator.randint(1, 2 * interval_ms))
            target = (peer_id + generator.randrange(1, peer_count)) % peer_count
            send_message(requests[target], (peer_id, [1]))
            yield replies[peer_id].get() | environment.timeout(TIMEOUT_MS)

    for peer_id in range(peer_count):
        environment.process(answer_requests(peer_id))
        environment.process(send_requests(peer_id))
    environment.run()
    return sent_count


if __name__ == "__main__":
    print(json.dumps({"sent": simulate_rpcs(*map(int, sys.argv[1:]))}))
