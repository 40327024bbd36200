"""`whofriends.run`."""

import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from whofriends.api.progress import show_progress
from whofriends.api.replay import format_run_replay
from whofriends.protocol.base.errors import RunFailed
from whofriends.registry import REGISTRY
from whofriends.sim.results.result import Result, lock_result_directory
from whofriends.sim.scenario.limits import check_threads
from whofriends.sim.scenario.loader import ScenarioSource, load_scenario
from whofriends.sim.scenario.overrides import merge_overrides
lazy from whofriends.sim.coordinator.run import RunOptions, run_scenario

FunctionOrReference = Callable[..., Any] | str


def run(
    scenario: ScenarioSource,
    *,
    set: Mapping[str, Any] | None = None,
    seed: int | None = None,
    engine: str | None = None,
    protocol: FunctionOrReference | None = None,
    score: FunctionOrReference | None = None,
    script: FunctionOrReference | None = None,
    out: str | os.PathLike[str] | None = None,
    links: bool = False,
    overwrite: bool = False,
    broker: str | None = None,
    workers: int = 0,
    threads: int | None = None,
) -> Result:
    """Run `scenario`, which is a file, a built-in name or a dict, and return its result.

    `set` overrides dotted keys, and `seed` and `engine` the keys of those names. `protocol`,
    `score` and `script` are functions or "file.py:function" references. With `out`, the result is
    also stored in that directory: with every link if `links`, over an earlier one if `overwrite`.
    `broker` and `workers` apply to the mqtt engine, and `threads` limits compiled kernels.

    Raises `BadInput` for invalid input, and `RunFailed` if the run cannot finish.
    """
    overrides = merge_overrides(set, protocol, score=score, script=script, engine=engine, seed=seed)
    loaded_scenario = load_scenario(scenario, overrides, REGISTRY)
    check_threads(threads)
    with nullcontext() if out is None else lock_result_directory(Path(out), overwrite) as directory:
        with show_progress() as on_start:
            options = RunOptions(threads, links, broker, workers, on_start=on_start)
            try:
                result = run_scenario(loaded_scenario, REGISTRY, options)
            except RunFailed as error:
                command = format_run_replay(scenario, overrides | {"seed": loaded_scenario.seed})
                raise RunFailed(f"{error}\nReplay it with: {command}") from error.__cause__
        if directory is not None:
            result.write_files(directory)
    return result
