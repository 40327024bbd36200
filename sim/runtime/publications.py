"""The values with which peers reply to requests that no handler serves."""

from typing import Any, Protocol

from whofriends.peers.api.host import Clock
from whofriends.protocol.wire.codec import EMPTY_PAYLOAD, SizedPayload, freeze_value
from whofriends.sim.runtime.topics import TopicTable
from whofriends.sim.runtime.versioned_table import VersionedTable


class Publications(Protocol):
    def publish(self, peer: int, topic: str, value: Any) -> None:
        """Reply with `value` from the next tick."""

    def get_publication(self, peer: int, topic: str, time_ms: int) -> SizedPayload:
        """Return the reply to a request that arrives at `time_ms`."""

    def clear_peer(self, peer: int) -> None:
        """Withdraw all the publications of `peer`, from this tick."""


class PublicationTable:
    """`Publications` in dicts, whose memory follows what was published."""

    def __init__(self, clock: Clock, topics: TopicTable) -> None:
        self._clock, self._topics = clock, topics
        self.versions = VersionedTable(EMPTY_PAYLOAD)
        self.get_publication = self.versions.get_value
        self.clear_peer = self.versions.clear_peer

    def publish(self, peer: int, topic: str, value: Any) -> None:
        name = self._topics[topic].name
        self.versions.set_value(peer, name, freeze_value(value), self._clock.now)
