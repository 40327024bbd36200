"""Vicinity (Voulgaris and van Steen) over Cyclon: the standard baseline for similarity overlays.

A peer's profile is its initial set, and the similarity of two peers is the cosine of the profiles.
"""

from functools import partial
from typing import Annotated

import numpy as np

from whofriends.peers.api.peer import Peer, Program
from whofriends.peers.api.settings import ProtocolSettings, RunContext
from whofriends.peers.friends.cyclon import Cyclon, parse_peer_ids
from whofriends.peers.friends.topics import FRIENDS, VICINITY
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.ids import ID_DTYPE, NO_PEERS, PeerIds
from whofriends.protocol.base.settings import Duration, describe_key
from whofriends.protocol.friends.similarity import select_by_cosine

_DEFAULT_ROUND_COUNT = 30


async def run_vicinity(
    settings: VicinitySettings, view_size: int, round_count: int, peer: Peer
) -> None:
    """Run Vicinity's active thread for `round_count` rounds, and report the view after each."""
    view = SimilarityView(peer, view_size, settings.exchanged)
    cyclon = Cyclon(peer, settings.contacts, settings.random_view, settings.shuffled)
    for _ in range(round_count):
        next_round_ms = peer.now + settings.period
        await cyclon.shuffle_view()
        await view.exchange_with_oldest()
        await view.merge_candidates(list(cyclon.ages))
        peer.report(np.array(sorted(view.ages), ID_DTYPE))
        await peer.sleep_until(next_round_ms)


class SimilarityView:
    """The most similar peers known. `ages` maps each to the rounds since it was last contacted."""

    def __init__(self, peer: Peer, view_size: int, gossip_length: int) -> None:
        self._peer, self._view_size, self._gossip_length = peer, view_size, gossip_length
        self.ages: dict[int, int] = {}
        self._own_profile = peer.given()
        self._profiles: dict[int, bytes] = {}  # of the members of this view and of Cyclon's
        self._candidates: list[int] = []  # received since the last merge
        peer.publish(FRIENDS, self._own_profile)
        peer.serve(VICINITY, self._handle_exchange)

    async def merge_candidates(self, random_view: list[int]) -> None:
        """Fetch the profiles of received entries and of `random_view`; keep the most similar."""
        candidates, self._candidates = self._candidates + random_view, []
        unknown = [candidate for candidate in candidates if candidate not in self._profiles]
        if not unknown:
            return
        answers = await self._peer.ask(np.array(unknown, ID_DTYPE), FRIENDS, retries=0)
        self._profiles.update(zip(answers.senders.tolist(), map(bytes, answers.lists), strict=True))
        members = self._select_most_similar(self._own_profile, self._profiles, self._view_size)
        self.ages = {member: self.ages.get(member, 0) for member in members}
        self._profiles = {
            member: self._profiles[member]
            for member in members + random_view
            if member in self._profiles
        }

    async def exchange_with_oldest(self) -> None:
        """Exchange the entries most similar to the other side. Evict a partner that times out."""
        if not self.ages:
            return
        self.ages = {member: age + 1 for member, age in self.ages.items()}
        partner = max(self.ages, key=self.ages.__getitem__)
        entries = self._select_entries(partner, np.frombuffer(self._profiles[partner], ID_DTYPE))
        answers = await self._peer.ask(partner, VICINITY, [self._own_profile, entries])
        if len(answers):
            self.ages[partner] = 0
            self._candidates += answers.lists[0][: self._gossip_length].tolist()
        else:
            del self.ages[partner], self._profiles[partner]

    def _handle_exchange(self, requester: int, request: object) -> PeerIds:
        if type(request) is not list or len(request) != 2:
            return NO_PEERS
        profile, entries = (parse_peer_ids(field, self._peer.population) for field in request)
        self._candidates += [requester, *entries[: self._gossip_length].tolist()]
        return self._select_entries(requester, profile)

    def _select_entries(self, partner: int, partner_profile: PeerIds) -> PeerIds:
        profiles = dict(self._profiles)
        profiles.pop(partner, None)
        entries = self._select_most_similar(partner_profile, profiles, self._gossip_length)
        return np.array(entries, ID_DTYPE)

    def _select_most_similar(
        self, reference: PeerIds, profiles: dict[int, bytes], count: int
    ) -> list[int]:
        ids = list(profiles)
        indices = select_by_cosine(reference, list(profiles.values()), count, self._peer.population)
        return [ids[index] for index in indices.tolist()]


PeerCount = Annotated[int, describe_key("A number of peers.", ge=1, le=100_000)]


class VicinitySettings(ProtocolSettings, frozen=True, kw_only=True):
    """Vicinity over Cyclon, with the cosine of initial sets as the similarity."""

    view: Annotated[
        PeerCount | None,
        describe_key("The size of the similarity view. By default, the number of peers within Δ."),
    ] = None
    exchanged: Annotated[
        PeerCount, describe_key("The number of entries that each side sends in an exchange.")
    ] = 20
    random_view: Annotated[PeerCount, describe_key("The size of Cyclon's view.")] = 20
    shuffled: Annotated[PeerCount, describe_key("The number of entries in a Cyclon shuffle.")] = 8
    contacts: Annotated[PeerCount, describe_key("The number of random bootstrap contacts.")] = 8
    period: Annotated[Duration, describe_key("The interval between rounds.")] = Duration(10_000)
    rounds: Annotated[
        Annotated[int, describe_key("A number of rounds.", ge=1, le=1_000_000)] | None,
        describe_key(
            "The number of rounds. By default as many as fit the duration, "
            f"or {_DEFAULT_ROUND_COUNT} without one."
        ),
    ] = None

    def validate_keys(self, duration_ms: int | None) -> None:
        if not self.period:
            raise BadSetting("protocol.period", f"must be above zero, got {self.period}")
        for key, value in {"shuffled": self.shuffled, "contacts": self.contacts}.items():
            if value > self.random_view:
                cause = f"cannot exceed protocol.random_view = {self.random_view}, got {value}"
                raise BadSetting(f"protocol.{key}", cause)

    def create_program(self, context: RunContext) -> Program:
        if context.duration_ms is None:
            default_round_count = _DEFAULT_ROUND_COUNT
        else:
            default_round_count = context.duration_ms // self.period + 1
        view_size = self.view or max(1, round(context.known.near))
        return partial(run_vicinity, self, view_size, self.rounds or default_round_count)

    def estimate_bytes_per_peer(self, population: int, set_size: float) -> float:
        return 250 * ((self.view or set_size) + self.random_view)
