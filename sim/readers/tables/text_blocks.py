"""Streams a text file in blocks of whole lines, so that memory does not grow with its size."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from whofriends.sim.readers.options import TableOptions
from whofriends.sim.readers.tables.cells import Origin

BLOCK_BYTES = 2**21
MAX_LINE_LENGTH = 2**24
MAX_TEXT_BYTES = 2**32  # twice the Netflix Prize's hundred million ratings
_MAX_QUOTED_LINES = 1000
_MIN_BLOCK_LINES = 4  # the first block must hold the header and some rows
_ARCHIVE_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class TextBlock(NamedTuple):
    """Consecutive lines joined by "\\n", and the line number of the first."""

    line_number: int
    text: str


def read_magic(path: str) -> bytes:
    """Return the first four bytes of a regular file. Raise `BadInput` for any other path."""
    origin, file = Origin(path), Path(path)
    try:
        if not file.is_file():
            raise origin.create_error("not a regular file" if file.exists() else "no such file")
        with file.open("rb") as stream:
            return stream.read(4)
    except OSError as error:
        raise origin.create_error(f"cannot be read: {error.strerror}") from None


def read_blocks(origin: Origin, options: TableOptions) -> Iterator[TextBlock]:
    """Yield the text of the file `origin.name` after `options.skip_lines`, gunzipped if need be.

    Raises `BadInput` if the file is corrupt, too large or not in `options.encoding`.
    """
    decoder = _create_decoder(origin, options.encoding or "utf-8")
    line_number, pending = 1, ""
    for data in _read_chunks(origin):
        try:
            pending += decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            line_count = pending.count("\n") + error.object.count(b"\n", 0, error.start)
            raise _create_encoding_error(origin, options, line_number + line_count) from None
        if line_number == 1:
            pending = pending.removeprefix("\ufeff")
        if "\0" in pending:
            line_count = pending.count("\n", 0, pending.index("\0"))
            raise _create_encoding_error(origin, options, line_number + line_count)
        if len(pending) - pending.rfind("\n") > MAX_LINE_LENGTH:
            cause = f"lines are limited to {MAX_LINE_LENGTH:,} characters"
            raise origin.create_error(cause, line_number + pending.count("\n"))
        end = _find_block_end(pending, options.escape) if data else len(pending)
        if end > 0:
            text, pending = pending[:end], pending[end + 1 :]
            skip_count = max((options.skip_lines or 0) + 1 - line_number, 0)
            for remainder in text.split("\n", skip_count)[skip_count:]:
                yield TextBlock(line_number + skip_count, remainder)
            line_number += text.count("\n") + 1


def _create_decoder(origin: Origin, encoding: str) -> io.IncrementalNewlineDecoder:
    try:
        "".encode(encoding)  # unlike codecs.lookup, this rejects non-text codecs such as "hex"
    except LookupError, ValueError:
        cause = f"{origin.qualify_key('encoding')} = {encoding!r} is not a known text encoding"
        raise origin.create_error(cause) from None
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)


def _create_encoding_error(origin: Origin, options: TableOptions, line_number: int) -> Exception:
    cause = (
        f"this is not {options.encoding or 'UTF-8'} text; set {origin.qualify_key('encoding')} "
        'to the file\'s encoding, such as "cp1252" or "utf-16", or save it as UTF-8'
    )
    return origin.create_error(cause, line_number)


def _read_chunks(origin: Origin) -> Iterator[bytes]:
    """Yield the uncompressed bytes, and then b"" to mark the end."""
    path, magic = origin.name, read_magic(origin.name)
    if magic in _ARCHIVE_MAGIC:
        raise origin.create_error("this is a workbook or an archive; save or extract it as CSV")
    file_size, byte_count = Path(path).stat().st_size, 0
    try:
        with gzip.open(path) if magic.startswith(b"\x1f\x8b") else open(path, "rb") as stream:
            while data := stream.read(BLOCK_BYTES):
                byte_count += len(data)
                if max(byte_count, file_size) > MAX_TEXT_BYTES:
                    cause = f"files are limited to {MAX_TEXT_BYTES:,} bytes of text"
                    raise origin.create_error(cause)
                yield data
    except (OSError, EOFError, zlib.error) as error:
        raise origin.create_error(f"the file is corrupt or truncated: {error}") from None
    yield b""


def _find_block_end(text: str, escape: str | None) -> int:
    """Return the index of the last line break outside quotes, or -1 if more text is needed."""
    if len(text) < MAX_LINE_LENGTH and text.count("\n") < _MIN_BLOCK_LINES:
        return -1
    if escape:
        text = text.replace(2 * escape, "xx").replace(escape + '"', "xx")
    last_break = end = text.rfind("\n")
    quote_count = text.count('"', 0, end)
    for _ in range(_MAX_QUOTED_LINES):
        if quote_count % 2 == 0 or end < 0:
            return end
        previous_break = text.rfind("\n", 0, end)
        quote_count -= text.count('"', previous_break + 1, end)
        end = previous_break
    return last_break  # the odd quote is literal, as in 12" vinyl
