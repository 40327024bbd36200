"""Isolated imports of the user's Python files.

Each load of a scenario executes its files, and the uninstalled modules that they import, afresh
from source. They get their own `__import__`, so imports inside functions and lazy imports resolve
in the same way. They live in a synthetic package for each directory, so they neither see nor
replace a module of the same name that another scenario or the calling program imported.
"""

import builtins
import importlib
import os
import sys
import sysconfig
import threading
import zlib
from collections.abc import Mapping, Sequence
from functools import cache, partial
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    SOURCE_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from importlib.util import module_from_spec, resolve_name
from pathlib import Path
from types import CodeType, LazyImportType, ModuleType
from typing import Any

ModuleCache = dict[str, ModuleType]  # one load's modules, by their qualified names
_PREFIX = "_whofriends_user_"
_NEVER_ISOLATED = sys.stdlib_module_names | {"whofriends", "__main__"}
_LAZY_SEPARATOR = "/"  # replaces the dots in the name of a pending lazy import
_IMPORT_LOCK = threading.RLock()


class _SourceOnlyLoader(SourceFileLoader):
    """Ignores bytecode caches, which miss an edit that keeps the size within one second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class UserImporter:
    """Imports into `modules` on behalf of the files in `directory`."""

    def __init__(self, directory: Path, modules: ModuleCache) -> None:
        self._modules = modules
        self._package = self._add_root_package(str(directory))
        self._prefixes: dict[str, str] = {}
        self._lazy_names: list[str] = []
        self._builtins = vars(builtins) | {
            "__import__": self._import,
            "__lazy_import__": self._import_lazily,
        }
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            __getattr__=partial(getattr, importlib), import_module=self._import_module
        )

    def import_file(self, path: Path) -> ModuleType:
        """Return the module of `path`, executing it unless it is cached. Its errors propagate."""
        main_module = sys.modules["__main__"]
        if os.path.realpath(getattr(main_module, "__file__", "")) == os.path.realpath(path):
            return main_module  # executing the running script again would repeat its runs
        name = f"{self._package}.{path.stem}"
        spec = _find_spec(name, [str(path.parent)])
        if spec is None or spec.origin != str(path):  # `import` could not name this file
            name = f"{self._package}.{path.name.replace('.', '-')}"
            spec = ModuleSpec(name, _SourceOnlyLoader(name, str(path)), origin=str(path))
            spec.has_location = True
        with _IMPORT_LOCK:
            original_path = list(sys.path)
            try:
                return self._modules.get(name) or self._execute_module(spec)
            finally:
                # Directories that the file added to `sys.path` must not serve other scenarios.
                for entry in [entry for entry in sys.path if entry not in original_path]:
                    if not _is_installed(os.path.abspath(entry)):
                        sys.path.remove(entry)
                        self._add_root_package(os.path.abspath(entry))

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        is_lazy = _LAZY_SEPARATOR in name
        qualified_name = self._qualify_name(name.replace(_LAZY_SEPARATOR, "."), globals, level)
        if not qualified_name.startswith(_PREFIX):
            module = builtins.__import__(name, globals, locals, fromlist or (), level)
            return self._importlib if module is importlib else module
        module = self._load_module(qualified_name)
        if fromlist == []:
            # C callers such as `pickle.load` pass this, then look `name` up in `sys.modules`.
            sys.modules.setdefault(name, module)
        if not fromlist:
            top_name = ".".join(qualified_name.split(".")[:2])
            # `lazy import a.b` and `lazy import a.c` both bind `a`, and only the last resolves.
            for lazy_name in self._lazy_names if is_lazy else ():
                if lazy_name.startswith(f"{top_name}."):
                    self._load_module(lazy_name)
            return self._load_module(top_name)
        if hasattr(module, "__path__"):
            for child in getattr(module, "__all__", ()) if "*" in fromlist else fromlist:
                child_name = f"{qualified_name}.{child}"
                # In a package's own `lazy from . import child`, the attribute is still unresolved.
                is_pending = is_lazy and type(vars(module).get(child)) is LazyImportType
                is_bound = child in vars(module) and not is_pending
                if not is_bound and _find_spec(child_name, module.__path__):
                    self._load_module(child_name)
        return module

    def _import_lazily(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> object:
        qualified_name = self._qualify_name(name, globals, level)
        if qualified_name == "importlib":
            return self._importlib
        if qualified_name.startswith(_PREFIX):
            if not fromlist:
                self._lazy_names.append(qualified_name)
            # Python resolves a name that `sys.modules` or a package has without `__import__`.
            qualified_name = qualified_name.replace(".", _LAZY_SEPARATOR)
        # The built-in accepts only a module-level caller, and keeps that caller's `__import__`.
        call = partial(vars(builtins)["__lazy_import__"], qualified_name, globals, locals, fromlist)
        return eval("call()", {"__builtins__": self._builtins, "call": call})

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        qualified_name = self._qualify_name(resolve_name(name, package))
        if qualified_name.startswith(_PREFIX):
            return self._load_module(qualified_name)
        return importlib.import_module(qualified_name)

    def _qualify_name(
        self, name: str, globals: Mapping[str, Any] | None = None, level: int = 0
    ) -> str:
        """Return the absolute name, in its directory's package if it is a module of the user's."""
        if level:
            return resolve_name("." * level + name, (globals or {}).get("__package__"))
        top_name = name.partition(".")[0]
        if top_name in _NEVER_ISOLATED or top_name.startswith(_PREFIX):
            return name
        if top_name not in self._prefixes:
            prefix = self._find_prefix(top_name)
            if prefix is None:
                return name
            self._prefixes[top_name] = prefix
        return self._prefixes[top_name] + name

    def _find_prefix(self, top_name: str) -> str | None:
        """Return "PACKAGE." for a module of the user's, "" for a library, or None for neither."""
        search_path = [os.path.abspath(entry) for entry in sys.path]
        installed = [entry for entry in search_path if _is_installed(entry)]
        library_spec = PathFinder.find_spec(top_name, installed)
        if library_spec and library_spec.origin:
            return ""
        roots = [*self._modules[self._package].__path__, *list_import_roots(self._modules)]
        spec = _find_spec(top_name, roots + [path for path in search_path if path not in installed])
        if spec is None or (library_spec and not spec.origin):
            return "" if library_spec else None
        location = Path((spec.submodule_search_locations or [spec.origin or ""])[0])
        # A library that is built in its source tree: extension modules cannot be initialized twice.
        if str(location.parent) not in roots and any(location.rglob(f"*{EXTENSION_SUFFIXES[-1]}")):
            return ""
        return f"{self._add_root_package(str(location.parent))}."

    def _add_root_package(self, directory: str) -> str:
        """Return the name of the package for `directory`, and create it on first use."""
        # Numba's disk cache imports a kernel's module by name, so the name must be reproducible.
        name = f"{_PREFIX}{zlib.crc32(os.fsencode(directory)):08x}"
        with _IMPORT_LOCK:
            if not self._modules:
                _remove_aliases()
            if name not in self._modules:
                for stale_name in [key for key in list(sys.modules) if key.startswith(name)]:
                    del sys.modules[stale_name]
                package = self._modules[name] = sys.modules[name] = ModuleType(name)
                package.__path__ = [directory]
        return name

    def _load_module(self, name: str) -> ModuleType:
        with _IMPORT_LOCK:
            parent_name = name.rpartition(".")[0]
            if name not in self._modules and parent_name:
                self._load_module(parent_name)  # which may import `name` itself
            if name in self._modules:
                return self._modules[name]
            spec = _find_spec(name, getattr(self._modules.get(parent_name), "__path__", []))
            if spec is None:
                plain_name = name.partition(".")[2] or name
                raise ModuleNotFoundError(f"No module named {plain_name!r}", name=plain_name)
            return self._execute_module(spec)

    def _execute_module(self, spec: ModuleSpec) -> ModuleType:
        # Dataclasses, pickle and Numba look a module up in `sys.modules`.
        module = self._modules[spec.name] = sys.modules[spec.name] = module_from_spec(spec)
        vars(module)["__builtins__"] = self._builtins
        try:
            if spec.loader:
                spec.loader.exec_module(module)
        except BaseException:
            del self._modules[spec.name], sys.modules[spec.name]
            raise
        parent_name, _, child = spec.name.rpartition(".")
        setattr(self._modules[parent_name], child, module)
        return module


def list_import_roots(modules: ModuleCache) -> tuple[str, ...]:
    """Return the directories in which the top-level imports of `modules` are searched first."""
    return tuple(module.__path__[0] for name, module in modules.items() if "." not in name)


def list_module_files(modules: ModuleCache) -> tuple[str, ...]:
    """Return the files of `modules`, in the order in which they were imported."""
    return tuple(filter(None, (vars(module).get("__file__") for module in modules.values())))


def _find_spec(name: str, directories: Sequence[str]) -> ModuleSpec | None:
    """Search like `PathFinder`, but without its cached directory listings."""
    loaders = (ExtensionFileLoader, EXTENSION_SUFFIXES), (_SourceOnlyLoader, SOURCE_SUFFIXES)
    namespace_spec = None
    for directory in directories:
        spec = FileFinder(directory, *loaders).find_spec(name)
        if spec and spec.loader:
            return spec
        namespace_spec = namespace_spec or spec
    return namespace_spec


def _remove_aliases() -> None:
    """Remove the unqualified names under which earlier loads' modules are in `sys.modules`."""
    for name, module in list(sys.modules.items()):
        is_user_module = type(module) is ModuleType and module.__name__.startswith(_PREFIX)
        if is_user_module and name != module.__name__:
            del sys.modules[name]


@cache
def _is_installed(directory: str) -> bool:
    """Return whether `directory` holds the standard library or installed distributions."""
    path = Path(directory)
    libraries = map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))
    return any(map(path.is_relative_to, libraries)) or any(path.glob("*.dist-info"))
