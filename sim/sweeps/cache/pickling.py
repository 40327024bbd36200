"""Serialization and hashing of the functions and data that are passed from Python."""

import dis
import hashlib
import io
import marshal
import sys
from annotationlib import Format, ForwardRef, get_annotations
from operator import getitem
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any, TypeAliasType

import cloudpickle

from whofriends.sim.sweeps.cache.imports import ImportClosure, is_importable


def pickle_for_worker(value: object) -> bytes:
    """Return a pickle of `value` that a new process with the same `sys.path` can load."""
    buffer = io.BytesIO()
    _WorkerPickler(buffer).dump(value)
    return buffer.getvalue()


def hash_object(value: object, imports: ImportClosure) -> str:
    """Return a process-independent hash of `value`. Add the modules that it uses to `imports`."""
    writer = _HashWriter()
    _CanonicalPickler(writer, imports).dump(value)
    return writer.hasher.hexdigest()


class _HashWriter:
    """A write-only file that hashes its input."""

    def __init__(self) -> None:
        self.hasher = hashlib.sha256()
        self.write = self.hasher.update


class _WorkerPickler(cloudpickle.Pickler):
    """Pickles by value what a worker could not import, such as a function of a test module."""

    def dump(self, value: object) -> None:
        self._registered_modules: list[ModuleType] = []
        try:
            super().dump(value)
        finally:
            for module in self._registered_modules:
                cloudpickle.unregister_pickle_by_value(module)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            # cloudpickle may drop the file name, which tracebacks need.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, LazyImportType):
            return getitem, ((value.resolve(),), 0)
        if isinstance(value, TypeAliasType):  # pickle would look it up by name
            return getitem, ((value.__value__,), 0)
        if isinstance(value, ForwardRef):
            return ForwardRef, (value.__forward_arg__,)
        if isinstance(value, type | FunctionType):
            module = sys.modules.get(value.__module__)
            is_registered = value.__module__ in cloudpickle.list_registry_pickle_by_value()
            if module and not is_registered and not is_importable(module):
                cloudpickle.register_pickle_by_value(module)
                self._registered_modules.append(module)
        try:
            return super().reducer_override(value)
        except NameError:  # an annotation uses a name that is imported only for type checkers
            return super().reducer_override(_copy_with_forward_references(value))


class _CanonicalPickler(_WorkerPickler):
    """Writes a canonical form, without line numbers, file names or the iteration order of sets."""

    def __init__(self, writer: _HashWriter, imports: ImportClosure) -> None:
        super().__init__(writer)
        self._imports = imports

    def persistent_id(self, value: Any) -> str | bytes | None:
        if type(value) in (set, frozenset):
            return " ".join(sorted(hash_object(element, self._imports) for element in value))
        # This bypasses the memo, so equal strings give equal output whatever their identity.
        return value.encode(errors="surrogatepass") if type(value) is str else None

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):
            for instruction in dis.get_instructions(value):
                if instruction.opname == "IMPORT_NAME" and instruction.argval:
                    self._imports.add_module(f"{instruction.argval}.*")
            names = value.co_names, value.co_varnames, value.co_freevars
            layout = value.co_argcount, value.co_kwonlyargcount, value.co_exceptiontable
            return list, ((value.co_code, value.co_consts, names, layout),)
        networkx = sys.modules.get("networkx")
        if networkx and isinstance(value, networkx.Graph):
            # A graph's `__dict__` also caches views, which depend on how it has been read.
            nodes, edges = list(value.nodes(data=True)), list(value.edges(data=True))
            return list, ((value.is_directed(), value.graph, nodes, edges),)
        reduction = super().reducer_override(value)
        if isinstance(value, ModuleType):
            self._imports.add_module(value.__name__)
        elif reduction is NotImplemented:
            self._imports.add_module(str(getattr(value, "__module__", "builtins")))
        elif isinstance(value, type) and len(reduction) > 2:
            # Omit the random tracking id that cloudpickle assigns to a class pickled by value.
            _, _, (attributes, slots), *_ = reduction
            attributes.pop("__firstlineno__", None)
            return list, ((value.__qualname__, value.__bases__),), (attributes, slots)
        return reduction


def _copy_with_forward_references(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
        function.__kwdefaults__,
    )
    copy.__dict__, copy.__qualname__ = function.__dict__, function.__qualname__
    copy.__annotations__ = get_annotations(function, format=Format.FORWARDREF)
    return copy
