"""The public parameters of the `likelihood` refinement."""

import math
from typing import NamedTuple, Self

from whofriends.protocol.friends.inputs import SetInputs
from whofriends.protocol.friends.model import SetModel


class LikelihoodModel(NamedTuple):
    """What every peer assumes about eq. 1."""

    sets: SetModel
    dimension: int
    radius: float  # Δ in units of λ/2
    socialness: float = 1.0  # the prior mean of C, times the fraction of the peers that are polled

    @classmethod
    def from_inputs(cls, inputs: SetInputs, sets: SetModel, polled_fraction: float = 1.0) -> Self:
        """Return the model of a world whose `inputs` declare a dimension."""
        resolution = inputs.resolution
        if inputs.has_uniform_density:
            # Grid points lie at exactly Δ, so use the ball whose volume is the number of points.
            volume = inputs.near + 1
            resolution = volume / 2 if inputs.dimension == 1 else math.sqrt(volume / math.pi)
        socialness = math.fsum(inputs.socialness) / len(inputs.socialness) * polled_fraction
        return cls(sets, inputs.dimension, 2 * resolution / inputs.spread, socialness)
