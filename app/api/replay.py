"""The command or Python call that replays a failed run."""

import os
import shlex
import sys
from collections.abc import Mapping
from typing import Any

from whofriends.sim.scenario.loader import ScenarioSource
from whofriends.sim.scenario.overrides import format_run_command
from whofriends.sim.scenario.user_code import wrap_function


def format_run_replay(source: ScenarioSource, overrides: Mapping[str, Any]) -> str:
    """Return a command that repeats the run: `whofriends run`, or else the calling script."""
    if command := _format_command(source, overrides):
        return command
    if getattr(sys.modules["__main__"], "__file__", "").endswith(".py") and sys.argv[0]:
        return shlex.join(["python", *sys.orig_argv[1:]])
    return f"the same call, with seed={overrides.get('seed')}"


def format_sweep_replay(source: ScenarioSource, overrides: Mapping[str, Any]) -> str:
    """Return a command, or else a Python call, that repeats a single run of a sweep."""
    name = "scenario" if isinstance(source, Mapping) else repr(os.fspath(source))
    command = _format_command(source, overrides)
    return command or f"whofriends.run({name}, set={_format_python(overrides)})"


def _format_command(source: ScenarioSource, overrides: Mapping[str, Any]) -> str | None:
    """Return None if a function or value cannot be written on a command line."""
    if isinstance(source, Mapping):
        return _format_command(os.devnull, {**source, **overrides})
    try:
        return format_run_command(os.fspath(source), _to_toml_types(overrides))
    except TypeError:
        return None


def _to_toml_types(value: Any) -> Any:
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise TypeError("TOML keys are strings")
        return {key: _to_toml_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_to_toml_types, value))
    if callable(value):
        reference = wrap_function(value).reference
        # Loading the main script by name would repeat its own call of `run`.
        if reference.startswith("<") or value.__module__ == "__main__":
            raise TypeError(f"{reference} cannot be loaded from a file")
        return reference
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _format_python(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{key!r}: {_format_python(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_format_python, value)) + "]"
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    return getattr(value, "__name__", f"<your {type(value).__name__}>")
