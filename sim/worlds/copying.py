"""Repeated private copies of one large value, which share its immutable parts."""

import copy
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from whofriends.protocol.base.isolation import isolate_value

_SCALAR_TYPES = (int, float, complex, str, bytes, range, np.number, np.bool_, type(None))


def create_copier(value: Any) -> Callable[[], Any]:
    """Return a function that gives what `isolate_value(value)` does, without traversing `value`.

    So a table with an entry per peer costs each peer nothing if it is a tuple or an array.
    """
    if _is_immutable(value):
        return lambda: value
    value_type = type(value)
    items = value.values() if value_type is dict else value
    if value_type in (list, set, dict) and all(map(_is_immutable, items)):
        return value.copy().copy
    if value_type is dict:
        copiers = {key: create_copier(item) for key, item in value.items()}
        return lambda: {key: copier() for key, copier in copiers.items()}
    if value_type in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_make")):
        build, item_copiers = getattr(value, "_make", value_type), list(map(create_copier, value))
        return lambda: build([copier() for copier in item_copiers])
    if dataclasses.is_dataclass(value) and hasattr(value, "__dict__"):
        return partial(_copy_instance, value, create_copier(vars(value)))
    return partial(isolate_value, isolate_value(value))


def _copy_instance(instance: object, copy_attributes: Callable[[], dict[str, Any]]) -> object:
    duplicate = copy.copy(instance)
    vars(duplicate).update(copy_attributes())
    return duplicate


def _is_immutable(value: object) -> bool:
    if isinstance(value, frozendict):
        return all(map(_is_immutable, value.values()))
    if isinstance(value, tuple | frozenset):
        return all(map(_is_immutable, value))
    return isinstance(value, (*_SCALAR_TYPES, type))
