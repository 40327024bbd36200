"""The anytime wrapper, which runs an algorithm without knowing α or D."""

from collections.abc import Awaitable, Callable

from whofriends.peers.billboard.select import select
from whofriends.peers.billboard.user import User
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.constants import (
    ModelParameters,
    list_distance_guesses,
    list_popularity_guesses,
)

# An algorithm that takes α and D as parameters.
type ParameterizedAlgorithm = Callable[[User, ModelParameters], Awaitable[Array]]


async def run_anytime(
    user: User, algorithm: ParameterizedAlgorithm, min_popularity: float, budget: float = 1.0
) -> Array:
    """Run `algorithm` for α = 1/2, 1/4, …, `min_popularity` and D = 1, 4, 16, ….

    SELECT and keep an estimate after each α, and return the last. Raise ProbeBudgetExceeded at
    the probe that would exceed `budget` × m distinct objects.
    """
    user.probe_budget = int(budget * user.known.objects)
    best: list[Array] = []
    for popularity in list_popularity_guesses(min_popularity):
        estimates = [
            await algorithm(user, user.known._replace(popularity=popularity, distance=distance))
            for distance in list_distance_guesses(user.known.objects)
        ]
        best = [select(user, [user.correct_estimate(estimate) for estimate in best + estimates])]
        user.keep(best[0])
        await user.board.close("select")
    return best[0]
