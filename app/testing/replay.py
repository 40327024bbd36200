"""Scenario files that replay a failure. Writing one executes none of the user's code."""

import ast
import datetime
import os
import sys
import tomllib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomli_w

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.results.atomic import write_atomically
from whofriends.sim.scenario.schema import Scenario
from whofriends.testing.tables import (
    FUNCTION_KEYS,
    find_default_keys,
    get_user_functions,
    iterate_leaves,
    remove_keys,
)

_TOML_SCALARS = (str, int, float, datetime.date, datetime.time, os.PathLike)


def format_minimal_toml(scenario: Scenario) -> str:
    """Return `scenario` as TOML without default values."""
    return tomli_w.dumps(
        remove_keys(tomllib.loads(scenario.to_toml()), find_default_keys(scenario))
    )


def save_replay_file(scenario: Scenario, path_prefix: Path) -> Path | None:
    """Write `scenario` to `path_prefix`-CHECKSUM.toml and return that path.

    Return None if the directory is not writable, or if TOML cannot represent the scenario: it
    holds a data frame, a lambda, or a function that is nested or defined in a notebook.
    """
    if not all(
        _is_loadable(value) if callable(value) else isinstance(value, _TOML_SCALARS)
        for _, value in iterate_leaves(scenario.to_table())
    ):
        return None
    content = format_minimal_toml(scenario).encode()
    path = path_prefix.with_name(f"{path_prefix.name}-{zlib.crc32(content):08x}.toml")
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path.parent / ".gitignore", b"*\n")
        write_atomically(path, content)
    except OSError, BadInput:
        return None
    return path


def _is_loadable(function: Callable[..., Any]) -> bool:
    """Return whether importing the file of a function or class would define it."""
    namespace, name = getattr(function, "__globals__", {}), getattr(function, "__qualname__", "")
    if isinstance(function, type) and function.__module__ in sys.modules:
        namespace = vars(sys.modules[function.__module__])
    if namespace.get(name) is not function:
        return False
    try:
        statements = ast.parse(Path(namespace["__file__"]).read_bytes()).body
    except KeyError, OSError, SyntaxError:
        return False
    return any(
        isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        and statement.name == name
        for statement in statements
    )


def find_function_overrides(path: Path, scenario: Scenario) -> dict[str, Any]:
    """Return the overrides that make the replay file at `path` use the test's function objects.

    Without them, loading it would execute the test's module a second time.
    """
    functions = {
        function.reference: function.function
        for function in get_user_functions(scenario)
        if not function.from_file
    }
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8"))
    except OSError, ValueError:
        return {}  # The loader reports the error.
    return {
        ".".join(map(str, key_path)): functions[value]
        for key_path, value in iterate_leaves(table)
        if key_path[-1] in FUNCTION_KEYS and value in functions
    }
