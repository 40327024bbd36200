"""The names of the public random streams that `board.draw` passes to functions."""

from collections.abc import Callable

_STREAM_ATTRIBUTE = "public_stream_name"


def use_stream[Function: Callable[..., object]](name: str) -> Callable[[Function], Function]:
    """Return a decorator that seeds a function's draws from `name`, whatever it is called.

    Stream names are data: changing one changes the results of every seed.
    """

    def set_stream_name(function: Function) -> Function:
        setattr(function, _STREAM_ATTRIBUTE, name)
        return function

    return set_stream_name


def get_stream_name(function: Callable[..., object]) -> str:
    """Return the name that `use_stream` set on `function`, or else its `__name__`."""
    return getattr(function, _STREAM_ATTRIBUTE, None) or function.__name__
