"""A sweep's output directory, in which each run is stored under the hash of its inputs."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from math import prod
from pathlib import Path

import msgspec
lazy import polars as pl

from whofriends.protocol.base.errors import BadInput, RunFailed
from whofriends.protocol.base.version import FORMAT_VERSION
from whofriends.sim.results.csv_export import encode_csv
from whofriends.sim.results.manifest import is_regular_file
from whofriends.sim.results.storage import (
    SCENARIO_FILE,
    SWEEP_FILE,
    FileContent,
    OutputDirectory,
    convert_write_errors,
)
from whofriends.sim.sweeps.records import RunRecord, SweepManifest

_TABLE_FILES = ("runs.csv", "means.csv", "runs.parquet")


def read_manifest(directory: Path) -> SweepManifest:
    """Return the sweep manifest in `directory`. Raise `BadInput` if it is absent or invalid."""
    path = directory / SWEEP_FILE
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=SweepManifest)
    except OSError as error:
        raise BadInput(f"{directory}: is not a sweep: {SWEEP_FILE}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadInput(f"{path}: is not a sweep manifest: {error}") from None
    if manifest.format > FORMAT_VERSION:
        raise BadInput(f"{path}: was written by whofriends {manifest.version}, a newer release")
    expected_count = prod(map(len, manifest.varied.values())) * len(manifest.seeds)
    if len(manifest.runs) != expected_count:
        raise BadInput(f"{path}: lists {len(manifest.runs)} runs; expected {expected_count}")
    return manifest


def read_scenario_toml(directory: Path) -> str:
    """Return the scenario stored in `directory`, or "" if there is none."""
    path = directory / SCENARIO_FILE
    return path.read_text("utf-8") if path.exists() else ""


def read_records(directory: Path, keys: Iterable[str]) -> dict[str, RunRecord]:
    """Return the records of those `keys` that are stored in `directory` and can be decoded."""
    records = {}
    for key in keys:
        with suppress(FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeError):
            content = (directory / _get_record_name(key)).read_bytes()
            records[key] = msgspec.json.decode(content, type=RunRecord)
    return records


class SweepStore:
    """Writes one sweep to a locked directory. Call `begin_sweep` first."""

    def __init__(self, directory: OutputDirectory) -> None:
        self.path = directory.path
        self.cached_records: dict[str, RunRecord] = {}  # the successful runs found on resuming
        self._directory = directory
        self._stale_names: list[str] = []

    def begin_sweep(
        self, manifest: SweepManifest, scenario_toml: str, overwrite: bool
    ) -> Path | None:
        """Start or resume the sweep `manifest`. Return where another sweep's tables were archived.

        Raise `BadInput`, with nothing changed, if the sweep would replace a user's file.
        """
        directory = self._directory
        files = {SWEEP_FILE: _encode_json(manifest), SCENARIO_FILE: scenario_toml.encode()}
        with convert_write_errors(self.path):
            if overwrite or not os.path.lexists(self.path / SWEEP_FILE):
                names = [*files, *_TABLE_FILES, *map(_get_record_name, manifest.runs)]
                directory.check_replaceable(names, overwrite)
                directory.replace_contents(files, "sweep")
                return None
            previous = read_manifest(self.path)
            directory.check_writable([*files, *_TABLE_FILES])
            self._load_cached_records(manifest.runs)
            derived_names = [name for name in _TABLE_FILES if (self.path / name).exists()]
            derived_names += directory.list_owned_files("report", "figure")
            archive = None
            if (previous.runs, previous.varied) == (manifest.runs, manifest.varied):
                self._stale_names = derived_names
            elif derived_names:
                archive = self._archive_files([*derived_names, SCENARIO_FILE])
            directory.write_files(files, "sweep")
            return archive

    def write_record(self, key: str, record: RunRecord) -> None:
        """Store `record`, and delete the tables and reports that lack it. May raise `RunFailed`."""
        self._write_files({_get_record_name(key): _encode_json(record)}, self._stale_names)
        self._stale_names = []

    def write_tables(self, runs: pl.DataFrame, means: pl.DataFrame) -> None:
        """Store the tables of the finished sweep. Raise `RunFailed` on failure."""
        contents: list[FileContent] = [encode_csv(runs), encode_csv(means), runs.write_parquet]
        self._write_files(dict(zip(_TABLE_FILES, contents, strict=True)), [])

    def _load_cached_records(self, keys: list[str]) -> None:
        records = read_records(self.path, keys)
        self.cached_records = {key: run for key, run in records.items() if run.error is None}
        for key in keys:
            name = _get_record_name(key)
            is_invalid = key not in records and is_regular_file(self.path, name)
            if is_invalid and _is_truncated_record((self.path / name).read_bytes()):
                self._directory.adopt_file(name, "sweep")
            # A valid record that was copied in from another directory is only ever read.
            if key not in self.cached_records or self._directory.is_recorded(name):
                self._directory.check_writable([name])

    def _archive_files(self, names: list[str]) -> Path:
        prefixes = (f"earlier/{index}/" for index in count(1))
        prefix = next(prefix for prefix in prefixes if not os.path.lexists(self.path / prefix))
        self._directory.move_files(names, prefix, "sweep")
        return self.path / prefix

    def _write_files(self, files: Mapping[str, FileContent], obsolete_names: list[str]) -> None:
        try:
            self._directory.write_files(files, "sweep", obsolete_names)
        except BadInput as error:
            raise RunFailed(str(error)) from None


def _is_truncated_record(content: bytes) -> bool:
    """A power failure can leave only the start of a record, or an empty file."""
    compact = b"".join(content.rstrip(b"\0").split())
    prefix = b'{"figures":'
    return prefix.startswith(compact[: len(prefix)]) and b"\n}" not in content


def _get_record_name(key: str) -> str:
    return f"runs/{key}.json"


def _encode_json(value: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
