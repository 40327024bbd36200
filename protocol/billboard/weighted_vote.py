"""One user's weighted majority, in which each contradicted post divides a voter's weight by 8."""

from collections.abc import Callable

import numpy as np

from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import OBJECT_DTYPE, pack_bits
from whofriends.protocol.billboard.uncertainty import (
    CHUNK_SIZE,
    FULL_WEIGHT,
    PROBED_PENALTY,
    STALE,
    count_most_uncertain,
    fill_disputes,
    get_most_uncertain,
)
from whofriends.protocol.billboard.vote_state import VoteState


class WeightedVote:
    """The votes on every object of the users in the mask `is_voter`.

    `disagreement_rate` is how often an honest voter's grade differs from the user's own.
    """

    def __init__(self, state: VoteState, is_voter: Array, disagreement_rate: float) -> None:
        self._state = state
        self._weights = is_voter * np.int32(FULL_WEIGHT)
        self._scratch = np.zeros((2, state.user_count), np.int32)
        self._counts = state.count_votes(is_voter)
        self._votes = self._counts.votes * np.int32(FULL_WEIGHT)
        self._penalties = np.zeros(state.object_count, np.int32)
        self._tolerance = np.float32(min(0.25, 2 * disagreement_rate))
        self._keys = np.empty(state.object_count, np.int32)
        self._chunk_maxima = np.full(-(-state.object_count // CHUNK_SIZE), STALE, np.int32)

    def has_support(self, objects: Array, grades: Array) -> Array:
        """Return a mask of the `grades` with two votes: more than the user's own or one outlier."""
        return self._votes[2 * objects + grades] >= 2 * FULL_WEIGHT

    def apply_probes(self, objects: Array, grades: Array) -> None:
        """Mark `objects` as probed, and reduce the weights of voters who contradict `grades`."""
        by_user, by_object = self._state.by_user, self._state.by_object
        _apply_probes(
            by_user.offsets,
            by_user.codes,
            by_object.offsets,
            by_object.codes,
            objects,
            grades,
            self._weights,
            self._scratch,
            self._votes,
            self._penalties,
            self._chunk_maxima,
        )

    def compute_disputes(self) -> Array:
        """Return each object's dispute: its minority votes beyond honest disagreement."""
        disputes = np.empty(len(self._penalties), np.float32)
        fill_disputes(self._votes, self._penalties, self._tolerance, disputes)
        return disputes

    def find_most_uncertain(
        self, min_uncertainty: float, break_tie: Callable[[int], int]
    ) -> Array | None:
        """Return an array of one most uncertain object, or None if none has `min_uncertainty` > 0.

        Uncertainty is the larger of the dispute and 3 votes minus the majority's margin.
        `break_tie(n)` returns an index below n.
        """
        keys, chunk_maxima = self._keys, self._chunk_maxima
        tie_count = count_most_uncertain(
            self._votes, self._penalties, self._tolerance, keys, chunk_maxima, min_uncertainty
        )
        if not tie_count:
            return None
        tie_index = break_tie(tie_count) if tie_count > 1 else 0
        return np.array((get_most_uncertain(keys, chunk_maxima, tie_index),), OBJECT_DTYPE)

    def find_risky_objects(self, max_count: int) -> Array:
        """Return up to `max_count` unprobed objects from `rank_risky_objects`, in its order."""
        objects = self._counts.risky_objects
        return objects[self._penalties[objects] == 0][:max_count]

    def get_majority(self) -> Array:
        """Return the packed weighted majority. A tie or no vote is 0."""
        return pack_bits(self._votes[1::2] > self._votes[::2])


@jit_no_alloc
def _apply_probes(
    user_offsets: Array,
    user_codes: Array,
    object_offsets: Array,
    object_codes: Array,
    objects: Array,
    grades: Array,
    weights: Array,
    scratch: Array,
    votes: Array,
    penalties: Array,
    chunk_maxima: Array,
) -> None:
    """Accumulate weight losses first, so that each contradicted voter's votes are updated once."""
    weight_losses, contradicted_users = scratch[0], scratch[1]
    contradicted_count = 0
    for index in range(len(objects)):
        object_id = objects[index]
        penalties[object_id], chunk_maxima[object_id // CHUNK_SIZE] = PROBED_PENALTY, STALE
        for code in object_codes[object_offsets[object_id] : object_offsets[object_id + 1]]:
            user = code >> 1
            if weights[user] * (code & 1 != grades[index]):
                if not weight_losses[user]:
                    contradicted_users[contradicted_count] = user
                    contradicted_count += 1
                weight_losses[user] += weights[user] - (weights[user] >> 3)
                weights[user] >>= 3
    for user in contradicted_users[:contradicted_count]:
        weight_loss, weight_losses[user] = weight_losses[user], 0
        for code in user_codes[user_offsets[user] : user_offsets[user + 1]]:
            votes[code] -= weight_loss
            chunk_maxima[code // np.uint32(2 * CHUNK_SIZE)] = STALE
