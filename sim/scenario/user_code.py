"""User-defined functions: loading them, and deriving scenario keys from their signatures."""

import inspect
import operator
import os
import sys
from annotationlib import Format, ForwardRef
from collections import Counter
from collections.abc import Callable
from functools import reduce
from pathlib import Path, PurePath
from typing import Any, Union, get_args, get_origin

import msgspec

from whofriends.peers.api.user_code import UserDefinedSettings
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.settings import UserFunction
from whofriends.sim.scenario.keys import normalize_key
from whofriends.sim.scenario.user_modules import ModuleCache, UserImporter
from whofriends.sim.tracebacks import describe_error


def load_function(path: Path, name: str, key: str, modules: ModuleCache) -> Callable[..., Any]:
    """Return the function `name` of the file at `path`.

    Calls with the same `modules` share what they import; an empty dict executes all of it afresh.
    Raise `BadSetting` for `key` if the file fails or has no such function.
    """
    try:
        module = UserImporter(path.absolute().parent, modules).import_file(path.absolute())
    except SyntaxError as error:
        location = f"{error.filename or path}, line {error.lineno}"
        raise BadSetting(key, f"{location}: {error.msg}") from None
    except Exception as error:
        raise BadSetting(key, f"{path} cannot be loaded: {describe_error(error)}") from error
    function = getattr(module, name, None)
    if not callable(function):
        raise BadSetting(key, f"{path} has no function or class named {name!r}")
    return function


def get_source_path(definition: object) -> Path:
    """Return the file that defines a function or a class, or an empty path if there is none."""
    if isinstance(definition, type):
        return Path(getattr(sys.modules.get(definition.__module__), "__file__", None) or "")
    return Path(getattr(definition, "__globals__", {}).get("__file__", ""))


def wrap_function(function: Callable[..., Any]) -> UserFunction:
    """Wrap a function passed from Python. Its reference is "file.py:name", or else "<name>"."""
    name = getattr(function, "__qualname__", type(function).__name__)
    path = get_source_path(function)
    is_importable = name.isidentifier() and path.is_file()
    reference = f"{path.resolve()}:{name}" if is_importable else f"<{name}>"
    return UserFunction(function, reference, from_file=False)


def create_settings_type(
    function: Callable[..., Any], base: type[UserDefinedSettings], key: str
) -> type[msgspec.Struct]:
    """Return a subclass of `base` with a field for each keyword that `function` takes.

    Raise `BadSetting` for `key` if the signature does not fit or a parameter cannot be a key.
    """
    parameters, leading_count = read_parameters(function), len(base.leading_parameters)
    if len(parameters) < leading_count:
        raise BadSetting(key, f"the function must take ({', '.join(base.leading_parameters)})")
    return declare_parameters(function, parameters[leading_count:], base, key)


def read_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Return the parameters of a function or a constructor, with their annotations evaluated."""
    try:
        signature = inspect.signature(function, eval_str=True)
    except NameError:  # an annotation uses a name that is imported only for type checkers
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    return list(signature.parameters.values())


def declare_parameters(
    function: Callable[..., Any], parameters: list[inspect.Parameter], base: type, key: str
) -> Any:
    """Return a struct that extends `base` with `function`, and a field for each of `parameters`.

    Raise `BadSetting` for `key` if a parameter cannot be a key.
    """
    parameters = [
        parameter
        for parameter in parameters
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    names = tuple(parameter.name for parameter in parameters)
    common_keys = getattr(base, "__struct_fields__", ())
    key_counts = Counter(map(normalize_key, ["kind", *names, *common_keys]))
    for name in names:
        if hasattr(base, name) or key_counts[normalize_key(name)] > 1:
            cause = "this table already uses that name, and keys are case-insensitive"
            raise BadSetting(key, f"rename the parameter {name!r}: {cause}")
    return msgspec.defstruct(
        base.__name__,
        list(map(_declare_field, parameters)),
        bases=(base,),
        namespace={
            "function": staticmethod(function),
            "parameter_names": names,
            "__doc__": function.__doc__,  # a plugin's description in the JSON Schema
        },
        frozen=True,
        kw_only=True,
    )


def _declare_field(parameter: inspect.Parameter) -> Any:
    if parameter.default is parameter.empty:
        return parameter.name, _infer_type(parameter)
    default = msgspec.field(default_factory=lambda: parameter.default)
    return parameter.name, _infer_type(parameter), default


def _infer_type(parameter: inspect.Parameter) -> Any:
    """Return the type that values of `parameter` are converted to; `Any` leaves them unchecked."""
    annotation, default = parameter.annotation, parameter.default
    if annotation is parameter.empty or isinstance(annotation, str) or _is_unresolved(annotation):
        if isinstance(default, Path):
            return Path
        return type(default) if type(default) in (bool, float, str) else Any
    annotation = _simplify_path_types(annotation)
    try:
        msgspec.inspect.type_info(annotation)
    except TypeError, NameError:  # msgspec does not support it, as with `list[int] | set[int]`
        return Any
    return annotation


def _simplify_path_types(annotation: Any) -> Any:
    """Replace `os.PathLike`, `PurePath` and unions of them with `str` by `Path`, at any depth."""
    origin = get_origin(annotation) or annotation
    if origin in (os.PathLike, PurePath):
        return Path
    arguments = tuple(map(_simplify_path_types, get_args(annotation)))
    if origin is Union and Path in arguments:
        return reduce(operator.or_, [member for member in arguments if member is not str])
    return annotation if arguments == get_args(annotation) else origin[arguments]


def _is_unresolved(annotation: object) -> bool:
    return isinstance(annotation, ForwardRef) or any(map(_is_unresolved, get_args(annotation)))
