"""Models of a message's one-way delay. A new one is a class here and a member of `Latency`."""

from abc import abstractmethod
from statistics import NormalDist
from typing import Annotated, Literal, NamedTuple

import numpy as np

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.settings import DataSource, Duration, SettingsTable, describe_key
from whofriends.protocol.base.types import Array
from whofriends.sim.network.quantiles import QUANTILE_COUNT, QuantileFunction, list_probabilities
from whofriends.sim.readers.options import LatencyOptions
lazy from whofriends.sim.readers.formats.latency import read_latency_matrix

MAX_DELAY_MS = 86_400_000
_UNIT_MS = {"us": 0.001, "ms": 1.0, "s": 1000.0}
_EMPTY = np.empty(0, np.int32)


class DelayDistribution(NamedTuple):
    """A delay distribution in milliseconds, in the form that the compiled kernels sample.

    The delay from u to v is `matrix[sites[u], sites[v]]` plus a random one of `quantiles`, which
    ascend. Either may be empty. If both are, it is uniform over the `width` integers from `low`.
    """

    low: int = 1
    width: int = 1
    quantiles: Array = _EMPTY
    sites: Array = _EMPTY
    matrix: Array = np.empty((0, 0), np.int32)

    def get_min_ms(self) -> int:
        """Return the minimum delay."""
        terms = (int(table.min()) for table in (self.quantiles, self.matrix) if table.size)
        return sum(terms) or self.low

    def get_max_ms(self) -> int:
        """Return the maximum delay."""
        max_tabulated = self.quantiles.max(initial=0) + self.matrix.max(initial=0)
        return int(max_tabulated) or self.low + self.width - 1


class DelayFunction(QuantileFunction):
    max_ms = MAX_DELAY_MS


def _round_to_ticks(delays_ms: Array) -> Array:
    return np.clip(np.rint(delays_ms), 1, MAX_DELAY_MS).astype(np.int32)


class LatencyModel(SettingsTable, frozen=True, kw_only=True, tag_field="kind"):
    def validate_keys(self) -> None:
        """Raise `BadSetting` for a delay outside 1 ms to 1 day."""
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if isinstance(value, Duration) and not 1 <= value <= MAX_DELAY_MS:
                raise BadSetting(f"network.latency.{name}", f"must be from 1ms to 1d, got {value}")

    @abstractmethod
    def build_distribution(self, population: int, seed: int) -> DelayDistribution:
        """Return the delay distribution between `population` peers."""


class ConstantLatency(LatencyModel, frozen=True, kw_only=True, tag="constant"):
    delay: Annotated[Duration, describe_key("Every message's delay.")] = Duration(50)

    def build_distribution(self, population: int, seed: int) -> DelayDistribution:
        return DelayDistribution(int(self.delay))


class UniformLatency(LatencyModel, frozen=True, kw_only=True, tag="uniform"):
    min: Annotated[Duration, describe_key("The minimum delay.")]
    max: Annotated[Duration, describe_key("The maximum delay.")]

    def validate_keys(self) -> None:
        super().validate_keys()
        if self.max < self.min:
            raise BadSetting("network.latency.max", f"{self.max} is below min, {self.min}")

    def build_distribution(self, population: int, seed: int) -> DelayDistribution:
        return DelayDistribution(int(self.min), self.max - self.min + 1)


class LognormalLatency(LatencyModel, frozen=True, kw_only=True, tag="lognormal"):
    median: Annotated[Duration, describe_key("The median delay.")]
    sigma: Annotated[
        float, describe_key("The standard deviation of the delay's logarithm.", gt=0, le=10)
    ]

    def build_distribution(self, population: int, seed: int) -> DelayDistribution:
        normal = NormalDist(sigma=self.sigma)
        logs = np.array(list(map(normal.inv_cdf, list_probabilities())))
        return DelayDistribution(quantiles=_round_to_ticks(self.median * np.exp(logs)))


class QuantileLatency(LatencyModel, frozen=True, kw_only=True, tag="quantile"):
    function: Annotated[
        DelayFunction, describe_key("Maps a probability to that quantile, in milliseconds.")
    ]

    def build_distribution(self, population: int, seed: int) -> DelayDistribution:
        return DelayDistribution(quantiles=_round_to_ticks(self.function.quantiles_ms))


class MatrixLatency(LatencyModel, frozen=True, kw_only=True, tag="matrix"):
    path: Annotated[
        DataSource,
        describe_key("Latencies between sites: a square matrix, or rows of source, target, value."),
    ]
    unit: Annotated[Literal["us", "ms", "s"], describe_key("The unit of the latencies.")]
    round_trip: Annotated[
        bool, describe_key("Whether the latencies are round-trip times, which are halved.")
    ] = True
    columns: Annotated[LatencyOptions | None, describe_key("How to parse path.")] = None
    jitter: Annotated[
        Duration | None,
        describe_key("Each message's delay grows by a uniformly random time from 0 to this."),
    ] = None

    def validate_keys(self) -> None:
        if self.jitter and self.jitter > MAX_DELAY_MS:
            raise BadSetting("network.latency.jitter", f"must be at most 1d, got {self.jitter}")

    def build_distribution(self, population: int, seed: int) -> DelayDistribution:
        latencies = read_latency_matrix(self.path, self.columns)
        site_count = len(latencies)
        off_diagonal = ~np.eye(site_count, dtype=bool)
        median = np.nanmedian(latencies[off_diagonal])
        # A missing latency is that of the reverse direction or, if that is missing too, the median.
        latencies = np.where(np.isnan(latencies), latencies.T, latencies)
        latencies = np.where(np.isnan(latencies), median * off_diagonal, latencies)
        matrix = _round_to_ticks(latencies * (_UNIT_MS[self.unit] / (2 if self.round_trip else 1)))
        sites = create_rng(seed, "sites").permutation(max(population, site_count)) % site_count
        return DelayDistribution(
            quantiles=self._tabulate_jitter(),
            sites=sites[:population].astype(np.int32),
            matrix=matrix,
        )

    def _tabulate_jitter(self) -> Array:
        if not self.jitter:
            return _EMPTY
        values = np.linspace(0, self.jitter, min(self.jitter + 1, QUANTILE_COUNT))
        return np.rint(values).astype(np.int32)


Latency = ConstantLatency | UniformLatency | LognormalLatency | QuantileLatency | MatrixLatency
