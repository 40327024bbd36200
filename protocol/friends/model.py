"""Expected sizes under eq. 1, from which the refinements and gossip derive their parameters."""

import math
from typing import NamedTuple, Self

from whofriends.protocol.friends.inputs import SetInputs

# A ranking has head_length · (intercept + slope · density) peers, the candidates of round two.
_RANKING_INTERCEPT, _RANKING_SLOPE = 0.35, 1.25
# Votes rank a peer's friends too high, so the boundary is moved inwards. The unit is λ/2.
_INSET_FRACTION, _MAX_INSET = 0.25, 0.26


class SetModel(NamedTuple):
    """Expectations for a peer with C = 1 at average density. Densities are relative to that."""

    population: int
    near_count: float  # the number of peers within Δ
    set_size: float  # |S_u|
    self_overlap_ratio: float  # the fraction of S_u in a second set drawn at the same position
    median_friend_rank: float  # how many of the nearest peers contain half of S_u; 0 if unknown
    max_density: float
    # The link probability just inside Δ. It is 0 unless positions have an uneven density.
    boundary_probability: float = 0.0

    @classmethod
    def from_inputs(cls, inputs: SetInputs, population: int, polled_fraction: float = 1.0) -> Self:
        """Return the model of a world with the public parameters `inputs`."""
        set_size = max(1.0, float(inputs.set_size))
        radius = 2 * inputs.resolution / inputs.spread
        boundary_probability = math.exp(-radius + min(_MAX_INSET, _INSET_FRACTION * radius))
        is_uneven = inputs.dimension > 0 and not inputs.has_uniform_density
        return cls(
            population=population,
            near_count=inputs.near,
            set_size=set_size,
            self_overlap_ratio=inputs.self_overlap / set_size,
            median_friend_rank=inputs.median_friend_rank or 0.0,
            max_density=1.0 if inputs.has_uniform_density else math.inf,
            boundary_probability=boundary_probability * polled_fraction * is_uneven,
        )

    @property
    def head_length(self) -> float:
        """The compared prefix of two rankings. One shorter than a set would be mostly noise."""
        return max(self.near_count, self.set_size)

    def get_max_list_length(self, friend_count: int) -> int:
        """Return the length of the longest list that a peer with `friend_count` friends accepts."""
        return 4 * max(friend_count, round(self.set_size)) + 16

    def get_ranking_length(self, density: float = 1.0) -> int:
        """Return how many peers a peer ranks at `density`."""
        factor = _RANKING_INTERCEPT + _RANKING_SLOPE * min(density, self.max_density)
        return math.ceil(self.head_length * factor)

    def estimate_density(self, ranking_length: float) -> float:
        """Invert `get_ranking_length`. Return 1 if the result is within sampling noise of 1."""
        density = (ranking_length / self.head_length - _RANKING_INTERCEPT) / _RANKING_SLOPE
        density = min(density, self.max_density)
        noise = 1 / math.sqrt(self.set_size)
        if not self.median_friend_rank or 1 - noise / 2 < density < 1 + 3 * noise:
            return 1.0
        return max(density, 0.0)
