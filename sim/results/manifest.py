"""The record of which files in a directory whofriends wrote, with their content hashes."""

import hashlib
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal

import msgspec

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.results.atomic import write_atomically

MANIFEST_FILE = ".whofriends-manifest.jsonl"
_HEADER = b'{"whofriends_manifest":1}\n'

type FileRole = Literal["result", "sweep", "reproduction", "report", "figure"]


class ManifestEntry(msgspec.Struct, frozen=True):
    """One version of a file. `name` is a POSIX path relative to the directory."""

    name: str
    sha256: str
    role: FileRole


class FileManifest:
    """A write-ahead log in JSON Lines: an entry is appended before its file is renamed into place.

    After a crash a name may therefore have several entries, any of which identifies the file.
    The caller must hold the directory's lock.
    """

    def __init__(self, directory: Path) -> None:
        """Load the manifest of `directory`, if any. Raise `BadInput` if it is another file."""
        self._directory = directory
        self._path = directory / MANIFEST_FILE
        self._entries: dict[str, list[ManifestEntry]] = {}
        self._is_appendable = self._is_changed = False
        self.exists = os.path.lexists(self._path)
        if not self.exists:
            return
        content = self._path.read_bytes() if is_regular_file(directory, MANIFEST_FILE) else b""
        if not content.startswith(_HEADER):
            raise BadInput(f"{self._path}: is not a manifest of this release; move or delete it")
        decoder = msgspec.json.Decoder(ManifestEntry)
        for line in content.splitlines()[1:]:
            with suppress(msgspec.DecodeError, UnicodeError):  # a crash may tear the last line
                entry = decoder.decode(line)
                if _is_relative_name(entry.name):
                    self.add_entry(entry)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def list_names(self, roles: Collection[FileRole] | None = None) -> list[str]:
        """Return the names recorded with any of `roles`, or all, even if modified or deleted."""
        return [
            name
            for name, entries in self._entries.items()
            if roles is None or any(entry.role in roles for entry in entries)
        ]

    def find_entry(self, name: str) -> ManifestEntry | None:
        """Return the entry that matches the present content of the file `name`, if any."""
        if name not in self._entries or not is_regular_file(self._directory, name):
            return None
        sha256 = hash_file(self._directory / name)
        return next((entry for entry in self._entries[name] if entry.sha256 == sha256), None)

    def add_entry(self, entry: ManifestEntry) -> None:
        """Add `entry` in memory only. It is stored with the next call of `log_entries`."""
        self._entries.setdefault(entry.name, []).append(entry)
        self._is_appendable = False

    def log_entries(self, entries: Iterable[ManifestEntry]) -> None:
        """Store `entries`, before their files are created."""
        if not self._is_appendable:
            self._rewrite_file()
        with self._path.open("ab") as file:
            for entry in entries:
                self.add_entry(entry)
                file.write(_encode_entry(entry))
        self._is_appendable = self._is_changed = True

    def commit_entry(self, entry: ManifestEntry) -> None:
        """Drop the other versions of `entry.name`, whose file now matches `entry`."""
        self._entries[entry.name] = [entry]

    def discard_name(self, name: str) -> None:
        """Drop the entries of a file that was deleted or renamed."""
        self._entries.pop(name, None)

    def compact_file(self) -> None:
        """Remove superseded entries from the stored manifest, if any were logged."""
        if self._is_changed:
            self._rewrite_file()

    def _rewrite_file(self) -> None:
        lines = (_encode_entry(entry) for entries in self._entries.values() for entry in entries)
        write_atomically(self._path, _HEADER + b"".join(lines))


def hash_file(path: Path) -> str:
    """Return the SHA-256 hash of the content of `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_regular_file(directory: Path, name: str) -> bool:
    """Return whether `directory / name` is a file, with no symbolic link in `name`."""
    relative_path = PurePosixPath(name)
    components = [relative_path, *relative_path.parents[:-1]]
    return (directory / name).is_file() and not any(
        (directory / component).is_symlink() for component in components
    )


def _is_relative_name(name: str) -> bool:
    return not {"", ".", ".."} & set(name.split("/"))


def _encode_entry(entry: ManifestEntry) -> bytes:
    return msgspec.json.encode(entry) + b"\n"
