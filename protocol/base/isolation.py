"""Values that several peers of one process receive, without shared mutable state."""

from copy import deepcopy
from typing import Any, Self

import numpy as np

from whofriends.protocol.base.types import Array


class Immutable:
    """Base of frozen dataclasses that peers share by reference.

    Array fields become read-only. Every other field must be immutable already.
    """

    def __post_init__(self) -> None:
        for field in vars(self).values():
            if isinstance(field, np.ndarray):
                make_read_only(field)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


_SHARED_BY_REFERENCE = (Immutable, bool, int, float, str, bytes, type(None))


def make_read_only(array: Array) -> Array:
    """Clear the writeable flag of `array`, and return it."""
    array.flags.writeable = False
    return array


def isolate_value(value: Any) -> Any:
    """Return an equal value that shares no mutable state with `value`.

    Arrays become read-only, and are copied only if their data is writeable. So isolating a result
    again for each peer copies its containers but not its arrays. Other objects are deep-copied.
    """
    if isinstance(value, _SHARED_BY_REFERENCE):
        return value
    value_type = type(value)
    if value_type is np.ndarray and not value.dtype.hasobject:
        # NumPy refuses to make a view of read-only data writeable again.
        return (value if _has_read_only_data(value) else make_read_only(value.copy())).view()
    if value_type is tuple or value_type is list:
        return value_type(map(isolate_value, value))
    if value_type is dict:
        return {key: isolate_value(item) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value_type, "_make"):
        return value_type._make(map(isolate_value, value))
    return deepcopy(value)


def _has_read_only_data(array: Array) -> bool:
    owner: object = array
    while isinstance(owner, np.ndarray) and not owner.flags.writeable:
        owner = owner.base
    return owner is None or type(owner) is bytes
