"""A private amqtt broker inside this process, for runs without `--broker`."""

import asyncio
import hmac
import logging
import secrets
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field

import amqtt.broker
from amqtt.plugins.base import BaseAuthPlugin
from amqtt.session import Session

from whofriends.sim.live.transport.address import BrokerConfig
from whofriends.sim.live.transport.loop_thread import LoopThread

_LOOPBACK_HOST = "127.0.0.1"
_SHUTDOWN_TIMEOUT_S = 2.0
# amqtt logs every disconnection as a warning, which `logging.lastResort` would print.
logging.getLogger("amqtt").addHandler(logging.NullHandler())


class SharedPasswordAuth(BaseAuthPlugin):
    """Requires the run's random password, so that other local users cannot connect."""

    @dataclass
    class Config:
        password: str = field(default="", repr=False)

    async def authenticate(self, *, session: Session) -> bool:
        """Return whether `session` has the configured password."""
        expected = self.context.config.password
        return hmac.compare_digest((session.password or "").encode(), expected.encode())


@contextmanager
def run_embedded_broker(network_thread: LoopThread) -> Iterator[BrokerConfig]:
    """Run a broker on `network_thread`, on a free loopback port, and yield its configuration."""
    password, cleanup = secrets.token_urlsafe(), AsyncExitStack()
    try:
        port = network_thread.submit_coroutine(_start_broker(password, cleanup)).result()
        yield BrokerConfig(_LOOPBACK_HOST, port, user="local", password=password)
    finally:
        network_thread.submit_coroutine(cleanup.aclose()).result()


async def _start_broker(password: str, cleanup: AsyncExitStack) -> int:
    """Return the broker's port, and register its shutdown with `cleanup`."""
    # amqtt's own listener binds every interface by default, and does not expose its port.
    broker = amqtt.broker.Broker(
        {
            "listeners": {"default": {"type": "external"}},
            "plugins": {f"{__name__}.{SharedPasswordAuth.__name__}": {"password": password}},
        }
    )
    await broker.start()
    writers: list[asyncio.StreamWriter] = []

    async def serve_client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writers.append(writer)
        with suppress(ConnectionError, asyncio.CancelledError):
            await broker.stream_connected(reader, writer, "default")

    async def stop_broker() -> None:
        server.close()
        for writer in writers:  # amqtt's shutdown can block forever on a connected client.
            writer.transport.abort()
        with suppress(TimeoutError):
            await asyncio.wait_for(broker.shutdown(), _SHUTDOWN_TIMEOUT_S)

    server = await asyncio.start_server(serve_client, _LOOPBACK_HOST, 0, limit=1 << 20)
    cleanup.push_async_callback(stop_broker)
    return server.sockets[0].getsockname()[1]
