"""An event loop on its own thread, which works even if the caller's thread runs a loop."""

import asyncio
import errno
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any


class LoopThread:
    """A daemon thread that runs `loop` from construction until `close`."""

    def __init__(self, name: str) -> None:
        # paho-mqtt needs add_reader, which the default loop on Windows lacks.
        self.loop = asyncio.SelectorEventLoop()
        self.loop.set_exception_handler(_handle_loop_exception)
        self._thread = threading.Thread(target=self._run_loop, name=name, daemon=True)
        self._thread.start()

    def submit_coroutine[T](self, coroutine: Coroutine[object, object, T]) -> Future[T]:
        """Schedule `coroutine` on the loop from any thread, and return its future."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def close(self, timeout_s: float = 3.0) -> None:
        """Stop the loop and cancel its tasks. Wait up to `timeout_s` for the thread to exit."""
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join(timeout_s)

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop):
            self.loop.run_forever()


def _handle_loop_exception(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # aiomqtt defers `add_writer`, so a disconnection may have closed the socket by then.
    error = context.get("exception")
    is_closed_socket = isinstance(error, OSError) and error.errno == errno.EBADF
    if not (is_closed_socket and "add_writer" in context["message"]):
        loop.default_exception_handler(context)
