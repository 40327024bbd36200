"""Validation of a program's arguments and outputs, before a kernel reads them."""

import numpy as np
from numpy.typing import ArrayLike

from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import GRADE_DTYPE, OBJECT_DTYPE, pack_bits, unpack_bits


def parse_objects(objects: ArrayLike, object_count: int) -> Array:
    """Return `objects` as a contiguous array of object ids.

    Raise TypeError unless it is a list of integers, and ValueError if one is out of range.
    """
    if (
        type(objects) is np.ndarray
        and objects.dtype is OBJECT_DTYPE
        and objects.strides == (4,)
        and _are_in_range(objects, object_count)
    ):
        return objects
    array = np.asarray(objects)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"expected a list of object ids, which are integers, got {objects!r}")
    invalid_ids = array[(array < 0) | (array >= object_count)]
    if len(invalid_ids):
        raise ValueError(f"there is no object {invalid_ids[0]}; expected 0 to {object_count - 1}")
    return array.astype(OBJECT_DTYPE)


def parse_grades(grades: object) -> Array:
    """Return `grades` as a one-dimensional array of 0s and 1s, or raise ValueError."""
    array = np.asarray(grades)
    is_vector = array.ndim == 1
    if is_vector and array.dtype is GRADE_DTYPE and not array.tobytes().translate(None, b"\0\1"):
        return array
    if not is_vector or array.dtype.kind not in "biuf" or not np.isin(array, (0, 1)).all():
        raise ValueError(f"expected a list of grades, each 0 or 1, got {grades!r}")
    return array.astype(GRADE_DTYPE)


def parse_estimate(output: object, object_count: int) -> Array | None:
    """Return a peer's `output` as a packed vector, or None if it is malformed.

    An output is `object_count` grades, or the bytes of `np.packbits(grades, bitorder="little")`.
    """
    if type(output) is bytes and len(output) == (object_count + 7) // 8:
        return pack_bits(unpack_bits(np.frombuffer(output, np.uint8), object_count))
    try:
        grades = parse_grades(output)
    except ValueError:
        return None
    return pack_bits(grades) if len(grades) == object_count else None


@jit_no_alloc
def _are_in_range(objects: Array, object_count: int) -> bool:
    all_valid = True
    for object_id in objects:
        all_valid &= (object_id >= 0) & (object_id < object_count)
    return all_valid
