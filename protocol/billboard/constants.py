"""The constants of Algorithms E, S, F and A, as the paper prints them and as tuned by experiment.

Logarithms are natural and counts are rounded up. In sizes, D = 0 is treated as 1.
"""

from math import ceil, log
from typing import Literal, NamedTuple

ConstantSet = Literal["practical", "paper"]
# The smallest integers that the paper allows: c > 8 in S, and c > 16 in A.
_S_FACTOR, _A_FACTOR = 9, 17
# The practical K, D per part, and λ.
S_REPETITIONS, S_PART_DISTANCE, S_DENSITY = 5, 4, 3.0
SMALL_RADIUS_REPETITIONS, SMALL_RADIUS_PART_DISTANCE, SMALL_RADIUS_DENSITY = 3, 4, 3.0


class ModelParameters(NamedTuple):
    """`peer.known`: the parameters n, m, α and D, which the paper assumes that all users know."""

    users: int
    objects: int
    popularity: float
    distance: int


def compute_quorum(popularity: float, user_count: int) -> int:
    """Return ⌈αn⌉, at least 1, ignoring floating-point error in the product."""
    return max(1, ceil(popularity * user_count - 1e-9))


def list_popularity_guesses(min_popularity: float) -> list[float]:
    """Return guesses at α: 1/2, 1/4, …, ending with `min_popularity`."""
    guesses = [0.5]
    while guesses[-1] > min_popularity:
        guesses.append(guesses[-1] / 2)
    return [*guesses[:-1], min_popularity]


def list_distance_guesses(object_count: int) -> list[int]:
    """Return guesses at D: 1, 4, 16, …, up to `object_count` / 8."""
    guesses = [1]
    while 4 * guesses[-1] <= object_count / 8:
        guesses.append(4 * guesses[-1])
    return guesses


def compute_e_density(known: ModelParameters, constants: ConstantSet) -> float:
    """Return λ for E alone: the expected number of equal users in a leaf block."""
    return 8 * log(known.users) if constants == "paper" else 24.0


class SConstants(NamedTuple):
    """The constants of Algorithm S, or of SMALL_RADIUS."""

    repetitions: int  # K, odd so that the majority has no ties
    part_count: int
    density: float  # E's λ


def compute_s_constants(known: ModelParameters, constants: ConstantSet) -> SConstants:
    """Return the constants of Algorithm S for `known`."""
    distance = max(1, known.distance)
    if constants == "practical":
        return SConstants(S_REPETITIONS, ceil(distance / S_PART_DISTANCE), S_DENSITY)
    repetitions = ceil(log(known.objects + known.users)) | 1
    return SConstants(repetitions, _S_FACTOR * distance, compute_e_density(known, "paper"))


def compute_small_radius_constants(known: ModelParameters, constants: ConstantSet) -> SConstants:
    """Return the constants of SMALL_RADIUS for `known`. "paper" has the original D^1.5 parts."""
    distance = max(1, known.distance)
    if constants == "paper":
        return SConstants(3, ceil(distance**1.5), 3.0)
    return SConstants(
        SMALL_RADIUS_REPETITIONS, ceil(distance / SMALL_RADIUS_PART_DISTANCE), SMALL_RADIUS_DENSITY
    )


class FConstants(NamedTuple):
    """The constants of Algorithm F."""

    part_count: int
    popularity: float  # Sep's α
    density: float  # Sep's λ
    far_threshold: int  # two users are far if they are separated on this many parts


class AConstants(NamedTuple):
    """The constants of Algorithm A."""

    coverage: float  # the fraction of all objects that a user probes in step 1
    is_bernoulli: bool  # whether step 1 samples each object independently, or a fixed number
    repetitions: int  # K
    sample_size: int  # |Ψ|
    f_constants: FConstants


def compute_a_constants(known: ModelParameters, constants: ConstantSet) -> AConstants:
    """Return the constants of Algorithm A for `known`.

    The denominator "cr" of the paper's step 1 is read as αn. Where the sample size is capped at
    m, `far_threshold` is scaled down with it.
    """
    user_count, object_count, popularity = known.users, known.objects, known.popularity
    distance = max(1, known.distance)
    if constants == "practical":
        return AConstants(
            coverage=min(1.0, 12 / (popularity * user_count)),
            is_bernoulli=False,
            repetitions=1,
            sample_size=min(object_count, ceil(6 * object_count / distance)),
            f_constants=FConstants(
                part_count=36,
                popularity=popularity / 2,
                density=8.0,
                far_threshold=ceil(7 * min(6, distance) / 3),
            ),
        )
    c_log_n = _A_FACTOR * log(user_count)
    return AConstants(
        coverage=min(1.0, _A_FACTOR * log(object_count + user_count) / (popularity * user_count)),
        is_bernoulli=True,
        repetitions=ceil(2 * c_log_n),
        sample_size=min(object_count, ceil(c_log_n * object_count / distance)),
        f_constants=FConstants(
            part_count=ceil(2 * _A_FACTOR * c_log_n),
            popularity=popularity / 6,
            density=compute_e_density(known, "paper"),
            far_threshold=ceil(2 * min(c_log_n, distance)),
        ),
    )
