"""The cache behind `board.tally` and `board.draw`."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any

import numpy as np

from whofriends.protocol.base.isolation import Immutable, isolate_value
from whofriends.protocol.base.memo_key import make_memo_key

MAX_CACHED_RESULTS = 64
# These, and plain integers, are their own keys: every peer builds a key in every step.
_IDENTITY_TYPES = (FunctionType, Immutable)


class ResultCache:
    """A FIFO cache of pure functions' results, shared by the peers of a process."""

    def __init__(self) -> None:
        self._results: OrderedDict[Hashable, Any] = OrderedDict()

    def get_or_compute[Result](
        self, key_parts: tuple[object, ...], compute_result: Callable[[], Result]
    ) -> Result:
        """Return the result for `key_parts`, which are arrays or hashable values.

        A miss calls `compute_result`. No two callers receive shared mutable state.
        """
        key = tuple(
            [
                part if type(part) is int or isinstance(part, _IDENTITY_TYPES) else _make_key(part)
                for part in key_parts
            ]
        )
        try:
            return isolate_value(self._results[key])
        except KeyError:
            pass
        result = self._results[key] = isolate_value(compute_result())
        if len(self._results) > MAX_CACHED_RESULTS:
            self._results.popitem(last=False)
        return isolate_value(result)


def _make_key(value: Any) -> Hashable:
    if type(value) is not np.ndarray:
        return make_memo_key(value)
    content = make_memo_key(tuple(value.flat)) if value.dtype.hasobject else value.tobytes()
    return np.ndarray, value.dtype, value.shape, content
