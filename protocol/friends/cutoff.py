"""The neighbourhood size of `sharp` and `robust` where the density of the peers is uneven."""

import math

from whofriends.protocol.base.jit import jit_kernel
from whofriends.protocol.base.types import Array

# A cutoff is plausible if its excess is within this many standard deviations of the maximum.
_TOLERANCE = 0.5
# With at most this many expected friends before the best cutoff, no other cutoff is plausible.
_MIN_FRIEND_COUNT = 3


@jit_kernel
def clamp_cutoff(is_friend: Array, cutoff: int, boundary_probability: float) -> int:
    """Return the plausible neighbourhood size that is nearest to `cutoff`.

    `is_friend` marks the members of S_u among the candidates, nearest first. By eq. 1 their
    frequency exceeds `boundary_probability` within Δ and is lower beyond it, at any density. So the
    cumulative excess of friends over that probability is greatest near the true size.
    """
    excess = max_excess = 0.0
    best_size = 0
    for rank in range(len(is_friend)):
        excess += is_friend[rank] - boundary_probability
        if excess > max_excess:
            max_excess, best_size = excess, rank + 1
    variance = max(0.0, best_size * boundary_probability - _MIN_FRIEND_COUNT)
    min_excess = max_excess - _TOLERANCE * math.sqrt(variance)
    excess, min_size, max_size = 0.0, 0 if min_excess <= 0 else best_size, best_size
    for rank in range(len(is_friend)):
        excess += is_friend[rank] - boundary_probability
        if excess >= min_excess:
            min_size, max_size = min(min_size, rank + 1), max(max_size, rank + 1)
    return min(max(cutoff, min_size), max_size)
