"""The public state of `vote`: every valid post so far."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from whofriends.protocol.base.isolation import Immutable, make_read_only
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.assignment import ProbeAssignment
from whofriends.protocol.billboard.bits import OBJECT_DTYPE, WORD_DTYPE, pack_bits, unpack_bits
from whofriends.protocol.billboard.claims import Claims
from whofriends.protocol.billboard.page import Page
from whofriends.protocol.billboard.risk import rank_risky_objects

_VOTER_CACHE_SIZE = 32


@dataclass(frozen=True, eq=False)
class VoteCounts:
    """The read-only `votes` of a set of voters, and `all_votes`, at index 2 × object + grade."""

    votes: Array
    all_votes: Array

    @cached_property
    def risky_objects(self) -> Array:
        """The read-only result of `rank_risky_objects`."""
        return make_read_only(rank_risky_objects(self.votes, self.all_votes))


@dataclass(frozen=True, eq=False)
class VoteState(Immutable):
    """The assigned grades that users have posted, and every user's grades of the shared sample."""

    by_user: Claims
    by_object: Claims
    sample: Array
    sample_grades: Array  # a packed row per user
    is_present: Array  # whether the user has posted on the whole sample

    @property
    def user_count(self) -> int:
        return self.by_user.row_count

    @property
    def object_count(self) -> int:
        return self.by_object.row_count

    def count_votes(self, is_voter: Array) -> VoteCounts:
        """Return the votes of the users in the mask `is_voter`."""
        return self._cached_vote_counter(pack_bits(is_voter).tobytes())

    @cached_property
    def _cached_vote_counter(self) -> Callable[[bytes], VoteCounts]:
        # The users of one cluster mostly have the same voters.
        all_votes = self.by_user.count_codes(pack_bits(self.is_present), self.object_count)
        return lru_cache(_VOTER_CACHE_SIZE)(
            partial(_count_votes, self.by_user, make_read_only(all_votes))
        )


def _count_votes(by_user: Claims, all_votes: Array, packed_voters: bytes) -> VoteCounts:
    voters = np.frombuffer(packed_voters, WORD_DTYPE)
    return VoteCounts(make_read_only(by_user.count_codes(voters, len(all_votes) // 2)), all_votes)


def create_vote_state(user_count: int, object_count: int) -> VoteState:
    """Return the state before any post."""
    empty = np.empty(0, OBJECT_DTYPE)
    return VoteState(
        by_user=Claims.from_triples(empty, empty, empty, user_count),
        by_object=Claims.from_triples(empty, empty, empty, object_count),
        sample=empty,
        sample_grades=np.empty((user_count, 0), WORD_DTYPE),
        is_present=np.ones(user_count, bool),
    )


def add_coverage(state: VoteState, page: Page, assignment: ProbeAssignment) -> VoteState:
    """Return `state` with the grades in `page`. Ignoring unassigned ones defeats flooding."""
    new_claims = assignment.filter_claims(page.claims)
    columns = zip(state.by_user.triples(), new_claims.triples(), strict=True)
    users, objects, grades = map(np.concatenate, columns)
    _, unique = np.unique(users.astype(np.int64) * state.object_count + objects, return_index=True)
    users, objects, grades = users[unique], objects[unique], grades[unique]
    return replace(
        state,
        by_user=Claims.from_triples(users, objects, grades, state.user_count),
        by_object=Claims.from_triples(objects, users, grades, state.object_count),
    )


def extend_sample(state: VoteState, page: Page, objects: Array) -> VoteState:
    """Return `state` with `objects` added to the sample, graded by the vectors in `page`."""
    rows, is_present = page.stack_vectors(len(objects))
    old_grades = unpack_bits(state.sample_grades, len(state.sample))
    return replace(
        state,
        sample=np.concatenate((state.sample, objects)),
        sample_grades=pack_bits(np.hstack((old_grades, unpack_bits(rows, len(objects))))),
        is_present=state.is_present & is_present,
    )
