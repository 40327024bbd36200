"""What a peer receives: the replies to an `ask`, the contents of an inbox, a single message."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from whofriends.protocol.base.ids import PeerIds, normalize_peer_ids
from whofriends.protocol.base.ragged import ArraySchema, RaggedArray, get_id_list_schema
from whofriends.protocol.base.types import Array
from whofriends.protocol.wire.codec import Payload, decode_payload


class Message(NamedTuple):
    sender: int
    topic: str
    value: Any


class Answers:
    """Values from other peers, sorted by sender. Iteration yields (sender, value) pairs.

    A peer that was reached but had published nothing is among the senders, with the value None.
    """

    __slots__ = ("_payloads", "_population", "senders")

    def __init__(self, senders: PeerIds, payloads: list[Payload], population: int) -> None:
        self.senders = senders
        self._payloads = payloads
        self._population = population

    def get_payloads(self) -> list[Payload]:
        """Return each sender's value in its frozen form."""
        return self._payloads

    @property
    def values(self) -> list[Any]:
        """Each sender's value as it was sent. A Byzantine peer's may be anything."""
        return list(map(decode_payload, self.get_payloads()))

    @property
    def lists(self) -> RaggedArray:
        """Each sender's value as a list of peer ids. A malformed value is an empty list."""
        return self.get_arrays(get_id_list_schema(self._population))

    def get_arrays(self, schema: ArraySchema) -> RaggedArray:
        """Return each sender's value as an array, which is empty unless it matches `schema`."""
        return RaggedArray.from_values(self.values, schema)

    def distinct_senders(self) -> PeerIds:
        """Return the senders without repeats, which an inbox can contain."""
        return normalize_peer_ids(self.senders, -1, self._population)

    def take(self, which: Array) -> Answers:
        """Return the answers that `which`, a mask or an array of indices, selects."""
        payloads, indices = self.get_payloads(), np.arange(len(self))[which].tolist()
        return Answers(self.senders[which], [payloads[i] for i in indices], self._population)

    def merged(self, more: Answers) -> Answers:
        """Return these answers and `more`, sorted by sender."""
        if not len(more):
            return self
        combined = self._concatenate_with(more)
        return combined.take(combined.senders.argsort(kind="stable"))

    def _concatenate_with(self, more: Answers) -> Answers:
        senders = np.concatenate((self.senders, more.senders))
        return Answers(senders, self.get_payloads() + more.get_payloads(), self._population)

    def __len__(self) -> int:
        return len(self.senders)

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        return zip(self.senders.tolist(), self.values, strict=True)

    def __repr__(self) -> str:
        return f"<answers from {len(self)} peers>"
