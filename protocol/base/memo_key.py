"""Cache keys for memoized calls."""

from collections.abc import Hashable


def make_memo_key(value: Hashable) -> Hashable:
    """Return a key that separates equal values that a function can tell apart.

    1, 1.0 and True get different keys, as do 0.0 and -0.0, at any depth of nested tuples and
    frozensets.
    """
    if isinstance(value, tuple):
        return type(value), *map(make_memo_key, value)
    if isinstance(value, frozenset):
        return type(value), frozenset(map(make_memo_key, value))
    return type(value), value.hex() if isinstance(value, float) else value
