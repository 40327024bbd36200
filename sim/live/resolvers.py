"""How a scenario and a script's arguments reach a worker, without sending code or paths.

On the wire, a file reference is "sha256:HASH/NAME", and a function is "sha256:HASH/NAME:FUNCTION".
"""

import hashlib
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.wire.codec import decode_value, encode_value
from whofriends.protocol.wire.packets import MAX_FRAME_BYTES
from whofriends.sim.scenario.loader import MAX_NESTING_DEPTH, load_scenario
from whofriends.sim.scenario.registry import Registry
from whofriends.sim.scenario.schema import Scenario
from whofriends.sim.scenario.user_code import get_source_path, load_function, wrap_function
from whofriends.sim.scenario.user_modules import ModuleCache
from whofriends.sim.worlds.base import World, WorldSettings

_FILE_REFERENCE_PATTERN = re.compile(r"sha256:(?P<hash>[0-9a-f]{64})/(?P<name>[^:]*)")


def _hash_content(path: Path) -> str:
    """Return the SHA-256 of a file, or of the relative paths and hashes of a directory's files."""
    try:
        if path.is_dir():
            files = sorted(filter(Path.is_file, path.rglob("*")), key=Path.as_posix)
            digest = hashlib.sha256()
            for file_path in files:
                relative_path = file_path.relative_to(path).as_posix()
                digest.update(os.fsencode(f"{relative_path}\0{_hash_content(file_path)}\n"))
            return digest.hexdigest()
        if not path.is_file():
            raise BadInput(f"{path}: no such file")
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def _format_file_reference(path: str | os.PathLike[str]) -> str:
    return f"sha256:{_hash_content(Path(path))}/{Path(path).name.replace(':', '_')}"


class ContentHashResolver:
    """The coordinator's side, for workers in other processes: refers to files by content hash."""

    def encode_scenario(self, scenario: Scenario) -> bytes:
        """Return the wire encoding of `scenario`, without its script and score function."""
        worker_scenario = msgspec.structs.replace(scenario, script=None, score=None)
        # `table` converts the real paths. Any other string is the user's data.
        table = worker_scenario.to_table(_format_file_reference)
        return _encode_for_workers(_insert_references(table, detect_paths=False))

    def encode_arguments(self, value: object) -> bytes:
        """Return the wire encoding of `value`, with references for its paths and functions.

        Raise `BadInput` if `value` is too large or cannot be serialized.
        """
        return _encode_for_workers(_insert_references(value, detect_paths=True))


def _encode_for_workers(value: object) -> bytes:
    with suppress(TypeError):
        encoded = encode_value(value)
        if len(encoded) < MAX_FRAME_BYTES // 2:
            return encoded
    raise BadInput(
        "--workers: this data from Python cannot be sent to workers; "
        "save it to a file, and pass the file's path"
    )


def _insert_references(value: object, detect_paths: bool, parent_key: object = None) -> object:
    if isinstance(value, Mapping):
        return {key: _insert_references(item, detect_paths, key) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [
            item if type(item) is int else _insert_references(item, detect_paths) for item in value
        ]
    if callable(value):
        reference = wrap_function(value).reference
        # A worker that imported the main script would start the run again.
        if reference.startswith("<") or value.__module__ == "__main__":
            raise BadInput(
                f"--workers: the function {reference} must be defined at the top level of a file "
                "other than the main script, and workers must be started with that file"
            )
        return _insert_references(reference, detect_paths=True, parent_key="kind")
    if detect_paths and isinstance(value, str | os.PathLike):
        # A script's arguments have no schema, so a path is recognized by its type or its key.
        path, _, function_name = str(value).rpartition(":")
        if parent_key in ("kind", "function") and path:
            return f"{_format_file_reference(path)}:{function_name}"
        if isinstance(value, os.PathLike) or (parent_key == "path" and os.path.exists(value)):
            return _format_file_reference(value)
    return value


class AllowlistResolver:
    """A worker's side: resolves references against `paths`, the only files it reads or executes.

    A scenario in `paths`, a file or a built-in name, allows all the files that it names.
    """

    def __init__(self, paths: Iterable[str], registry: Registry) -> None:
        self.registry = registry
        self._allowed_paths: list[Path] = []
        for path in paths:
            is_scenario = path.lower().endswith(".toml") or path in registry.list_scenarios()
            files = load_scenario(path, {}, registry).list_files() if is_scenario else [path]
            self._allowed_paths += [Path(file).resolve() for file in files]
        self._index_files()

    def decode_scenario(self, encoded: bytes) -> Scenario:
        """Return the scenario in `encoded`. Raise `BadInput` if it needs a file not allowed."""
        self._index_files()  # A file may have been edited since the last run.
        # Scripts and scores run on the coordinator. Churn validation needs only a script to exist.
        table = self.decode_arguments(encoded) | {"script": _run_empty_script, "score": None}
        return load_scenario(table, {}, self.registry, self.resolve_path)

    def decode_arguments(self, encoded: bytes) -> Any:
        """Return the value in `encoded`, with each function reference loaded."""
        return self._resolve_functions(decode_value(encoded), 0)

    def resolve_path(self, reference: str) -> Path:
        """Return the allowed file with the hash in `reference`, or raise `BadInput`."""
        if not (match := _FILE_REFERENCE_PATTERN.fullmatch(reference)):
            raise BadInput("a run must refer to its files by hash; a worker accepts no path")
        if match["hash"] not in self._paths_by_hash:
            raise BadInput(
                f"it has no file with the same content as the coordinator's {match['name']}; "
                f"start it as: whofriends worker --broker URL {match['name']}"
            )
        return self._paths_by_hash[match["hash"]]

    def _index_files(self) -> None:
        self._paths_by_hash = {_hash_content(path): path for path in self._allowed_paths}
        self._modules: ModuleCache = {}

    def _resolve_functions(self, value: object, depth: int) -> object:
        if depth > MAX_NESTING_DEPTH:
            raise BadInput(f"the scenario is nested more than {MAX_NESTING_DEPTH} levels deep")
        if isinstance(value, dict):
            return {key: self._resolve_functions(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self._resolve_functions(item, depth + 1) for item in value]
        if isinstance(value, str):
            file_reference, _, function_name = value.rpartition(":")
            if _FILE_REFERENCE_PATTERN.fullmatch(file_reference):
                return self._load_allowed_function(self.resolve_path(file_reference), function_name)
        return value

    def _load_allowed_function(self, path: Path, name: str) -> Callable[..., object]:
        if path.suffix != ".py" or path.is_dir():
            raise BadInput(f"{path.name} is a data file; a worker executes only .py files")
        function = load_function(path, name, "kind", self._modules)
        source_path = get_source_path(function).resolve()
        is_world = isinstance(function, type) and issubclass(function, World | WorldSettings)
        if not (inspect.isfunction(function) or is_world) or source_path not in self._allowed_paths:
            raise BadInput(f"{name} is not defined in {path.name} or another of the worker's files")
        return function


async def _run_empty_script(run: object) -> None:
    pass


class InProcessResolver:
    """Both sides, for a worker in the coordinator's process: only a handle crosses the broker."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self._values_by_handle: dict[bytes, object] = {}
        self._handle_numbers = count(1)

    def encode_arguments(self, value: object) -> bytes:
        """Store `value`, and return a single-use handle to it."""
        handle = encode_value(next(self._handle_numbers))
        self._values_by_handle[handle] = value
        return handle

    def decode_arguments(self, encoded: bytes) -> Any:
        """Remove and return the value whose handle is `encoded`."""
        return self._values_by_handle.pop(encoded)

    encode_scenario, decode_scenario = encode_arguments, decode_arguments

    def resolve_path(self, reference: str) -> Path:
        """Return the absolute path of `reference`, which is an ordinary path."""
        return Path(reference).absolute()
