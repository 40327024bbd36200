"""Scoring of peers' outputs by the world and by the scenario's `score` function."""

import operator
from collections import deque
from collections.abc import Callable, Iterable
from functools import wraps
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np

from whofriends.protocol.base.errors import BadInput, RunFailed
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.types import Array
from whofriends.protocol.wire.codec import PackedValue, decode_payload
from whofriends.sim.results.coverage import count_coverage, get_scored_mask, mark_present
from whofriends.sim.results.user_score import call_score_function
from whofriends.sim.scenario.schema import Scenario
from whofriends.sim.tracebacks import wrap_error
from whofriends.sim.worlds.base import PeerMasks, RunState, Score, World, is_user_defined
from whofriends.sim.worlds.links import LinkWorld
from whofriends.sim.worlds.overlay import compute_overlay_metrics
from whofriends.sim.worlds.signatures import requires_argument


def decode_outputs(payloads: list[Any]) -> list[Any]:
    """Return a new list of the values of the frozen `payloads`."""
    has_packed_values = PackedValue in map(type, payloads)
    return list(map(decode_payload, payloads) if has_packed_values else payloads)


class Evaluation(NamedTuple):
    """The score of one list of outputs."""

    score: Score
    # The decoded outputs, with None in place of an honest peer's invalid one.
    valid_outputs: list[Any]
    # The scored peers that have an output which the world or the `score` function accepts.
    has_output: Array
    # Why outputs are invalid, naming the first such peer. None if all are valid.
    error: str | None


class Scorer:
    """Scores outputs during a run and at its end.

    Errors are raised only at the end: a program may report values of any shape before it
    finishes, and a `score` function need not handle them.
    """

    def __init__(self, scenario: Scenario, world: World) -> None:
        self._world, self._user_score = world, scenario.score
        self._score_takes_state = bool(
            scenario.score and requires_argument(scenario.score.function, 3)
        )
        self._is_user_world = is_user_defined(world)
        self._depends_on_time = self._is_user_world or self._score_takes_state
        self._is_final = False
        self._time_ms = 0
        self._cache: deque[tuple[list[Any], PeerMasks, Evaluation]] = deque(maxlen=2)

    def compute_metrics(
        self,
        outputs: list[Any],
        masks: PeerMasks,
        time_ms: int,
        *,
        with_overlay: bool,
        is_final: bool,
    ) -> Score:
        """Return every metric that depends on `outputs`, which are frozen payloads.

        If `is_final`, raise `RunFailed` as `evaluate_outputs` does.
        """
        is_first_final = is_final and not self._is_final
        if (is_first_final and (self._user_score or self._is_user_world)) or (
            self._depends_on_time and time_ms != self._time_ms
        ):
            self._cache.clear()  # its entries hide the user's errors, or are of an earlier time
        self._is_final, self._time_ms = is_final, time_ms
        if not (is_final or self._depends_on_time) and all(output is None for output in outputs):
            return Score({}, {})
        evaluation = self.evaluate_outputs(outputs, masks)
        overall, per_peer = evaluation.score
        if with_overlay and self._world.has_links:
            overlay = compute_overlay_metrics(self._world, evaluation.valid_outputs, masks)
            overall = overall | overlay
        return Score(overall, per_peer)

    def evaluate_outputs(
        self, outputs: list[Any], masks: PeerMasks, stage: str | None = None
    ) -> Evaluation:
        """Score the frozen `outputs`, which peers reported under `stage` or as their latest.

        At the end of a run, raise `RunFailed` if the `score` function fails, or if the world
        alone does the scoring and an honest peer's output is invalid.
        """
        evaluation = self._find_cached(outputs, masks)
        if evaluation is None:
            evaluation = self._compute_evaluation(outputs, masks)
            # A world's counters change even while the outputs do not.
            if self._is_final or not self._world.counters:
                self._cache.append((list(outputs), masks, evaluation))
        is_strict = self._world.requires_valid_outputs and self._user_score is None
        if evaluation.error and self._is_final and is_strict:
            has_key = isinstance(self._world, LinkWorld)
            alternative = ", or set world.outputs_are_links = false" if has_key else ""
            raise RunFailed(
                f"invalid output{f' at stage {stage!r}' if stage else ''}: {evaluation.error}\n"
                f"To allow another shape, set `score` to a function of your own{alternative}."
            )
        return evaluation

    def _find_cached(self, outputs: list[Any], masks: PeerMasks) -> Evaluation | None:
        for cached_outputs, cached_masks, evaluation in self._cache:
            are_same = all(map(operator.is_, outputs, cached_outputs, strict=True))
            if are_same and all(map(np.array_equal, masks, cached_masks, strict=True)):
                return evaluation
        return None

    def _compute_evaluation(self, outputs: list[Any], masks: PeerMasks) -> Evaluation:
        world, values = self._world, decode_outputs(outputs)
        is_reported = mark_present(values) & masks.honest
        errors = self._find_invalid_outputs(values, np.flatnonzero(is_reported).astype(ID_DTYPE))
        is_valid = is_reported.copy()
        for peer in errors:
            values[peer], is_valid[peer] = None, False
        state = RunState(masks.honest, masks.online, self._time_ms)
        world_score = self._compute_world_score(outputs, values, state)
        user_score = self._compute_user_score(outputs, state)
        if shared_keys := _find_conflicts(world_score.overall, user_score.overall):
            raise RunFailed(f"the world and the score function both return {shared_keys[0]!r}")
        scored = get_scored_mask(world_score, masks)
        coverage = count_coverage(world, world_score, scored, is_valid)
        coverage |= count_coverage(world, user_score, masks.scored, is_reported)
        score = Score(
            world_score.overall | user_score.overall | coverage,
            world_score.per_peer | user_score.per_peer,
        )
        has_output = (is_reported if self._user_score else is_valid) & masks.online
        return Evaluation(score, values, has_output, _describe_errors(errors, masks))

    def _find_invalid_outputs(self, values: list[Any], peers: PeerIds) -> dict[int, str]:
        try:
            return self._world.find_invalid_outputs(values, peers)
        except Exception as error:
            if not self._is_user_world:
                raise
            raise wrap_error("the world's validate_output", self._time_ms, error)  # noqa: B904

    def _compute_world_score(self, outputs: list[Any], values: list[Any], state: RunState) -> Score:
        compute_score = self._world.compute_score
        if not self._is_user_world:
            return cast(Score, compute_score(values, state))
        overall: dict[str, Any] = {}

        @wraps(compute_score)  # for error messages
        def compute_metrics(own_values: list[Any], world: World) -> object:
            returned = compute_score(own_values, state)
            if not isinstance(returned, Score):
                return returned
            overall.update(returned.overall)
            return returned.overall | returned.per_peer

        valid_outputs = [
            None if value is None else output for value, output in zip(values, outputs, strict=True)
        ]
        score = self._call_user_code(compute_metrics, valid_outputs, state)
        if overall and score.overall:  # they replace the means of columns of the same name
            aggregate = wraps(compute_score)(lambda *_: overall)
            score.overall.update(self._call_user_code(aggregate, [], state).overall)
        return score

    def _compute_user_score(self, outputs: list[Any], state: RunState) -> Score:
        if self._user_score is None:
            return Score({}, {})
        function = self._user_score.function
        if not self._score_takes_state:
            return self._call_user_code(function, outputs, state)
        with_state = wraps(function)(lambda values, world: function(values, world, state))
        return self._call_user_code(with_state, outputs, state)

    def _call_user_code(
        self, function: Callable[[list[Any], World], object], outputs: list[Any], state: RunState
    ) -> Score:
        values = decode_outputs(outputs)  # its own copy, which the function may modify
        try:
            return call_score_function(function, values, self._world, state.scored, state.time_ms)
        except RunFailed, BadInput:
            if self._is_final:
                raise
            return Score({}, {})


def _find_conflicts(first_keys: Iterable[str], second_keys: Iterable[str]) -> list[str]:
    """Return the keys that are in both, or that one uses as a number and the other as a table."""
    return [
        min(first, second)
        for first, second in product(first_keys, second_keys)
        if f"{max(first, second)}.".startswith(f"{min(first, second)}.")
    ]


def _describe_errors(errors: dict[int, str], masks: PeerMasks) -> str | None:
    if not errors:
        return None
    peer = min(errors)
    return (
        f"peer {peer}: {errors[peer]} "
        f"(invalid for {len(errors):,} of {int(masks.honest.sum()):,} honest peers)"
    )
