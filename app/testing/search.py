"""Randomized search for a seed and a fault combination that break a protocol."""

import traceback
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from whofriends.protocol.base.errors import BadInput, RunFailed
from whofriends.sim.scenario.schema import Scenario, ScenarioTable
from whofriends.testing.coverage import FaultCoverage
from whofriends.testing.faults import FaultSelection, resolve_faults, sample_combinations
from whofriends.testing.replay import format_minimal_toml
from whofriends.testing.shrink import shrink_table
from whofriends.testing.tables import (
    bind_functions,
    find_fault_sections,
    get_user_functions,
    remove_keys,
    strip_defaults,
)
from whofriends.testing.trial import Trial, is_satisfied

Check = Callable[[Trial], object]
MAX_SHRINK_RUNS = 300
# A smaller scenario draws different random numbers, so one seed may not reproduce the failure.
_SEEDS_PER_CANDIDATE = 3


class Counterexample(AssertionError):
    """A search failed. `table` and `toml` hold the smallest scenario with the same failure."""

    def __init__(self, message: str, table: ScenarioTable, toml: str) -> None:
        super().__init__(message)
        self.table = table
        self.toml = toml


class FaultNotInjected(Counterexample):
    """A requested fault reached the protocol in no try. The scenario is that of the last try."""


class TryFailure(NamedTuple):
    """The error of one try."""

    error: Exception
    is_check_failure: bool  # The run completed, and `check` rejected its result.

    @property
    def user_error(self) -> BaseException | None:
        """The exception whose traceback ends in the user's code, if there is one."""
        return self.error.__cause__ or (self.error if self.is_check_failure else None)

    @property
    def signature(self) -> tuple[object, ...]:
        """A value that is equal for failures of the same bug in different scenarios."""
        root_error = self.error.__cause__ or self.error
        last_frames = traceback.extract_tb(root_error.__traceback__)[-1:]
        location = tuple((frame.filename, frame.lineno) for frame in last_frames)
        return type(root_error), location, getattr(self.error, "category", "")


class FaultSearch:
    """One search. `describe_replay(scenario)` returns the commands that reproduce a failure."""

    def __init__(
        self,
        load_table: Callable[[ScenarioTable, ScenarioTable], Scenario],
        run_trial: Callable[[Scenario], Trial],
        check: Check | None,
        describe_replay: Callable[[Scenario], str],
    ) -> None:
        self._load_table = load_table
        self._run_trial = run_trial
        self._check = check
        self._describe_replay = describe_replay

    def run_tries(self, base: Scenario, selection: FaultSelection, tries: int) -> None:
        """Run `base` unmodified, then `tries - 1` times with other seeds and random faults.

        Raises Counterexample for the first failure, or else FaultNotInjected if a fault of
        `selection` or of `base` never fired.
        """
        __tracebackhide__ = True
        table, outcome = strip_defaults(base), self.run_try(base)
        run_length_ms = outcome["time_ms"] if isinstance(outcome, Trial) else 0
        faults = resolve_faults(selection, table, run_length_ms)
        bound_table = bind_functions(table, get_user_functions(base))
        for key, values in faults.items():
            for value in values:  # Reject an invalid value even if no try would sample it.
                self._load_table(bound_table, {key: value})
        if isinstance(outcome, TryFailure):
            self._raise_counterexample(base, outcome, try_number=1)
        coverage = FaultCoverage(faults, outcome.result, per_value=isinstance(selection, Mapping))
        scenario, combinations = base, sample_combinations(faults, base.seed)
        for try_index in range(1, tries):
            overrides = next(combinations)
            is_late = tries - try_index <= max(tries // 2, coverage.pending_count)
            if selection is not None and is_late:  # Coverage must not depend on the sampling.
                overrides |= coverage.select_overrides()
            scenario = self._load_table(table, overrides | {"seed": base.seed + try_index})
            outcome = self.run_try(scenario)
            if isinstance(outcome, TryFailure):
                self._raise_counterexample(scenario, outcome, try_number=try_index + 1)
            coverage.record_try(overrides, outcome.result)

        unfired = coverage.describe_scenario_faults()
        if selection is not None:
            unfired += coverage.describe_searched_faults()
        elif untested := coverage.describe_searched_faults(min_try_count=1):
            warnings.warn(_format_unfired(untested, tries), stacklevel=3)
        if unfired:
            toml = format_minimal_toml(scenario)
            raise FaultNotInjected(_format_unfired(unfired, tries), strip_defaults(scenario), toml)

    def run_try(self, scenario: Scenario) -> Trial | TryFailure:
        """Run and check `scenario`. Return the trial if it passes, and else the failure."""
        __tracebackhide__ = True
        try:
            trial = self._run_trial(scenario)
        except (AssertionError, RunFailed) as error:
            return TryFailure(error, is_check_failure=False)
        try:
            if self._check and not is_satisfied(self._check(trial), "a search's check"):
                raise AssertionError("the check returned False")
        except AssertionError as error:
            return TryFailure(error, is_check_failure=True)
        return trial

    def _raise_counterexample(
        self, scenario: Scenario, failure: TryFailure, try_number: int
    ) -> NoReturn:
        __tracebackhide__ = True
        original = strip_defaults(scenario)
        reproducer = _Reproducer(self._load_table, self.run_try, original, scenario, failure)
        table = shrink_table(original, reproducer.reproduce_failure)
        toml = format_minimal_toml(reproducer.scenario)
        message = (
            f"{reproducer.failure.error}\n\n"
            f"Found on try {try_number}, and shrunk in {reproducer.run_count} runs to:\n\n{toml}\n"
            f"{self._describe_replay(reproducer.scenario)}"
        )
        raise Counterexample(message, table, toml) from reproducer.failure.user_error


@dataclass
class _Reproducer:
    """Tests shrink candidates. `scenario` and `failure` are those of the latest that failed."""

    load_table: Callable[[ScenarioTable, ScenarioTable], Scenario]
    run_try: Callable[[Scenario], Trial | TryFailure]
    original_table: ScenarioTable
    scenario: Scenario
    failure: TryFailure
    run_count: int = 0

    def reproduce_failure(self, candidate: ScenarioTable) -> ScenarioTable | None:
        """Return `candidate` with a seed on which it fails in the same way, or None."""
        for seed in _get_seeds(candidate):
            if self.run_count >= MAX_SHRINK_RUNS:
                return None
            table = candidate | {"seed": seed}
            try:
                scenario = self.load_table(table, {})
                failure = self._find_failure(scenario)
                if failure is None or failure.signature != self.failure.signature:
                    continue
                if not self._is_caused_by_size(table):
                    self.scenario, self.failure = scenario, failure
                    return table
            except BadInput:
                return None
        return None

    def _find_failure(self, scenario: Scenario) -> TryFailure | None:
        self.run_count += 1
        outcome = self.run_try(scenario)
        return outcome if isinstance(outcome, TryFailure) else None

    def _is_caused_by_size(self, table: ScenarioTable) -> bool:
        """Return whether a smaller or shorter run fails the check even without faults."""
        is_resized = any(
            table.get(key) != self.original_table.get(key) for key in ("world", "duration")
        )
        if not is_resized or not self.failure.is_check_failure:
            return False
        fault_free = remove_keys(table, find_fault_sections(table))
        controls = (self.load_table(fault_free, {"seed": seed}) for seed in _get_seeds(table))
        return any(map(self._find_failure, controls))


def _get_seeds(table: ScenarioTable) -> range:
    return range(table["seed"], table["seed"] + _SEEDS_PER_CANDIDATE)


def _format_unfired(descriptions: list[str], tries: int) -> str:
    heading = f"these faults never reached the protocol with tries={tries}, so they are untested:"
    return "\n  ".join([heading, *descriptions])
