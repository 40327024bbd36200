"""Output directories: one writer at a time, and no change to a file that we did not write."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path, PurePosixPath

lazy import filelock

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.results.atomic import create_temporary_path, remove_temporary_files
from whofriends.sim.results.manifest import (
    MANIFEST_FILE,
    FileManifest,
    FileRole,
    ManifestEntry,
    hash_file,
    is_regular_file,
)
from whofriends.sim.results.report_checksum import is_generated_report
lazy from whofriends.sim.results.format1 import recognize_files

LOCK_FILE = ".whofriends.lock"
SUMMARY_FILE = "summary.json"
SWEEP_FILE = "sweep.json"
SCENARIO_FILE = "scenario.toml"
REPORT_FILE = "report.html"
# Readers open a directory by these files, so they are deleted first and created last.
_INDEX_FILES = (SUMMARY_FILE, SWEEP_FILE)

# A file's bytes, or a function that writes them to a path.
type FileContent = bytes | Callable[[Path], object]


class OutputDirectory:
    """A locked directory, from `lock_output_directory`. Names are POSIX paths relative to it.

    A file is owned if it is a regular file whose content matches the manifest. Only owned files
    are replaced, renamed or deleted.
    """

    def __init__(self, path: Path, manifest: FileManifest) -> None:
        self.path = path
        self._manifest = manifest

    @property
    def is_empty(self) -> bool:
        return all(entry.name in (LOCK_FILE, MANIFEST_FILE) for entry in self.path.iterdir())

    def is_recorded(self, name: str) -> bool:
        """Return whether the manifest records `name`, whatever its present content."""
        return name in self._manifest

    def list_recorded_files(self, *roles: FileRole) -> list[str]:
        """Return the names that the manifest records with one of `roles`, even if modified."""
        return self._manifest.list_names(roles)

    def list_owned_files(self, *roles: FileRole) -> list[str]:
        """Return the names of the owned files that have one of `roles`."""
        names = self._manifest.list_names(roles)
        return [name for name in names if self._manifest.find_entry(name)]

    def adopt_file(self, name: str, role: FileRole) -> None:
        """Take ownership of an existing file that the caller has identified as ours."""
        self._manifest.add_entry(ManifestEntry(name, hash_file(self.path / name), role))

    def check_writable(self, names: Iterable[str]) -> None:
        """Raise `BadInput`, naming the file, if writing any of `names` would harm a user's file."""
        for name in names:
            for parent in PurePosixPath(name).parents[:-1]:
                path = self.path / parent
                if path.is_symlink() or (path.exists() and not path.is_dir()):
                    raise BadInput(
                        f"{path}: is a file or a symbolic link, where whofriends needs a "
                        "directory; move it, or choose another output directory"
                    )
            if os.path.lexists(self.path / name) and not self._manifest.find_entry(name):
                raise create_conflict_error(self.path / name, was_modified=name in self._manifest)

    def check_replaceable(self, names: Iterable[str], overwrite: bool) -> None:
        """Raise `BadInput` unless a new result or sweep, with files `names`, may be stored here."""
        if self.is_empty:
            return
        if not overwrite:
            raise BadInput(
                f"{self.path}: exists already; choose another directory, or add --overwrite"
            )
        self.check_writable([*names, *self._manifest.list_names()])
        if not self.list_recorded_files("result", "sweep"):
            raise BadInput(f"{self.path}: is not a result directory, so it will not be overwritten")

    def replace_contents(self, files: Mapping[str, FileContent], role: FileRole) -> None:
        """Write `files`, and delete every other owned file."""
        self.write_files(files, role, obsolete_names=self._manifest.list_names())

    def write_files(
        self, files: Mapping[str, FileContent], role: FileRole, obsolete_names: Collection[str] = ()
    ) -> None:
        """Write `files`, and delete the owned files among `obsolete_names`.

        Nothing changes until all of `files` are written under temporary names. Raise `BadInput`
        if a user's file has one of the names, or on an I/O error.
        """
        with convert_write_errors(self.path), ExitStack() as cleanup:
            staged: dict[ManifestEntry, Path] = {}
            for name in sorted(files, key=_INDEX_FILES.__contains__):
                temporary_path = create_temporary_path(self.path / PurePosixPath(name).name)
                cleanup.callback(temporary_path.unlink, missing_ok=True)
                if isinstance(content := files[name], bytes):
                    temporary_path.write_bytes(content)
                else:
                    content(temporary_path)
                staged[ManifestEntry(name, hash_file(temporary_path), role)] = temporary_path
            self.check_writable(entry.name for entry in staged if not self._has_content(entry))
            self._manifest.log_entries(staged)
            for name in sorted(obsolete_names, key=_INDEX_FILES.__contains__, reverse=True):
                if self._manifest.find_entry(name):
                    (self.path / name).unlink()
                    self._remove_empty_parents(name)
                self._manifest.discard_name(name)
            for entry, temporary_path in staged.items():
                self._commit_file(temporary_path, entry)

    def move_files(self, names: Iterable[str], prefix: str, role: FileRole) -> None:
        """Rename each owned file among `names` to `prefix + name`, and record it with `role`."""
        with convert_write_errors(self.path):
            for name in names:
                if entry := self._manifest.find_entry(name):
                    moved_entry = ManifestEntry(prefix + name, entry.sha256, role)
                    self.check_writable([moved_entry.name])
                    self._manifest.log_entries([moved_entry])
                    self._commit_file(self.path / name, moved_entry)
                    self._manifest.discard_name(name)
                    self._remove_empty_parents(name)

    def _has_content(self, entry: ManifestEntry) -> bool:
        path = self.path / entry.name
        return is_regular_file(self.path, entry.name) and hash_file(path) == entry.sha256

    def _commit_file(self, source: Path, entry: ManifestEntry) -> None:
        target = self.path / entry.name
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
        self._manifest.commit_entry(entry)

    def _remove_empty_parents(self, name: str) -> None:
        _remove_empty_directories(self.path / parent for parent in PurePosixPath(name).parents[:-1])


@contextmanager
def lock_output_directory(path: Path) -> Iterator[OutputDirectory]:
    """Create and lock the directory `path`. If it was created and stays empty, remove it on exit.

    Raise `BadInput` if it is locked already or cannot be written.
    """
    with ExitStack() as cleanup:
        with convert_write_errors(path):
            _create_directory(path, cleanup)
            _acquire_lock(path, cleanup)
            real_path = path.resolve()
            remove_temporary_files(real_path.parent, real_path.name)
            remove_temporary_files(real_path)
            if not (real_path / "runs").is_symlink():
                remove_temporary_files(real_path / "runs")
            manifest = FileManifest(path)
            directory = OutputDirectory(path, manifest)
            if not manifest.exists and not directory.is_empty:
                for name, role in recognize_files(path).items():
                    directory.adopt_file(name, role)
            is_report_unrecorded = manifest.exists and REPORT_FILE not in manifest
            if is_report_unrecorded and is_generated_report(path / REPORT_FILE):
                directory.adopt_file(REPORT_FILE, "report")
        try:
            yield directory
        finally:
            with suppress(OSError):  # the log is valid without compaction
                manifest.compact_file()


@contextmanager
def convert_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to a `BadInput` that names `path`."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"{path}: cannot be written: {error.strerror or error}") from None


def create_conflict_error(path: Path, *, was_modified: bool = False) -> BadInput:
    """Return the error for a user's file at `path`, where an output file would be written."""
    cause = "was modified" if was_modified else "was not written by whofriends, or was modified"
    return BadInput(
        f"{path}: exists already and {cause}, so it will not be replaced or deleted; "
        "move it, or choose another output path"
    )


def _create_directory(path: Path, cleanup: ExitStack) -> None:
    ancestors = [path.absolute(), *path.absolute().parents]
    missing_paths = list(takewhile(lambda ancestor: not ancestor.exists(), ancestors))
    if not (nearest := ancestors[len(missing_paths)]).is_dir():
        raise BadInput(f"{path}: cannot be an output directory, since {nearest} is a file")
    cleanup.callback(_remove_empty_directories, missing_paths)
    path.mkdir(parents=True, exist_ok=True)


def _acquire_lock(path: Path, cleanup: ExitStack) -> None:
    lock_path = path.absolute() / LOCK_FILE
    try:
        cleanup.enter_context(filelock.FileLock(lock_path, blocking=False))
    except filelock.Timeout:
        raise BadInput(
            f"{path}: is locked by another run, sweep or report; "
            "wait for it to finish, or choose another directory"
        ) from None
    # Deleting it before the release is safe: filelock rejects a lock on an unlinked inode.
    if not lock_path.stat().st_size:
        cleanup.callback(lock_path.unlink, missing_ok=True)


def _remove_empty_directories(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.rmdir()
