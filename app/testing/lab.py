"""The object through which a test runs scenarios."""

import asyncio
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from whofriends.protocol.base.errors import BadInput, RunFailed
from whofriends.protocol.base.settings import to_milliseconds
from whofriends.registry import REGISTRY
from whofriends.sim.coordinator.run import RunOptions, run_scenario
from whofriends.sim.results.result import Result
from whofriends.sim.scenario.loader import ScenarioSource, find_scenario_file, load_scenario
from whofriends.sim.scenario.overrides import merge_overrides
from whofriends.sim.scenario.schema import Scenario
from whofriends.testing.faults import FaultSelection
from whofriends.testing.golden import GoldenStore
from whofriends.testing.replay import find_function_overrides, save_replay_file
from whofriends.testing.search import Check, FaultSearch, TryFailure
from whofriends.testing.trial import ExpectationError, Invariant, Trial, check_invariant

_DEFAULT_CHECKS_PER_DURATION = 100
_MIN_DEFAULT_INTERVAL_MS = 100


@dataclass
class Lab:
    """Runs scenarios for a test. Golden digests need the instance of pytest's `lab` fixture."""

    directory: Path = Path()  # the base of relative paths
    _: KW_ONLY
    engine: str | None = None
    broker: str | None = None
    tries: int | None = None  # overrides the `tries` of every search
    golden_store: GoldenStore | None = None
    failure_prefix: Path = Path(".whofriends", "failure")  # of the paths of replay files
    replay_path: Path | None = None  # If set, a search runs only this scenario.
    rerun_command: Sequence[str] = ()

    def run(
        self,
        scenario: ScenarioSource,
        *,
        invariant: Invariant | None = None,
        every: int | str | None = None,
        **changes: Any,
    ) -> Trial:
        """Run `scenario`, checking `invariant` at the interval `every` and at the end.

        `changes` are `set`, `seed`, `engine`, `protocol`, `score` and `script`, as in
        `whofriends.run`. Raises AssertionError if the invariant fails, and RunFailed if the run
        does.
        """
        __tracebackhide__ = True
        loaded = self._load_scenario(scenario, self._build_overrides(**changes))
        describe_replay = partial(self._describe_replay, loaded)
        try:
            result = self._run_scenario(loaded, invariant, every)
        except ExpectationError as error:
            message = f"{error}\n{describe_replay()}"
            raise ExpectationError(message, error.category) from error.__cause__
        except RunFailed as error:
            raise RunFailed(f"{error}\n{describe_replay()}") from error.__cause__
        return Trial(result, self.golden_store, describe_replay)

    def search(
        self,
        scenario: ScenarioSource,
        check: Check | None = None,
        *,
        invariant: Invariant | None = None,
        every: int | str | None = None,
        faults: FaultSelection = None,
        tries: int = 50,
        **changes: Any,
    ) -> None:
        """Run `scenario` `tries` times, with different seeds and random combinations of `faults`.

        `faults` lists standard faults by name, or maps dotted keys to values. A try fails if a
        peer raises, the peers deadlock, or `invariant` or `check(trial)` fails. The first failure
        is shrunk and raised as Counterexample. Raises FaultNotInjected if a fault in `faults` or
        in the scenario reached the protocol in no try.
        """
        __tracebackhide__ = True
        tries = tries if self.tries is None else self.tries
        if tries < 1:
            raise BadInput(f"tries must be at least 1, got {tries}")

        def run_trial(candidate: Scenario) -> Trial:
            return Trial(self._run_scenario(candidate, invariant, every))

        describe_replay = partial(self._describe_replay, is_search=True)
        search = FaultSearch(self._load_scenario, run_trial, check, describe_replay)
        base = self._load_scenario(scenario, self._build_overrides(**changes))
        if self.replay_path is None:
            search.run_tries(base, faults, tries)
            return
        overrides = find_function_overrides(self.replay_path, base)
        outcome = search.run_try(self._load_scenario(self.replay_path, overrides))
        if isinstance(outcome, TryFailure):
            raise AssertionError(str(outcome.error)) from outcome.user_error

    async def run_async(self, scenario: ScenarioSource, **options: Any) -> Trial:
        """Like `run`, without blocking the caller's event loop."""
        return await asyncio.to_thread(self.run, scenario, **options)

    async def search_async(
        self, scenario: ScenarioSource, check: Check | None = None, **options: Any
    ) -> None:
        """Like `search`, without blocking the caller's event loop."""
        await asyncio.to_thread(self.search, scenario, check, **options)

    def _build_overrides(
        self,
        set: Mapping[str, Any] | None = None,
        seed: int | None = None,
        engine: str | None = None,
        protocol: object = None,
        score: object = None,
        script: object = None,
    ) -> dict[str, Any]:
        engine = engine or (set or {}).get("engine") or self.engine
        return merge_overrides(set, protocol, score=score, script=script, seed=seed, engine=engine)

    def _load_scenario(self, source: ScenarioSource, overrides: Mapping[str, Any]) -> Scenario:
        """Resolve a relative path against the scenario's directory, then against the test's."""
        directories = [Path(self.directory)]
        if not isinstance(source, Mapping):
            local_path = Path(self.directory, source)
            source = local_path if local_path.is_file() else find_scenario_file(source, REGISTRY)
            directories.insert(0, source.parent)

        def resolve_path(path: str) -> Path:
            candidates = [os.path.abspath(base / os.path.expanduser(path)) for base in directories]
            return Path(next(filter(os.path.exists, candidates), candidates[0]))

        return load_scenario(source, overrides, REGISTRY, resolve_path)

    def _run_scenario(
        self, scenario: Scenario, invariant: Invariant | None, every: int | str | None
    ) -> Result:
        __tracebackhide__ = True
        if every is None:
            interval_ms = (scenario.duration_ms or 0) // _DEFAULT_CHECKS_PER_DURATION
            interval_ms = max(_MIN_DEFAULT_INTERVAL_MS, interval_ms)
        elif invariant is None or not (interval_ms := to_milliseconds(every)):
            raise BadInput(f"every={every!r} requires an invariant, and must be at least 1ms")
        watch = None if invariant is None else (interval_ms, partial(check_invariant, invariant))
        broker = self.broker if scenario.engine == "mqtt" else None
        return run_scenario(scenario, REGISTRY, RunOptions(broker=broker, watch=watch))

    def _describe_replay(self, scenario: Scenario, is_search: bool = False) -> str:
        """Save `scenario` if possible, and return the commands that replay the test and the run."""
        test_command, lines = list(self.rerun_command), []
        if path := save_replay_file(scenario, self.failure_prefix):
            relative_path = os.path.relpath(path)
            lines.append(f"Replay the run with: {shlex.join(['whofriends', 'run', relative_path])}")
            if is_search:
                test_command += ["--whofriends-replay", relative_path]
        if self.rerun_command:
            lines.insert(0, f"Replay the test with: {shlex.join(test_command)}")
        return "\n".join(lines)
