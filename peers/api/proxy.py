"""A wrapper around a `Peer`, through which an attack intercepts the honest program."""

from typing import Any

from whofriends.peers.api.peer import Peer


class PeerProxy:
    """Forwards every attribute to `peer`. A subclass overrides the methods that it intercepts."""

    def __init__(self, peer: Peer) -> None:
        self.peer = peer

    def __getattr__(self, name: str) -> Any:
        # `self.peer` would recurse here if a subclass had not called `__init__`.
        return getattr(object.__getattribute__(self, "peer"), name)
