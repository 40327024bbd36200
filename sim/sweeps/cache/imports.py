"""Static discovery of the user's modules that a file imports. No module is executed."""

import ast
import os
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

_IMPORT_FUNCTIONS = ("import_module", "__import__")
_EXCLUDED_PACKAGES = ("whofriends", "__main__")


class ImportClosure:
    """Source files and their transitive imports, excluding installed packages.

    Absolute imports are resolved in `script_directory`, if given, and then on `sys.path`.
    """

    def __init__(self) -> None:
        self.files: set[Path] = set()
        # An ordered set of the directories that contain the top-level modules.
        self.roots: dict[str, None] = {}
        self._visited: set[tuple[str, str | None]] = set()

    def add_file(self, path: Path, script_directory: str | None = None) -> None:
        """Add the file `path` and what it imports."""
        if path in self.files or not is_user_path(path) or not path.is_file():
            return
        self.files.add(path)
        if path.suffix != ".py":
            return
        for level, name in _parse_imports(path):
            if not level:
                self.add_module(name, script_directory)
            elif level <= len(path.parents):
                package_path = [str(path.parents[level - 1])]
                self._add_submodules(name.split("."), package_path, script_directory)

    def add_module(self, name: str, script_directory: str | None = None) -> None:
        """Add the module with the dotted `name`, its parent packages and what they import."""
        top_level_name, *submodule_names = name.split(".")
        if top_level_name in _EXCLUDED_PACKAGES or (name, script_directory) in self._visited:
            return
        self._visited.add((name, script_directory))
        spec = _find_top_level_spec(top_level_name, script_directory)
        if spec is None:
            return
        package_path = list(spec.submodule_search_locations or [])
        locations = [Path(entry) for entry in package_path or [spec.origin or ""] if entry]
        if locations and all(
            is_user_path(location) and not _is_install_target(location.parent)
            for location in locations
        ):
            self.roots.update(dict.fromkeys(str(location.parent) for location in locations))
            self._add_spec(spec, script_directory)
            self._add_submodules(submodule_names, package_path, script_directory)

    def _add_submodules(
        self, names: list[str], package_path: list[str], script_directory: str | None
    ) -> None:
        for name in names:
            if name == "*":
                for directory in package_path:
                    for path in Path(directory).glob("*.py"):
                        self.add_file(path, script_directory)
            spec = PathFinder.find_spec(name, package_path)
            if spec is None:
                return
            self._add_spec(spec, script_directory)
            package_path = list(spec.submodule_search_locations or [])

    def _add_spec(self, spec: ModuleSpec, script_directory: str | None) -> None:
        if spec.origin and spec.has_location:
            self.add_file(Path(spec.origin).absolute(), script_directory)


def is_user_path(path: Path) -> bool:
    """Return whether `path` is outside the standard library and site-packages."""
    return not str(path).startswith(_get_library_prefixes())


def is_importable(module: ModuleType) -> bool:
    """Return whether a new process with this `sys.path` would find `module` by its name."""
    file = getattr(module, "__file__", None)
    top_level_name, *submodule_names = module.__name__.split(".")
    if not file or not is_user_path(Path(file)) or top_level_name in _EXCLUDED_PACKAGES:
        return True
    spec = _find_top_level_spec(top_level_name, None)
    for name in submodule_names:
        spec = spec and PathFinder.find_spec(name, list(spec.submodule_search_locations or []))
    return spec is not None and Path(spec.origin or "").resolve() == Path(file).resolve()


def unload_modules(files: Collection[str]) -> None:
    """Remove the modules loaded from `files`, so that the next import executes them again."""
    for name, module in list(sys.modules.items()):
        if getattr(module, "__file__", None) in files and name != "__main__":
            del sys.modules[name]
            # A namespace package stays loaded, and `from package import name` reads its attribute.
            package_name, _, attribute = name.rpartition(".")
            if package_name in sys.modules:
                vars(sys.modules[package_name]).pop(attribute, None)


def _is_install_target(directory: Path) -> bool:
    """Return whether pip installed packages into `directory`, as with `--target`."""
    return any(directory.glob("*.dist-info"))


@cache
def _get_library_prefixes() -> tuple[str, ...]:
    scheme_paths = map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib"))
    directories = [*scheme_paths, *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(Path(directory), "") for directory in directories)


def _find_top_level_spec(name: str, script_directory: str | None) -> ModuleSpec | None:
    if name in sys.builtin_module_names:
        return None
    entries = [script_directory, *sys.path] if script_directory else sys.path
    search_path = [str(Path(entry).absolute()) for entry in entries]
    # An editable install may register a finder of its own.
    other_finders = (finder for finder in sys.meta_path if finder is not PathFinder)
    other_specs = (finder.find_spec(name, None) for finder in other_finders)
    return PathFinder.find_spec(name, search_path) or next(filter(None, other_specs), None)


def _parse_imports(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the relative level and dotted name of every possible module, in functions too."""
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError, ValueError:
        return  # the import itself reports this
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from ((0, alias.name) for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                for alias in aliases:
                    yield level, f"{module or ''}.{alias.name}".lstrip(".")
            case ast.Call(
                func=ast.Name(id=function_name) | ast.Attribute(attr=function_name),
                args=[ast.Constant(value=str(name)), *_],
            ) if function_name in _IMPORT_FUNCTIONS and name[:1].isidentifier():
                yield 0, name
