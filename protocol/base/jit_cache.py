"""The disk cache of compiled kernels, which processes and installations share without locks."""

import hashlib
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

lazy import platformdirs

MAX_CACHE_BYTES = 256 << 20
_FILE_NAME = re.compile(r"[0-9a-f]{64}\.(?:kernel|[0-9a-f]{16}\.partial)")
_CHECKSUM_BYTES = 32


class DiskCache:
    """Byte strings by key, one file per entry. I/O errors and corrupt entries are cache misses."""

    def __init__(self, directory: Path, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self.directory = directory
        self._max_bytes = max_bytes
        self._free_bytes = 0  # as of the last scan, less this process's writes since

    def load_entry(self, key: str) -> bytes | None:
        """Return the data stored under `key`, or None if it is absent or fails its checksum."""
        path = self._get_path(key)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, data = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _compute_checksum(key, data):
            return None
        with suppress(OSError):
            os.utime(path)  # Eviction is by modification time.
        return data

    def store_entry(self, key: str, data: bytes) -> None:
        """Atomically store `data` under `key`, if the directory is writable."""
        path = self._get_path(key)
        partial_path = path.with_suffix(f".{os.urandom(8).hex()}.partial")
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            self._free_bytes -= partial_path.write_bytes(_compute_checksum(key, data) + data)
            partial_path.replace(path)
            if self._free_bytes < 0:
                self._evict_entries()
        except OSError:
            with suppress(OSError):
                partial_path.unlink()

    def _get_path(self, key: str) -> Path:
        return self.directory / f"{hashlib.sha256(key.encode()).hexdigest()}.kernel"

    def _evict_entries(self) -> None:
        """Delete the least recently used entries until a tenth of the capacity is free."""
        files = []
        for entry in os.scandir(self.directory):
            if _FILE_NAME.fullmatch(entry.name):
                with suppress(OSError):  # Another process may be evicting too.
                    status = entry.stat()
                    files.append((status.st_mtime_ns, status.st_size, entry.path))
        self._free_bytes = self._max_bytes - sum(size for _, size, _ in files)
        for _, size, path in sorted(files):
            if self._free_bytes >= self._max_bytes // 10:
                break
            with suppress(OSError):
                os.unlink(path)
            self._free_bytes += size


def _compute_checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


@cache
def open_kernel_cache(numba_cache_directory: str) -> DiskCache | None:
    """Return the cache under `numba_cache_directory`, or under the user's cache directory.

    Return None if `numba_cache_directory` is empty and the user has no cache directory.
    """
    if numba_cache_directory:
        return DiskCache(Path(numba_cache_directory).absolute() / "whofriends")
    try:
        root = platformdirs.user_cache_path("whofriends", appauthor=False, ensure_exists=True)
    except OSError, RuntimeError:  # RuntimeError: no home directory
        return None
    return DiskCache(root / "kernels")
