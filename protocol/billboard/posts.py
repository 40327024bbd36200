"""A billboard post and its wire encoding."""

import struct
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from whofriends.protocol.base.types import Array

# A code is 2 × object + grade.
CODE_DTYPE = np.dtype("<i4")
_HEADER = struct.Struct("<IBI")  # step, kind, length


class PostKind(IntEnum):
    VECTOR = 0  # packed grades, of objects that every reader can derive
    GRADES = 1  # one code per grade


class Post(NamedTuple):
    """One user's post in `step`. `body` holds `length` grades in the encoding of `kind`."""

    step: int
    kind: int
    length: int
    body: bytes

    @classmethod
    def from_vector(cls, step: int, grades: Array) -> Self:
        """Return a post of `grades` without their objects."""
        body = np.packbits(grades, bitorder="little").tobytes()
        return cls(step, PostKind.VECTOR, len(grades), body)

    @classmethod
    def from_grades(cls, step: int, objects: Array, grades: Array) -> Self:
        """Return a post of `objects` and their `grades`."""
        body = (2 * objects + grades).astype(CODE_DTYPE).tobytes()
        return cls(step, PostKind.GRADES, len(grades), body)

    @classmethod
    def from_bytes(cls, value: object) -> Self | None:
        """Decode a broadcast `value`. Return None unless it is a well-formed post."""
        if type(value) is not bytes or len(value) < _HEADER.size:
            return None
        step, kind, length = _HEADER.unpack_from(value)
        body_size = (length + 7) // 8 if kind == PostKind.VECTOR else length * CODE_DTYPE.itemsize
        if kind > PostKind.GRADES or len(value) != _HEADER.size + body_size:
            return None
        return cls(step, kind, length, value[_HEADER.size :])

    def to_bytes(self) -> bytes:
        """Return the wire encoding."""
        return _HEADER.pack(self.step, self.kind, self.length) + self.body

    @property
    def byte_count(self) -> int:
        """The size of the wire encoding."""
        return _HEADER.size + len(self.body)
