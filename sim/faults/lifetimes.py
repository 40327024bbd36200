"""Distributions of uptime and downtime. A new one is a class here and a member of `Lifetime`."""

import math
from abc import abstractmethod
from typing import Annotated

import numpy as np

from whofriends.protocol.base.settings import Duration, SettingsTable, describe_key
from whofriends.protocol.base.types import Array
from whofriends.sim.network.quantiles import QUANTILE_COUNT, QuantileFunction


class LifetimeDistribution(SettingsTable, frozen=True, kw_only=True, tag_field="kind"):
    """Each subclass also has `mean`, in milliseconds."""

    @abstractmethod
    def invert_survival(self, probabilities: Array) -> Array:
        """Return the lengths exceeded with these `probabilities`, as multiples of the mean."""

    @abstractmethod
    def sample_length_biased(self, rng: np.random.Generator, count: int) -> Array:
        """Return lengths of intervals in progress at a random time, as multiples of the mean."""


class _ScaledDistribution(LifetimeDistribution, frozen=True, kw_only=True):
    mean: Annotated[Duration, describe_key("The mean length of an interval.")]


class Exponential(_ScaledDistribution, frozen=True, kw_only=True, tag="exponential"):
    def invert_survival(self, probabilities: Array) -> Array:
        return -np.log(probabilities)

    def sample_length_biased(self, rng: np.random.Generator, count: int) -> Array:
        return rng.gamma(2.0, size=count)


class Weibull(_ScaledDistribution, frozen=True, kw_only=True, tag="weibull"):
    shape: Annotated[
        float, describe_key("The shape parameter. Below 1, the tail is heavy.", ge=0.1, le=100)
    ]

    def _transform_exponential(self, samples: Array) -> Array:
        return samples ** (1 / self.shape) / math.gamma(1 + 1 / self.shape)

    def invert_survival(self, probabilities: Array) -> Array:
        return self._transform_exponential(-np.log(probabilities))

    def sample_length_biased(self, rng: np.random.Generator, count: int) -> Array:
        return self._transform_exponential(rng.gamma(1 + 1 / self.shape, size=count))


class Pareto(_ScaledDistribution, frozen=True, kw_only=True, tag="pareto"):
    shape: Annotated[
        float, describe_key("The tail index. It exceeds 1, so that the mean exists.", gt=1, le=100)
    ]

    def invert_survival(self, probabilities: Array) -> Array:
        return (1 - 1 / self.shape) * probabilities ** (-1 / self.shape)

    def sample_length_biased(self, rng: np.random.Generator, count: int) -> Array:
        return (1 - 1 / self.shape) * (1 + rng.pareto(self.shape - 1, count))


class QuantileLifetime(LifetimeDistribution, frozen=True, kw_only=True, tag="quantile"):
    function: Annotated[
        QuantileFunction, describe_key("Maps a probability to that quantile, in milliseconds.")
    ]

    @property
    def mean(self) -> float:
        return float(self._get_lengths_ms().mean())

    def invert_survival(self, probabilities: Array) -> Array:
        indices = ((1 - probabilities) * QUANTILE_COUNT).astype(np.intp)
        return self._get_lengths_ms().take(indices, mode="clip") / self.mean

    def sample_length_biased(self, rng: np.random.Generator, count: int) -> Array:
        lengths_ms = self._get_lengths_ms()
        return rng.choice(lengths_ms, count, p=lengths_ms / lengths_ms.sum()) / self.mean

    def _get_lengths_ms(self) -> Array:
        return np.maximum(self.function.quantiles_ms, 1)  # the clock's resolution


Lifetime = Exponential | Weibull | Pareto | QuantileLifetime
