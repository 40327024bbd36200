"""A run under test: the state that an invariant reads, and assertions on the result."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

import numpy as np

from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.base.ids import PeerIds
from whofriends.sim.coordinator.script_api import Coordinator
from whofriends.sim.results.result import Result
from whofriends.sim.tracebacks import format_time
from whofriends.testing.golden import GoldenStore


class ExpectationError(AssertionError):
    """An expectation or invariant failed. `category` identifies it, regardless of the values."""

    def __init__(self, message: str, category: str = "") -> None:
        super().__init__(message)
        self.category = category


class Moment:
    """A read-only view of a run at one tick."""

    def __init__(self, run: Coordinator) -> None:
        self._run = run
        self.now = run.now
        self.world = run.world

    @cached_property
    def outputs(self) -> list[Any]:
        """Each peer's returned or last reported value, by id; None for a peer without one."""
        return self._run.outputs

    @cached_property
    def online(self) -> PeerIds:
        """The ids of the online peers."""
        return self._run.online

    @cached_property
    def honest(self) -> PeerIds:
        """The ids of the peers that are not Byzantine."""
        return self._run.honest

    @cached_property
    def reports(self) -> dict[int, Any]:
        """The outputs of the honest, online peers that have one."""
        peers = np.intersect1d(self.online, self.honest).tolist()
        return {peer: self.outputs[peer] for peer in peers if self.outputs[peer] is not None}

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The current metrics, such as "messages.sent". Accuracy needs at least one output."""
        return self._run.look()


Invariant = Callable[[Moment], object]


def check_invariant(invariant: Invariant, run: Coordinator) -> None:
    """Raise ExpectationError if `invariant` raises AssertionError or returns False."""
    __tracebackhide__ = True
    name = getattr(invariant, "__name__", "the invariant")
    message = f"{name} does not hold at {format_time(run.now)}"
    try:
        return_value = invariant(Moment(run))
    except AssertionError as error:
        raise ExpectationError(f"{message}: {error}" if str(error) else message, name) from error
    if not is_satisfied(return_value, name):
        raise ExpectationError(message, name)


def is_satisfied(return_value: object, name: str) -> bool:
    """Return whether `return_value`, as returned by the predicate `name`, is a pass.

    Raises TypeError unless it is a bool, None or a Trial: a generator or a coroutine is truthy
    without being evaluated.
    """
    if return_value is None or isinstance(return_value, Trial):
        return True
    if not isinstance(return_value, bool | np.bool_):
        raise TypeError(
            f"{name} must assert, or return True or False; it returned {return_value!r}"
        )
    return bool(return_value)


class Trial:
    """A finished run. `trial["accuracy.error"]` is a metric, and `result` is the `Result`."""

    def __init__(
        self,
        result: Result,
        golden_store: GoldenStore | None = None,
        describe_replay: Callable[[], str] | None = None,
    ) -> None:
        self.result = result
        self.digest = result.digest
        self.outputs = result.outputs
        self._golden_store = golden_store
        self._describe_replay = describe_replay

    def __getitem__(self, key: str) -> Any:
        metrics = self.result.figures
        if key not in metrics:
            suggestions = ", ".join(get_close_matches(key, metrics, cutoff=0.3))
            raise BadInput(f"the run has no metric {key}; the closest names are: {suggestions}")
        return metrics[key]

    def expect(
        self,
        figure: str,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        per_peer: bool = False,
    ) -> Self:
        """Assert that the metric `figure` is within the inclusive bounds, and return `self`.

        `per_peer` first divides it by the population. Raises BadInput for an unknown metric.
        """
        __tracebackhide__ = True
        if at_least is None and at_most is None:
            raise TypeError(f"expect({figure!r}) needs at_least or at_most")
        value, name = self[figure], f"{figure} per peer" if per_peer else figure
        if value is None:
            raise self._build_error(f"{name} has no value: no peer was peers", f"{name} missing")
        value /= self["peers.total"] if per_peer else 1
        if at_least is not None and not value >= at_least:
            raise self._build_error(f"{name} is {value:.6g}, below {at_least:g}", f"{name} low")
        if at_most is not None and not value <= at_most:
            raise self._build_error(f"{name} is {value:.6g}, above {at_most:g}", f"{name} high")
        return self

    def expect_golden(self, name: str | None = None) -> Self:
        """Assert that the output digest equals the recorded one, and return `self`.

        `name` distinguishes the digests of a test that records several.
        """
        __tracebackhide__ = True
        if self._golden_store is None:
            raise BadInput("golden digests need pytest's `lab` fixture, and a run outside a search")
        metrics = {key: self[key] for key in ("digest", *self.result["headline"])}
        if mismatch := self._golden_store.find_mismatch(metrics, name):
            raise self._build_error(mismatch, "golden")
        return self

    def _build_error(self, message: str, category: str) -> ExpectationError:
        notes = [f"Note: {note}" for note in self.result["notes"]]
        commands = self._describe_replay() if self._describe_replay else ""
        return ExpectationError("\n".join(filter(None, [message, *notes, commands])), category)
