"""Inspection of the signatures of a user's methods and functions."""

import inspect
from annotationlib import Format
from collections.abc import Callable


def accepts_arguments(function: Callable[..., object], count: int) -> bool:
    """Return whether `function` can be called with `count` positional arguments."""
    try:
        inspect.signature(function, annotation_format=Format.STRING).bind(*range(count))
    except TypeError, ValueError:  # ValueError: a built-in function without a signature
        return False
    return True


def requires_argument(function: Callable[..., object], number: int) -> bool:
    """Return whether the positional parameter `number`, from 1, is the last without a default."""
    return accepts_arguments(function, number) and not accepts_arguments(function, number - 1)


def locate_function(function: Callable[..., object]) -> str:
    """Return the name of `function` and, if it has source code, its file and line."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return repr(function)
    return f"{code.co_qualname} ({code.co_filename}, line {code.co_firstlineno})"
