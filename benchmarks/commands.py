"""Builders of the command lines that cases time."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from whofriends.sim.scenario.overrides import format_toml_value

Command = Sequence[str]
Overrides = Mapping[str, Any]  # dotted scenario key -> value

BENCHMARK_DIRECTORY = Path(__file__).parent
_WHOFRIENDS = [sys.executable, "-m", "whofriends"]


def build_cli_command(*arguments: object, overrides: Overrides | None = None) -> Command:
    """Return a `whofriends` command with a `--set` option for each of `overrides`."""
    options = [
        f"--set={key}={format_toml_value(value)}" for key, value in (overrides or {}).items()
    ]
    return [*_WHOFRIENDS, *map(str, arguments), *options]


def build_run_command(scenario: str | Path, overrides: Overrides, *options: object) -> Command:
    """Return a `whofriends run` command that prints its summary as JSON."""
    return build_cli_command("run", scenario, "--json", *options, overrides=overrides)


def build_python_command(code: str) -> Command:
    """Return a command that executes `code` in this interpreter."""
    return [sys.executable, "-c", code]


def build_script_command(path: str, *arguments: object, python: str = sys.executable) -> Command:
    """Return a command that runs the script at `path`, relative to this directory."""
    return [python, str(BENCHMARK_DIRECTORY / path), *map(str, arguments)]


def build_jvm_command(class_name: str, *arguments: object) -> Command | None:
    """Return a command that runs a JVM baseline, or None if no JDK is installed."""
    launcher = str(BENCHMARK_DIRECTORY / "jvm_baselines" / "launch")
    return [launcher, class_name, *map(str, arguments)] if shutil.which("javac") else None


def replace_installation(command: Command, installation: Command | None) -> Command:
    """Return a `whofriends` command with `installation` as its program, and any other unchanged."""
    if installation and list(command[: len(_WHOFRIENDS)]) == _WHOFRIENDS:
        return [*installation, *command[len(_WHOFRIENDS) :]]
    return command
