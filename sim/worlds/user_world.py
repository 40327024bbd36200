"""Checks of a user's `World` subclass and its instance, and reporting of their exceptions."""

import inspect
from collections import Counter
from collections.abc import Callable
from difflib import get_close_matches
from functools import wraps
from numbers import Integral
from typing import Any

from whofriends.protocol.base.errors import BadInput, BadSetting, RunFailed
from whofriends.sim.tracebacks import describe_error
from whofriends.sim.worlds.base import JUDGE_PREFIX, World
from whofriends.sim.worlds.copying import create_copier
from whofriends.sim.worlds.noise import NoiseSettings
from whofriends.sim.worlds.signatures import accepts_arguments, locate_function

_KEY = "world.kind"
_MIN_SIZE, _MAX_SIZE = 2, 2**31 - 1
# The accepted parameter lists, after `self`.
_SIGNATURES = {
    name: [list(inspect.signature(method).parameters)[1:]]
    for name, method in vars(World).items()
    if inspect.isfunction(method) and not name.startswith("_")
} | {"compare_peers": [["peer", "others"], ["peer", "others", "random"]]}
_JUDGE_SIGNATURES = [["peer", "value", "state"]]
_FULL_NAMES = {"compare": "compare_peers", "score": "compute_score"}
# Their callers report exceptions, with the peer or the simulated time.
_CALLER_REPORTED = ("own", "compare_peers", "compute_score", "validate_output")


def validate_world_class(world_class: type[World]) -> None:
    """Raise `BadSetting` if a method of `world_class` is missing, misspelt or cannot be called."""
    class_name, methods = world_class.__name__, _find_user_methods(world_class)
    for name, method in methods.items():
        is_judge = name.startswith(JUDGE_PREFIX)
        if signatures := _JUDGE_SIGNATURES if is_judge else _SIGNATURES.get(name):
            _validate_signature(world_class, name, signatures)
        elif name == "known":
            raise BadSetting(_KEY, f"{class_name}.known must be an attribute or a property")
        elif intended_name := _find_intended_name(name, set(methods)):
            raise BadSetting(
                _KEY,
                f"{locate_function(method)} is never called; did you mean {intended_name!r}? "
                "If it is a helper, start its name with an underscore",
            )
    for name in _SIGNATURES.keys() - methods.keys():
        if not callable(getattr(world_class, name, print)):
            raise BadSetting(_KEY, f"{class_name}.{name} must be a method")
    missing = [name for name in methods if getattr(methods[name], "__isabstractmethod__", False)]
    if "own" not in methods:
        missing.append("own(self, peer)")
    if not any(name == "compute_score" or name.startswith(JUDGE_PREFIX) for name in methods):
        missing.append("compute_score(self, outputs, state) or a judge_NAME")
    if missing:
        raise BadSetting(_KEY, f"{class_name} is missing the method {', and '.join(missing)}")


def validate_world_size(size: object, key: str) -> None:
    """Raise `BadSetting` for `key` unless `size` is a valid number of peers."""
    if not isinstance(size, Integral) or not _MIN_SIZE <= int(size) <= _MAX_SIZE:
        raise BadSetting(key, f"expected from {_MIN_SIZE} to {_MAX_SIZE:,} peers, got {size!r}")


def call_before_run[Output](description: str, function: Callable[[], Output]) -> Output:
    """Return `function()`. If it raises, raise `BadSetting` with the user's line."""
    try:
        return function()
    except BadInput, MemoryError:
        raise
    except Exception as error:
        raise BadSetting(_KEY, f"{description} failed: {describe_error(error)}") from error


def prepare_world(world: object, seed: int, noise: NoiseSettings) -> World:
    """Return the newly built `world`, ready for a run. Raise `BadSetting` if it is invalid."""
    if not isinstance(world, World):
        raise BadSetting(_KEY, f"build_world must return a World, got {world!r}")
    class_name = type(world).__name__
    validate_world_class(type(world))
    if not hasattr(world, "fault_counts") or getattr(world, "seed", None) != seed:
        raise BadSetting(_KEY, f"{class_name}.__init__ must call super().__init__(peers, seed)")
    reserved_types = {"noise": NoiseSettings, "fault_counts": Counter, "counters": dict}
    for name in vars(world).keys() & (reserved_types.keys() | _SIGNATURES.keys()):
        if not isinstance(getattr(world, name), reserved_types.get(name, ())):
            raise BadSetting(_KEY, f"{class_name} sets self.{name}, which World uses; rename it")
    validate_world_size(world.size, _KEY)
    call_before_run(f"copying {class_name}.known", lambda: create_copier(world.known))
    world.size, world.noise = int(world.size), noise
    for name in _find_user_methods(type(world)).keys() & _SIGNATURES.keys():
        if name not in _CALLER_REPORTED:
            setattr(world, name, _report_errors(getattr(world, name), f"{class_name}.{name}"))
    return world


def _find_user_methods(world_class: type[World]) -> dict[str, Any]:
    return {
        name: method
        for name, method in inspect.getmembers(world_class, callable)
        if not name.startswith("_") and method is not getattr(World, name, None)
    }


def _validate_signature(world_class: type[World], name: str, signatures: list[list[str]]) -> None:
    method = getattr(world_class, name)
    self_count = inspect.isfunction(inspect.getattr_static(world_class, name))
    if inspect.iscoroutinefunction(method):
        raise BadSetting(_KEY, f"{locate_function(method)} must be a plain def")
    if not any(accepts_arguments(method, self_count + len(names)) for names in signatures):
        expected = " or ".join(f"({', '.join(['self', *names])})" for names in signatures)
        raise BadSetting(_KEY, f"{locate_function(method)} must take {expected}")


def _find_intended_name(name: str, defined_names: set[str]) -> str | None:
    """Return the undefined method that `name` is probably a misspelling of."""
    prefix, _, suffix = name.partition("_")
    if suffix and get_close_matches(f"{prefix}_", [JUDGE_PREFIX], cutoff=0.83):
        return JUDGE_PREFIX + suffix
    name = _FULL_NAMES.get(name, name)
    undefined_names = sorted(_SIGNATURES.keys() - defined_names)
    matches = get_close_matches(name.lower(), undefined_names, n=1, cutoff=0.85)
    return matches[0] if matches else None


def _report_errors(method: Callable[..., Any], description: str) -> Callable[..., Any]:
    @wraps(method)
    def call_method(*arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except BadInput, RunFailed, MemoryError:
            raise
        except Exception as error:
            raise RunFailed(f"{description} failed: {describe_error(error)}") from error

    return call_method
