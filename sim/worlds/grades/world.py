"""The ground truth of a grades world: probing it, and scoring outputs against it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whofriends.peers.api.peer import Peer
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.rng import derive_key, draw_uniform, hash_counter
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import (
    GRADE_DTYPE,
    compute_hamming_distances,
    get_bit,
    set_bit,
    unpack_bits,
)
from whofriends.protocol.billboard.constants import ModelParameters, compute_quorum
from whofriends.sim.worlds.base import (
    EngineServices,
    InvalidOutputError,
    PeerMasks,
    Score,
    World,
    describe_value,
)
from whofriends.sim.worlds.grades.billboard import TRAFFIC_COUNTERS, Billboard, BoardClient
from whofriends.sim.worlds.grades.prevalence import (
    compute_majority_vector,
    estimate_largest_ball,
    find_prevalent_users,
)
from whofriends.sim.worlds.grades.scoring import STEP_PROBES_PREFIX, compute_score
from whofriends.sim.worlds.grades.validation import parse_estimate, parse_objects
from whofriends.sim.worlds.noise import NoiseSettings


class GradesWorld(World):
    """`preferences` has a packed row of grades per user.

    A planted world has `clusters`, and a matrix world may have the users' `names`. The constructor
    raises BadSetting if no user is prevalent.
    """

    headline = ("accuracy.max_errors", "accuracy.mean_errors", "probes.max_share")
    uses_broadcast = True
    known: ModelParameters

    def __init__(
        self,
        known: ModelParameters,
        preferences: Array,
        seed: int,
        noise: NoiseSettings,
        *,
        clusters: Array | None = None,
        names: list[str] | None = None,
    ) -> None:
        super().__init__(known.users, seed, noise)
        self.known = known
        self.preferences = preferences
        self.clusters = clusters
        self.names = names
        min_count = compute_quorum(known.popularity, known.users)
        self.is_prevalent = find_prevalent_users(preferences, min_count, known.distance)
        if not self.is_prevalent.any():
            raise BadSetting("world.popularity", _explain_no_prevalence(known, preferences))
        counter_names = ("distinct", "charged", *TRAFFIC_COUNTERS)
        self.counters = {name: np.zeros(known.users, np.int64) for name in counter_names}
        self._probed_mask = np.zeros_like(preferences)
        self._noise_key = derive_key(seed, "probe noise")

    def attach_engine(self, services: EngineServices) -> None:
        self._billboard = Billboard(self.known, services, self.counters)

    def receive_broadcast(self, sender: int, value: object) -> None:
        self._billboard.store.add_post(sender, value)

    # WorldAccess

    def board(self, peer: Peer) -> BoardClient:
        return self._billboard.get_client(peer)

    def probe(self, peer: int, objects: Array) -> Array:
        objects, counters = parse_objects(objects, self.known.objects), self.counters
        step_counter = f"{STEP_PROBES_PREFIX}{self._billboard.current_step}"
        if step_counter not in counters:
            counters[step_counter] = np.zeros(self.size, np.int64)
        grades = np.empty(len(objects), GRADE_DTYPE)
        flip_count = _probe_objects(
            self.preferences,
            self._probed_mask,
            counters["distinct"],
            counters["charged"],
            counters[step_counter],
            self.noise.probes,
            self._noise_key,
            peer,
            objects,
            grades,
        )
        if flip_count:
            self.fault_counts["probes"] += flip_count
        return grades

    # Attacks

    def list_byzantine_candidates(self, rng: np.random.Generator) -> PeerIds:
        return rng.permutation(np.flatnonzero(~self.is_prevalent)).astype(ID_DTYPE)

    def find_victim_cluster(self, victims: PeerIds) -> PeerIds:
        """Return the planted cluster with the most `victims`, or the users near a prevalent one.

        Raise BadSetting if no victim is prevalent.
        """
        victims = victims[self.is_prevalent[victims]]
        if not len(victims):
            raise BadSetting("byzantine.victims", "expected at least one prevalent user to imitate")
        if self.clusters is not None and self.clusters[victims].max() >= 0:
            cluster = np.bincount(self.clusters[victims] + 1)[1:].argmax()
            return np.flatnonzero(self.clusters == cluster).astype(ID_DTYPE)
        distances = compute_hamming_distances(self.preferences, self.preferences[victims[0]])
        return np.flatnonzero(distances <= self.known.distance).astype(ID_DTYPE)

    def compute_centre(self, users: PeerIds) -> Array:
        """Return the majority grade of `users` on each object."""
        return compute_majority_vector(self.preferences[users], self.known.objects)

    # Results

    def validate_output(self, peer: int, output: object) -> None:
        object_count = self.known.objects
        if parse_estimate(output, object_count) is None:
            expected = (
                f"{object_count} grades, each 0 or 1, or the {(object_count + 7) // 8} bytes of "
                'np.packbits(grades, bitorder="little").tobytes()'
            )
            raise InvalidOutputError(expected, describe_value(output))

    def compute_score(self, outputs: Sequence[Any], masks: PeerMasks) -> Score:
        """Count each user's errors. A user without a valid output has one on every object."""
        errors = np.full(self.size, self.known.objects, np.int64)
        for user, output in enumerate(outputs):
            if (estimate := parse_estimate(output, self.known.objects)) is not None:
                errors[user] = np.bitwise_count(estimate ^ self.preferences[user]).sum()
        return compute_score(errors, self.is_prevalent, masks, self.counters, self.known.objects)

    def get_peer_columns(self) -> dict[str, Array]:
        columns = {"prevalent": self.is_prevalent}
        if self.clusters is not None:
            columns["cluster"] = self.clusters
        if self.names is not None:
            columns["name"] = np.array(self.names, object)
        return columns

    def build_tables(self, outputs: Sequence[Any], masks: PeerMasks) -> dict[str, dict[str, Array]]:
        """In a matrix world, return each user's estimate as a string such as "0110"."""
        if self.clusters is not None:
            return {}
        bit_strings = np.full(self.size, "", object)
        for user, output in enumerate(outputs):
            if (estimate := parse_estimate(output, self.known.objects)) is not None:
                digits = unpack_bits(estimate, self.known.objects) + ord("0")
                bit_strings[user] = digits.tobytes().decode()
        return {"estimates": {"peer": np.arange(self.size, dtype=ID_DTYPE), "grades": bit_strings}}

    def get_metadata(self) -> dict[str, Any]:
        prevalent_count = int(self.is_prevalent.sum())
        counts = {
            "objects": self.known.objects,
            "prevalent": prevalent_count,
            "esoteric": self.size - prevalent_count,
        }
        if self.clusters is not None:
            counts["clusters"] = int(self.clusters.max()) + 1
        return counts


def _explain_no_prevalence(known: ModelParameters, preferences: Array) -> str:
    ball_size, sample_size = estimate_largest_ball(preferences, known.distance)
    scope = "" if sample_size == known.users else f" in a sample of {sample_size}"
    return (
        f"no user is prevalent: that takes {compute_quorum(known.popularity, known.users)} "
        "users within "
        f"distance {known.distance}, and no user{scope} has more than {ball_size}. "
        "Lower world.popularity or raise world.distance"
    )


@jit_no_alloc
def _probe_objects(
    preferences: Array,
    probed_mask: Array,
    distinct_counts: Array,
    charged_counts: Array,
    step_counts: Array,
    flip_probability: float,
    noise_key: int,
    user: int,
    objects: Array,
    grades: Array,
) -> int:
    """Fill `grades`, with independent noise per probe, and return the number flipped."""
    user_grades, user_mask = preferences[user], probed_mask[user]
    key, flip_count = hash_counter(noise_key, user), 0
    for index in range(len(objects)):
        object_id, counter = objects[index], charged_counts[user] + index
        is_flipped = flip_probability > 0 and draw_uniform(key, counter) < flip_probability
        grades[index] = get_bit(user_grades, object_id) ^ is_flipped
        flip_count += is_flipped
        distinct_counts[user] += 1 - get_bit(user_mask, object_id)
        set_bit(user_mask, object_id, 1)
    charged_counts[user] += len(objects)
    step_counts[user] += len(objects)
    return flip_count
