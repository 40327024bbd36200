"""A user's quantile function, tabulated once so that kernels and all engines sample it alike."""

import inspect
from typing import ClassVar

import numpy as np

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.settings import MAX_DURATION_MS, Duration, UserFunction
from whofriends.sim.tracebacks import describe_error

QUANTILE_COUNT = 1 << 14
# A decrease of this relative size is a rounding error of the user's arithmetic.
_TOLERANCE = 1e-9


class QuantileFunction(UserFunction):
    """Maps a probability to milliseconds. `quantiles_ms` has equally likely values, ascending.

    The constructor raises `BadSetting` for `key` unless they are monotone and from 0 to `max_ms`.
    """

    max_ms: ClassVar[int] = MAX_DURATION_MS

    def __init__(self, source: UserFunction, key: str) -> None:
        super().__init__(source.function, source.reference, source.from_file)
        if inspect.iscoroutinefunction(self.function):
            raise BadSetting(key, f"{self.reference} must be a plain def")
        probabilities = list_probabilities()
        values = np.array([self._evaluate_at(p, key) for p in probabilities])
        if len(decreases := np.flatnonzero(values[1:] < values[:-1] * (1 - _TOLERANCE))):
            first, second = (
                f"{values[index]:g} at {probabilities[index]:.6g}"
                for index in (decreases[0], decreases[0] + 1)
            )
            cause = f"must not decrease, but returns {first} and {second}"
            raise BadSetting(key, f"the quantile function {self.reference} {cause}")
        self.quantiles_ms = np.maximum.accumulate(values)

    def _evaluate_at(self, probability: float, key: str) -> float:
        try:
            value = self.function(probability)
        except Exception as error:
            cause = f"failed for the probability {probability:.6g}: {describe_error(error)}"
            raise BadSetting(key, f"{self.reference} {cause}") from error
        if isinstance(value, np.ndarray) and not value.ndim:  # as from `np.where`
            value = value.item()
        if (
            not isinstance(value, int | float | np.integer | np.floating)
            or not 0 <= value <= self.max_ms
        ):
            raise BadSetting(
                key,
                f"{self.reference} must return milliseconds from 0 to {self.max_ms:,} "
                f"({Duration(self.max_ms)}), got {value!r} for the probability {probability:.6g}",
            )
        return float(value)


def list_probabilities() -> list[float]:
    """Return the midpoints of `QUANTILE_COUNT` equal parts of the interval from 0 to 1."""
    return [(index + 0.5) / QUANTILE_COUNT for index in range(QUANTILE_COUNT)]
