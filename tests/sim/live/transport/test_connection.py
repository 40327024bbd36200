import asyncio

import aiomqtt
import pytest

from whofriends.sim.live.transport.connection import RoundRobinQueue, get_client_socket
from whofriends.sim.live.transport.embedded_broker import run_embedded_broker


async def test_queue_alternates_topics_and_keeps_order_within_a_topic():
    queue = RoundRobinQueue()
    for topic, payload in [("a", b"1"), ("a", b"2"), ("a", b"3"), ("b", b"4"), ("b", b"5")]:
        queue.put_payload(topic, payload)
    assert [await queue.get_payload() for _ in range(5)] == [
        ("a", b"1"),
        ("b", b"4"),
        ("a", b"2"),
        ("b", b"5"),
        ("a", b"3"),
    ]


async def test_queue_is_flushed_only_after_the_last_payload_is_sent():
    queue = RoundRobinQueue()
    queue.put_payload("a", b"1")
    queue.put_payload("a", b"2")
    flush = asyncio.create_task(queue.wait_until_sent())
    for _ in range(2):
        await queue.get_payload()
        await asyncio.sleep(0)
        assert not flush.done()
        queue.mark_sent()
    await asyncio.wait_for(flush, 60)


@pytest.mark.broker
async def test_aiomqtt_still_exposes_its_socket(network_thread):
    with run_embedded_broker(network_thread) as broker:
        credentials = {"username": broker.user, "password": broker.password}
        async with aiomqtt.Client(broker.host, broker.port, **credentials) as client:
            assert get_client_socket(client).getpeername() == (broker.host, broker.port)


def test_client_without_the_private_attribute_has_no_socket():
    assert get_client_socket(object()) is None
