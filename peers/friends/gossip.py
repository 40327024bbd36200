"""Discovery by gossip: poll random peers until one is a friend, then poll friends of friends."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from whofriends.peers.api.peer import Peer
from whofriends.peers.friends.peer_sampling import PeerSampler, sample_subset
from whofriends.peers.friends.program import report_provisional_output
from whofriends.peers.friends.topics import LEADS, MET
from whofriends.protocol.base.ids import ID_DTYPE, NO_PEERS, PeerIds
from whofriends.protocol.base.reindexing import reindex_lists
from whofriends.protocol.base.set_operations import exclude_ids, merge_sets
from whofriends.protocol.friends.model import SetModel

DEFAULT_CONTACT_COUNT, DEFAULT_ROUND_COUNT = 8, 13
_REFRESH_ROUND_COUNT = 3
# Each round, a peer requests the leads of this many friends and in-neighbours.
_FRIEND_FAN_OUT, _IN_NEIGHBOUR_FAN_OUT = 12, 4
# With this many rounds left it does so unconditionally, to learn of peers that connected late.
_FINAL_REQUEST_ROUNDS = (3, 1)

# A peer polls random peers until it has this fraction of its expected set size.
_MIN_FRIEND_FRACTION = 0.15
_MIN_POLLS_PER_FRIEND = 64
# Before this round, only isolated peers poll random peers again. After it, the rate doubles.
_LAST_CONSTANT_ROUND = 3
# A round's random polls, in units of `polls_per_friend`, of a peer that knows no other.
_INITIAL_POLL_RATE, _MAX_POLL_RATE, _MAX_DOUBLING_COUNT = 0.6, 3.0, 6
# Byzantine lists can inflate a peer's component size to at most this many peers for each friend.
_MAX_COMPONENT_SIZE_PER_FRIEND = 3

# A peer suspects an eclipse if its leads yield under half the self-overlap ratio in friends, not
# counting the first few. It then polls random peers at a constant rate, up to a higher fraction.
_MIN_LEAD_YIELD, _UNCOUNTED_LEAD_COUNT = 0.5, 8
_ECLIPSED_POLL_RATE, _MIN_ECLIPSED_FRIEND_FRACTION = 1.5, 0.3

# A lead needs two votes once a peer at the own position would have this many, since a lead with
# one is then almost never a friend. Below the entry count, polling all the leads is cheap.
_MIN_EXPECTED_VOTES, _MIN_ENTRY_COUNT = 5, 1000


@dataclass(frozen=True)
class GossipDiscovery:
    """The parameters of the search, which are the same for all peers."""

    model: SetModel
    contact_count: int
    round_count: int
    polls_per_friend: int  # the number of random polls that find one friend on average
    view_size: int
    phase_exchanges: int  # the length of a phase that fits two requests without retries

    @classmethod
    def from_model(
        cls, model: SetModel, contact_count: int, round_count: int, retries: int
    ) -> Self:
        """Return the parameters for a world with the expectations `model`."""
        poll_count = max(_MIN_POLLS_PER_FRIEND, round(model.population / model.set_size))
        view_size = max(2 * contact_count, math.ceil(math.sqrt(8 * poll_count)))
        return cls(model, contact_count, round_count, poll_count, view_size, 1 if retries else 2)

    async def discover_friends(self, peer: Peer) -> PeerIds:
        """Return S_u. A later search starts from the previous result in `peer.memory`."""
        is_first_search = "friends" not in peer.memory
        if is_first_search:
            sampler = peer.memory["sampler"] = PeerSampler(peer, self.contact_count, self.view_size)
            await sampler.sample_peers(peer, self.view_size * self.contact_count)  # fills the view
        sampler = peer.memory["sampler"]
        search = _FriendSearch(peer, peer.memory.get("friends", NO_PEERS), self.model)
        round_count = self.round_count if is_first_search else _REFRESH_ROUND_COUNT
        for round_index in range(round_count):
            poll_count = self._get_random_poll_count(peer, round_index, search)
            is_final_request = round_count - round_index in _FINAL_REQUEST_ROUNDS
            if not (poll_count or search.has_changed or is_final_request):
                await peer.phase("poll", self.phase_exchanges + 1)
                search.receive_in_neighbours()
                continue
            random_peers = await sampler.sample_peers(peer, poll_count) if poll_count else NO_PEERS
            leads = await search.request_leads()
            await peer.phase("gossip", self.phase_exchanges)
            search.add_friends(await peer.poll(merge_sets(leads, random_peers)))
            report_provisional_output(peer, search.friends)
            await peer.phase("poll")
            search.receive_in_neighbours()
            peer.publish(LEADS, merge_sets(search.friends, search.in_neighbours))
        peer.memory["friends"] = search.friends
        return search.friends

    def _get_random_poll_count(self, peer: Peer, round_index: int, search: _FriendSearch) -> int:
        """Return the number of random polls, which falls with the size of the peer's component.

        One hit connects a whole component of the friend graph, so its members share the cost.
        """
        if round_index == 0:
            # One hit per peer forms a giant component. Later searches only heal partitions.
            divisor = 4 if len(search.previous_friends) else 1
            return max(_MIN_POLLS_PER_FRIEND, self.polls_per_friend // divisor)
        friend_fraction = len(search.friends) / (peer.own * self.model.set_size or 1)
        if friend_fraction < _MIN_ECLIPSED_FRIEND_FRACTION and search.suspects_eclipse():
            return round(self.polls_per_friend * _ECLIPSED_POLL_RATE)
        component_size = 1 + search.estimate_reachable_count()
        is_waiting = component_size > 1 and round_index < _LAST_CONSTANT_ROUND
        if is_waiting or friend_fraction >= _MIN_FRIEND_FRACTION:
            return 0
        doubling_count = min(max(0, round_index - _LAST_CONSTANT_ROUND), _MAX_DOUBLING_COUNT)
        rate = _INITIAL_POLL_RATE * 2**doubling_count / component_size**1.5
        return round(self.polls_per_friend * min(rate, _MAX_POLL_RATE))


class _FriendSearch:
    """One peer's state in one search. Previous friends are polled again like any other lead."""

    __slots__ = (
        "_lead_count",
        "_model",
        "_peer",
        "_visited",
        "friends",
        "has_changed",
        "in_neighbours",
        "previous_friends",
    )

    def __init__(self, peer: Peer, previous_friends: PeerIds, model: SetModel) -> None:
        self._peer, self.previous_friends, self._model = peer, previous_friends, model
        self._visited = np.array([peer.id], ID_DTYPE)  # every lead so far, unsorted
        self.friends = self.in_neighbours = NO_PEERS
        self.has_changed = True
        self._lead_count = 0  # the distinct peers in the last round's lists

    def estimate_reachable_count(self) -> int:
        """Return how many peers this one knows of in its component of the friend graph."""
        max_count = _MAX_COMPONENT_SIZE_PER_FRIEND * (1 + len(self.friends))
        return max(min(self._lead_count, max_count), len(self.friends) + len(self.in_neighbours))

    def suspects_eclipse(self) -> bool:
        """Return whether too few of the leads so far were friends for their lists to be honest."""
        min_yield = _MIN_LEAD_YIELD * self._peer.own * self._model.self_overlap_ratio
        return len(self.friends) < min_yield * (len(self._visited) - _UNCOUNTED_LEAD_COUNT)

    async def request_leads(self) -> PeerIds:
        """Return the unvisited peers among friends, in-neighbours and the leads of some of them."""
        peer, model = self._peer, self._model
        friends = merge_sets(self.friends, self.previous_friends)
        targets = merge_sets(sample_subset(peer, friends, _FRIEND_FAN_OUT), self.in_neighbours)
        if not len(targets):
            return NO_PEERS
        lists = (await peer.ask(targets, LEADS, retries=0)).lists
        visited_count = len(self._visited)
        known_ids = np.concatenate((self._visited, friends, self.in_neighbours))
        max_length = model.get_max_list_length(len(friends))
        ids, indices, _ = reindex_lists(known_ids, lists, peer.population, max_length)
        entries = indices[len(known_ids) :]
        votes = np.bincount(entries, minlength=len(ids))
        self._lead_count = int(np.count_nonzero(votes))
        expected_votes = model.self_overlap_ratio * len(entries) / max(model.set_size, len(friends))
        leads = ids[visited_count:]
        if expected_votes >= _MIN_EXPECTED_VOTES and len(entries) >= _MIN_ENTRY_COUNT:
            votes[indices[visited_count : len(known_ids)]] = 2  # direct contacts need no votes
            leads = leads[votes[visited_count:] >= 2]
        self._visited = np.concatenate((self._visited, leads))
        return np.sort(leads)

    def add_friends(self, new_friends: PeerIds) -> None:
        """Add `new_friends`, and notify those that were not friends in the previous search."""
        self.friends, self.has_changed = merge_sets(self.friends, new_friends), len(new_friends) > 0
        if self.has_changed:
            if len(self.previous_friends):
                new_friends = exclude_ids(new_friends, self.previous_friends, self._peer.population)
            self._peer.tell(new_friends, MET)

    def receive_in_neighbours(self) -> None:
        """Accept a few of the new `MET` senders: any peer can send that message."""
        peer = self._peer
        if len(notifications := peer.inbox(MET)):
            senders = exclude_ids(notifications.senders, self._visited, peer.population)
            if len(senders):
                self.in_neighbours = sample_subset(peer, senders, _IN_NEIGHBOUR_FAN_OUT)
                self.has_changed = True
