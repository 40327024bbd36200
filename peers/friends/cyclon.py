"""Cyclon (Voulgaris, Gavidia and van Steen): a random overlay maintained by shuffling views."""

import numpy as np

from whofriends.peers.api.peer import Peer
from whofriends.peers.friends.topics import SHUFFLE
from whofriends.protocol.base.ids import ID_DTYPE, NO_PEERS, PeerIds
from whofriends.protocol.base.ragged import get_id_list_schema

_MAX_AGE = 2**31
_ROW_STARTS = np.zeros(1, np.int64)


def parse_peer_ids(value: object, population: int) -> PeerIds:
    """Return the message field `value` as distinct valid ids, or no ids if it is malformed."""
    schema = get_id_list_schema(population)
    ids = np.frombuffer(schema.convert(value).tobytes(), ID_DTYPE)
    return ids if schema.is_valid(ids, _ROW_STARTS, np.array([len(ids)], np.int64))[0] else NO_PEERS


class Cyclon:
    """One peer's view. `ages` maps each member to the rounds since it created the entry."""

    def __init__(self, peer: Peer, contact_count: int, view_size: int, shuffle_length: int) -> None:
        self._peer, self._contact_count = peer, contact_count
        self._view_size, self._shuffle_length = view_size, shuffle_length
        self.ages: dict[int, int] = {}
        peer.serve(SHUFFLE, self._handle_shuffle)

    async def shuffle_view(self) -> None:
        """Exchange entries with the oldest member, which also receives a new entry of this peer."""
        peer = self._peer
        if not self.ages:
            self.ages = dict.fromkeys(peer.sample(self._contact_count).tolist(), 0)
        self.ages = {member: age + 1 for member, age in self.ages.items()}
        oldest = max(self.ages, key=self.ages.__getitem__)
        del self.ages[oldest]
        sent = self._sample_entries(self._shuffle_length - 1)
        request = [[*sent, peer.id], [*sent.values(), 0]]
        for _, reply in await peer.ask(oldest, SHUFFLE, request, retries=0):
            self._merge_entries(reply, sent)

    def _handle_shuffle(self, requester: int, request: object) -> list[list[int]]:
        sent = self._sample_entries(self._shuffle_length)
        self._merge_entries(request, sent)
        return [list(sent), list(sent.values())]

    def _sample_entries(self, count: int) -> dict[int, int]:
        entries = list(self.ages.items())
        self._peer.random.shuffle(entries)
        return dict(entries[:count])

    def _merge_entries(self, message: object, sent: dict[int, int]) -> None:
        """Put the new entries of `message` in free slots first, then in place of those `sent`."""
        if type(message) is not list or len(message) != 2 or type(message[1]) is not list:
            return
        ids = parse_peer_ids(message[0], self._peer.population)[: self._view_size].tolist()
        replaceable = [member for member in sent if member in self.ages and member not in ids]
        for member, age in zip(ids, message[1], strict=False):
            if member == self._peer.id or member in self.ages or type(age) is not int:
                continue
            if len(self.ages) >= self._view_size:
                if not replaceable:
                    return
                del self.ages[replaceable.pop()]
            self.ages[member] = min(max(age, 0), _MAX_AGE)
