"""Content hashes of everything that determines a run's result: scenario, code and data."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from typing import NamedTuple

import whofriends.peers
import whofriends.protocol
import whofriends.sim
from whofriends.protocol.base.errors import BadInput, RunFailed
from whofriends.protocol.base.version import VERSION
from whofriends.sim.results.manifest import hash_file
from whofriends.sim.scenario.plugins import find_used_plugins, list_releases
from whofriends.sim.scenario.schema import Scenario
from whofriends.sim.sweeps.cache.imports import ImportClosure
from whofriends.sim.sweeps.cache.pickling import hash_object

# No run executes these packages.
_UNHASHED_PACKAGES = ("reports", "sweeps")


def hash_inputs(*parts: object) -> str:
    """Return a hash of the JSON-serializable `parts`, as 32 hexadecimal digits."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


@cache
def hash_simulator_source() -> str:
    """Return a hash of the simulator's version and source, which a user may also be editing."""
    hasher = hashlib.sha256(VERSION.encode())
    for package in (whofriends.peers, whofriends.protocol, whofriends.sim):
        directory = Path(package.__file__ or "").parent
        for path in sorted(directory.rglob("*.py")):
            if path.relative_to(directory).parts[0] not in _UNHASHED_PACKAGES:
                hasher.update(path.read_bytes())
    return hasher.hexdigest()


class ScenarioHash(NamedTuple):
    digest: str  # of everything but the seed
    import_roots: list[str]  # the directories from which the scenario's code imports


class _FileState(NamedTuple):
    stat_key: tuple[int, int, int]
    digest: str


class _HashedObject(NamedTuple):
    value: object  # keeps its id from being reused
    digest: str
    imports: ImportClosure


class InputHasher:
    """Hashes the scenarios of one sweep, reading each input once, and tracks the files read.

    `extra_paths` are the files and directories that the user's code opens by itself.
    """

    def __init__(self, extra_paths: Iterable[str | os.PathLike[str]]) -> None:
        self.module_files: set[Path] = set()
        self.has_user_code = False
        self.plugin_releases: set[str] = set()
        self._file_states: dict[Path, _FileState] = {}
        self._path_digests: dict[str, str] = {}
        self._objects_by_id: dict[int, _HashedObject] = {}
        self._import_closures: dict[tuple[str, str], ImportClosure] = {}
        self._extra_paths = [os.path.abspath(path) for path in extra_paths]

    @property
    def files(self) -> list[Path]:
        """Every file hashed so far."""
        return list(self._file_states)

    def hash_scenario(self, scenario: Scenario) -> ScenarioHash:
        """Hash `scenario` with its code and data. Raise `BadInput` for an unreadable file."""
        # Loading finds imports through `sys.path` edits; parsing finds those inside functions.
        closures = [
            self._find_imports(path, root)
            for path in scenario.imported_files
            for root in scenario.import_roots
        ]

        def hash_path(path: str) -> str:
            if path.endswith(".py"):
                closures.append(self._find_imports(path, os.path.dirname(path)))
            if path not in self._path_digests:
                self._path_digests[path] = self._hash_files(_list_files(Path(path)))
            return self._path_digests[path]

        def encode_value(value: object) -> object:
            """Return a JSON value that preserves container types and the types of keys."""
            if value is None or type(value) in (str, int, float, bool):
                return value
            if type(value) is dict:
                return {"dict": [list(map(encode_value, item)) for item in value.items()]}
            if type(value) is list or type(value) is tuple:
                return {type(value).__name__: list(map(encode_value, value))}
            self.has_user_code |= callable(value)
            if id(value) not in self._objects_by_id:
                imports = ImportClosure()
                digest = hash_object(value, imports)
                self._objects_by_id[id(value)] = _HashedObject(value, digest, imports)
            closures.append(self._objects_by_id[id(value)].imports)
            return {"object": self._objects_by_id[id(value)].digest}

        table = encode_value(scenario.to_table(hash_path) | {"seed": None})
        plugins = find_used_plugins(scenario.kinds, scenario.script is not None)
        self.plugin_releases.update(releases := list_releases(plugins))
        closures.append(plugin_imports := ImportClosure())
        for plugin in plugins:  # an editable install changes without a new version
            plugin_imports.add_module(plugin.entry_point.module)
        extra_digests = sorted(map(hash_path, self._extra_paths))
        modules = {path for closure in closures for path in closure.files}
        self.module_files |= modules
        self.has_user_code |= bool(modules)
        return ScenarioHash(
            hash_inputs(
                hash_simulator_source(), releases, table, extra_digests, self._hash_files(modules)
            ),
            list(dict.fromkeys(root for closure in closures for root in closure.roots)),
        )

    def delete_bytecode(self) -> None:
        """Delete the user's .pyc files, which miss an edit that keeps a file's size and mtime."""
        for path in self.module_files:
            with suppress(OSError):
                os.unlink(cache_from_source(str(path)))

    def check_unchanged(self) -> None:
        """Raise `RunFailed` if a hashed file changed, since a run may have read the new content."""
        for path, state in list(self._file_states.items()):
            with suppress(OSError):
                if _get_stat_key(path) != state.stat_key:
                    self._file_states[path] = _read_file_state(path)
                if self._file_states[path].digest == state.digest:
                    continue
            raise RunFailed(f"{path} changed during the sweep, which stopped; start it again")

    def _find_imports(self, path: str, root: str) -> ImportClosure:
        if (path, root) not in self._import_closures:
            closure = self._import_closures[path, root] = ImportClosure()
            closure.add_file(Path(path), script_directory=root)
        return self._import_closures[path, root]

    def _hash_files(self, paths: Iterable[Path]) -> str:
        """Names are relative to the files' common directory, so that a project may be moved."""
        paths = sorted(paths)
        root = os.path.commonpath([path.parent for path in paths]) if paths else ""
        return hash_inputs(
            [(path.relative_to(root).as_posix(), self._get_file_digest(path)) for path in paths]
        )

    def _get_file_digest(self, path: Path) -> str:
        if path not in self._file_states:
            try:
                self._file_states[path] = _read_file_state(path)
            except OSError as error:
                raise BadInput(f"{path}: {error.strerror}") from None
        return self._file_states[path].digest


def _list_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise BadInput(f"{path}: every run reads it, so it must be a regular file, not a pipe")
        yield path
    for child in path.rglob("*"):
        if child.is_file() and child.parent.name != "__pycache__":
            yield child


def _get_stat_key(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read_file_state(path: Path) -> _FileState:
    return _FileState(_get_stat_key(path), hash_file(path))
