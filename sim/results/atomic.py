"""Atomic file writes: a crash leaves the old content or the new, never part of either."""

import glob
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

_MAX_NAME_LENGTH = 50
_TOKEN_LENGTH = 12


def create_temporary_path(path: Path) -> Path:
    """Return a unique hidden path beside `path`, to write to and then rename."""
    token = uuid.uuid4().hex[:_TOKEN_LENGTH]
    return path.with_name(f".{path.name[:_MAX_NAME_LENGTH]}.{token}.partial")


def write_atomically(path: Path, content: bytes) -> None:
    """Create or replace `path` with `content`. Raise `OSError` on failure, leaving it as it was."""
    temporary_path = create_temporary_path(path)
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_temporary_files(directory: Path, target_name: str | None = None) -> None:
    """Delete what killed writers left in `directory`, for `target_name` or for any target."""
    stem = "*" if target_name is None else glob.escape(target_name[:_MAX_NAME_LENGTH])
    for path in directory.glob(f".{stem}.{'[0-9a-f]' * _TOKEN_LENGTH}.partial"):
        with suppress(OSError):
            if path.is_symlink():
                continue
            if not path.is_dir():
                path.unlink()
            # Release 0.1 staged in a directory, and moved users' files too into its `old`.
            elif not any(path.glob("old/*")):
                shutil.rmtree(path)
