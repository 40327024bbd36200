"""A worker written from docs/wire-format.md, with none of the package's code.

Each of its peers broadcasts its id and outputs the ids that it receives. It never retransmits.
"""

import struct
import threading
from collections import Counter, defaultdict
from itertools import chain
from queue import SimpleQueue

import msgpack
import paho.mqtt.client as paho
import pytest

from whofriends.protocol.base.version import VERSION
from whofriends.sim.live.worker import Worker

pytestmark = pytest.mark.broker

LATENCY_MS = 50


class StreamClient:
    def __init__(self, broker):
        self.node, self.frames, self.coordinator = f"{broker.user}/foreign", SimpleQueue(), None
        self.serial, self.echo, self.offset, self.received = (Counter() for _ in range(4))
        self.buffers, self.lock = defaultdict(bytearray), threading.Lock()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self.client.username_pw_set(broker.user, broker.password)
        self.client.on_message = lambda _client, _data, message: self.handle_packet(message)
        self.client.connect(broker.host, broker.port)
        filters = "calls/+/+", f"+/{self.node}/+/+"
        self.client.subscribe([(f"whofriends/default/{suffix}", 0) for suffix in filters])
        self.client.loop_start()

    def send_frame(self, receiver, *frame):
        packed = msgpack.packb(frame)
        chunk = struct.pack(">I", len(packed)) + packed if frame else b""
        with self.lock:
            self.serial[receiver] += 1
            header = [
                1,
                self.serial[receiver],
                self.echo[receiver],
                self.offset[receiver],
                self.received[receiver],
                False,
            ]
            self.offset[receiver] += len(chunk)
            topic = f"whofriends/default/{self.coordinator.split('/')[1]}/{receiver}/{self.node}"
            self.client.publish(topic, msgpack.packb([*header, chunk]))

    def handle_packet(self, message):
        sender = "/".join(message.topic.split("/")[-2:])
        if "/calls/" in message.topic:
            if not self.coordinator:
                self.coordinator = sender
                self.send_frame(sender, "hello", VERSION)
            return
        _, serial, _, _, _, _, chunk = msgpack.unpackb(message.payload)
        with self.lock:
            self.echo[sender] = serial
            self.received[sender] += len(chunk)
        if sender != self.node:
            self.send_frame(sender)
        stream = self.buffers[sender]
        stream += chunk
        while len(stream) >= 4 and len(stream) >= (end := 4 + int.from_bytes(stream[:4])):
            self.frames.put((sender, msgpack.unpackb(stream[4:end])))
            del stream[:end]


def serve_run(connection):
    batches, instructions = defaultdict(list), []

    def receive_until(condition):
        while not condition():
            sender, frame = connection.frames.get(timeout=60)
            (batches[sender] if frame[0] == "batch" else instructions).append(frame)

    receive_until(lambda: instructions)
    _, _, workers, owners = instructions.pop()
    workers, owners = ["/".join(node) for node in workers], memoryview(owners).cast("H")
    hosted_peers = [peer for peer, owner in enumerate(owners) if workers[owner] == connection.node]
    sent_counts, next_ms = [0] * len(workers), None
    while True:
        connection.send_frame(connection.coordinator, "done", None, next_ms, 0, sent_counts, [])
        receive_until(lambda: instructions)
        if (instruction := instructions.pop()) == ["end"]:
            return
        _, now_ms, _, _, counts, commands, is_snapshot = instruction
        for worker, count in zip(workers, counts, strict=True):
            receive_until(lambda worker=worker, count=count: len(batches[worker]) >= count)
        next_ms = now_ms + LATENCY_MS if any(tag == "start" for tag, _ in commands) else None
        for worker_index, worker in enumerate(workers if next_ms else []):
            messages = [
                [0, next_ms, peer, target, 1, 0, 0, value_index, 0, 0, 0]
                for value_index, peer in enumerate(hosted_peers)
                for target, owner in enumerate(owners)
                if owner == worker_index and target != peer
            ]
            connection.send_frame(
                worker, "batch", ["hello"], list(map(msgpack.packb, hosted_peers)), messages, [], []
            )
            sent_counts[worker_index] += 1
        if is_snapshot:
            outputs = [
                msgpack.packb(sorted(decode_received_values(batches, peer)))
                for peer in hosted_peers
            ]
            connection.send_frame(connection.coordinator, "outputs", None, hosted_peers, outputs)


def decode_received_values(batches, peer):
    for _, _, values, messages, _, _ in chain.from_iterable(batches.values()):
        yield from (msgpack.unpackb(values[row[7]]) for row in messages if row[3] == peer)


async def broadcast_id(peer):
    peer.tell(peer.everyone, "hello", peer.id)
    await peer.phase("broadcast")
    return peer.inbox("hello").values


def test_independent_worker_interoperates_with_the_built_in_one(embedded_broker, run_with_workers):
    connection = StreamClient(embedded_broker)
    thread = threading.Thread(target=serve_run, args=[connection], daemon=True)
    thread.start()
    scenario = {
        "world": {"kind": "plain", "peers": 6},
        "protocol": {"kind": f"{__file__}:broadcast_id"},
    }
    try:
        result = run_with_workers(scenario, [Worker], [__file__], workers=2)
    finally:
        thread.join(5)
        connection.client.disconnect()
        connection.client.loop_stop()
    assert result.outputs == [[other for other in range(6) if other != peer] for peer in range(6)]
    assert "dropped" not in result.summary["live"]
