"""The checksum that ends a report, which identifies the file as ours wherever it is stored."""

import hashlib
from pathlib import Path

_GENERATOR_TAG = b'<meta name="generator" content="whofriends '
_HEAD_BYTES = 500
_CHECKSUM_PREFIX = b"<!-- whofriends sha256:"


def append_checksum(html: bytes) -> bytes:
    """Return `html` followed by a comment that contains its SHA-256 hash."""
    return b"%s%s%s -->\n" % (html, _CHECKSUM_PREFIX, hashlib.sha256(html).hexdigest().encode())


def is_generated_report(path: Path) -> bool:
    """Return whether `path` is a regular file with a report that nobody has modified.

    Reports of release 0.1 have no checksum, so only their head and end can be verified.
    """
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if _GENERATOR_TAG not in head:
            return False
        content = head + file.read()
    html, has_checksum, _ = content.rpartition(_CHECKSUM_PREFIX)
    if has_checksum:
        return append_checksum(html) == content
    return content.rstrip().endswith(b"</script>\n</body>\n</html>")
