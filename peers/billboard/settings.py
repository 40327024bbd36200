"""The `[protocol]` tables of the billboard protocols."""

from functools import partial
from typing import Annotated, Literal

from whofriends.peers.api.peer import Program
from whofriends.peers.api.settings import ProtocolSettings, RunContext
from whofriends.peers.billboard.algorithm_a import algorithm_a, run_unguarded
from whofriends.peers.billboard.algorithm_s import algorithm_s
from whofriends.peers.billboard.anytime import ParameterizedAlgorithm, run_anytime
from whofriends.peers.billboard.calculate_preferences import calculate_preferences
from whofriends.peers.billboard.exact import algorithm_e
from whofriends.peers.billboard.large_radius import run_large_radius
from whofriends.peers.billboard.probe_all import probe_all
from whofriends.peers.billboard.small_radius import run_small_radius
from whofriends.peers.billboard.user import create_program
from whofriends.peers.billboard.vote import vote
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.settings import describe_key
from whofriends.protocol.billboard.constants import (
    ConstantSet,
    ModelParameters,
    SConstants,
    compute_s_constants,
    compute_small_radius_constants,
    list_distance_guesses,
    list_popularity_guesses,
)
from whofriends.protocol.billboard.rival_constants import compute_large_radius_constants

ConstantsKey = Annotated[
    ConstantSet, describe_key("The constants tuned by experiment, or those that the paper prints.")
]
MinPopularityKey = Annotated[float, describe_key("The smallest guess at α.", ge=0.001, le=0.5)]
DEFAULT_MIN_POPULARITY = 1 / 32
# E stores 8 bytes per user and part, so this limit is 4 GiB.
MAX_USER_PART_PAIRS = 2**29
_ANYTIME_ALGORITHMS: dict[str, ParameterizedAlgorithm] = {
    "algorithm-a": algorithm_a,
    "algorithm-s": algorithm_s,
    "small-radius": run_small_radius,
    "large-radius": run_large_radius,
    "calculate-preferences": calculate_preferences,
}


def _check_part_count(known: ModelParameters, constants: SConstants) -> None:
    part_count = constants.repetitions * min(constants.part_count, known.objects)
    if part_count * known.users > MAX_USER_PART_PAIRS:
        raise BadSetting(
            "protocol.kind",
            f"distance {known.distance} requires E on {part_count:,} parts for {known.users:,} "
            f"users; expected parts × users to be at most {MAX_USER_PART_PAIRS:,}. The cost of "
            "algorithm-a and vote does not grow with the distance",
        )


class BillboardSettings(ProtocolSettings, frozen=True, kw_only=True):
    def estimate_bytes_per_peer(self, population: int, set_size: float) -> float:
        """Return the size of a few grade vectors and a packed set of users. `set_size` is m."""
        return 4000 + 4 * set_size + population / 2


class VoteSettings(BillboardSettings, frozen=True, kw_only=True):
    """Adopt the weighted majority of similar users, and probe where it is uncertain."""

    knows_popularity: Annotated[bool, describe_key("Whether users know α.")] = True
    min_popularity: Annotated[
        MinPopularityKey | None,
        describe_key("The smallest guess at α, if α is unknown. The default is 1/32."),
    ] = None

    def validate_keys(self, duration_ms: int | None) -> None:
        if self.knows_popularity and self.min_popularity is not None:
            raise BadSetting("protocol.min_popularity", "requires knows_popularity = false")

    def create_program(self, context: RunContext) -> Program:
        if self.knows_popularity:
            guesses = [context.known.popularity]
        else:
            guesses = list_popularity_guesses(self.min_popularity or DEFAULT_MIN_POPULARITY)
        return create_program(partial(vote, guesses=guesses))


class AlgorithmSSettings(BillboardSettings, frozen=True, kw_only=True):
    """Algorithm S: exact reconstruction on random parts. Its cost grows with D."""

    constants: ConstantsKey = "practical"
    repetitions: Annotated[
        Annotated[int, describe_key("An odd number.", ge=1, le=999)] | None,
        describe_key("K: the number of partitions, which must be odd. By default, from constants."),
    ] = None

    def validate_keys(self, duration_ms: int | None) -> None:
        if self.repetitions is not None and self.repetitions % 2 == 0:
            cause = (
                f"expected an odd number, so that the majority has no ties; got {self.repetitions}"
            )
            raise BadSetting("protocol.repetitions", cause)

    def create_program(self, context: RunContext) -> Program:
        known, constants = context.known, compute_s_constants(context.known, self.constants)
        repetitions = self.repetitions or constants.repetitions
        _check_part_count(known, constants._replace(repetitions=repetitions))
        return create_program(
            partial(algorithm_s, known=known, constants=self.constants, repetitions=repetitions)
        )


class AlgorithmASettings(BillboardSettings, frozen=True, kw_only=True):
    """Algorithm A: the majority of neighbours in a proximity graph, at a cost independent of D."""

    constants: ConstantsKey = "practical"
    radii: Annotated[
        int,
        describe_key("R: the number of neighbourhoods to try, of radius 1, 2, 4, ….", ge=1, le=32),
    ] = 1

    def create_program(self, context: RunContext) -> Program:
        return create_program(
            partial(algorithm_a, known=context.known, constants=self.constants, radii=self.radii)
        )


class AlgorithmESettings(BillboardSettings, frozen=True, kw_only=True):
    """Algorithm E: exact reconstruction for users with identical grades (D = 0)."""

    constants: ConstantsKey = "practical"

    def create_program(self, context: RunContext) -> Program:
        return create_program(partial(algorithm_e, constants=self.constants))


class SmallRadiusSettings(BillboardSettings, frozen=True, kw_only=True):
    """A reconstruction of SMALL_RADIUS (Alon et al.), the baseline for Algorithm S."""

    constants: Annotated[
        ConstantSet, describe_key("The constants tuned by experiment, or the original D^1.5 parts.")
    ] = "practical"

    def create_program(self, context: RunContext) -> Program:
        known = context.known
        _check_part_count(known, compute_small_radius_constants(known, self.constants))
        return create_program(partial(run_small_radius, known=known, constants=self.constants))


class LargeRadiusSettings(BillboardSettings, frozen=True, kw_only=True):
    """A reconstruction of LARGE_RADIUS (Alon et al.), a rival of Algorithm A."""

    def create_program(self, context: RunContext) -> Program:
        in_group = context.known._replace(
            distance=compute_large_radius_constants(context.known).group_distance
        )
        _check_part_count(context.known, compute_small_radius_constants(in_group, "practical"))
        return create_program(partial(run_large_radius, known=context.known))


class CalculatePreferencesSettings(BillboardSettings, frozen=True, kw_only=True):
    """A reconstruction of CalculatePreferences (Gilbert et al.), a rival of Algorithm A."""

    def create_program(self, context: RunContext) -> Program:
        return create_program(partial(calculate_preferences, known=context.known))


class UnguardedSettings(BillboardSettings, frozen=True, kw_only=True):
    """Algorithm A without its guard against esoteric users."""

    def create_program(self, context: RunContext) -> Program:
        return create_program(partial(run_unguarded, known=context.known))


class ProbeAllSettings(BillboardSettings, frozen=True, kw_only=True):
    """Every user probes every object."""

    def create_program(self, context: RunContext) -> Program:
        return create_program(probe_all)


class AnytimeSettings(BillboardSettings, frozen=True, kw_only=True):
    """Run an algorithm on guesses at α and D, and select among its outputs."""

    algorithm: Annotated[
        Literal[
            "algorithm-a", "algorithm-s", "small-radius", "large-radius", "calculate-preferences"
        ],
        describe_key("The algorithm to run on each guess."),
    ] = "algorithm-a"
    min_popularity: MinPopularityKey = 0.125
    budget: Annotated[
        float, describe_key("The fraction of the objects that a user may probe.", gt=0, le=1)
    ] = 1.0

    def create_program(self, context: RunContext) -> Program:
        max_distance = list_distance_guesses(context.known.objects)[-1]
        worst_case = context.known._replace(distance=max_distance)
        if self.algorithm == "algorithm-s":
            _check_part_count(worst_case, compute_s_constants(worst_case, "practical"))
        if self.algorithm == "small-radius":
            _check_part_count(worst_case, compute_small_radius_constants(worst_case, "practical"))
        return create_program(
            partial(
                run_anytime,
                algorithm=_ANYTIME_ALGORITHMS[self.algorithm],
                min_popularity=self.min_popularity,
                budget=self.budget,
            )
        )
