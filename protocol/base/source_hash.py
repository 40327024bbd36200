"""A hash of a module's source and of every module of this package that it imports transitively."""

import hashlib
import os
import re
import sys
import time
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from whofriends.protocol.base import IMPORT_TIME_NS

_PACKAGE = __name__.partition(".")[0]
# `ast.parse` would take longer than loading the kernels. The first alternative consumes a
# TYPE_CHECKING block, whose imports never execute.
_IMPORT = re.compile(
    rb"\n(?:if TYPE_CHECKING:(?:\n+ .*)+"
    rb"| *+(?:lazy )?(?:from ([\w.]+) )?import (\((?:#.*|[^)])*\)|(?:.*\\\n)*.*))"
)
_IMPORTED_NAME = re.compile(rb"[\w.]+")


class _SourceFile(NamedTuple):
    path: str
    digest: bytes
    imports: frozenset[str]


def hash_module_sources(module_name: str) -> str | None:
    """Return a hash of the sources that can affect `module_name`, independent of their location.

    Return None if the sources do not identify the code in memory: the module is not a source
    file of this package, or one of the files changed after the package was imported.
    """
    try:
        paths, digest = _hash_import_closure(module_name)
        return digest if paths and not any(map(_changed_since_import, paths)) else None
    except OSError:
        return None


def _changed_since_import(path: str) -> bool:
    # A time in the future is clock skew, not an edit.
    return IMPORT_TIME_NS <= os.stat(path).st_ctime_ns <= time.time_ns()


@cache
def _hash_import_closure(module_name: str) -> tuple[list[str], str]:
    sources: dict[str, _SourceFile] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        if name not in sources and (source := _read_source(name)):
            sources[name] = source
            pending += source.imports
    content = b"".join(name.encode() + sources[name].digest for name in sorted(sources))
    return [source.path for source in sources.values()], hashlib.sha256(content).hexdigest()


@cache
def _read_source(module_name: str) -> _SourceFile | None:
    package, *parts = module_name.split(".")
    if package != _PACKAGE:
        return None
    stem = os.path.join(sys.modules[_PACKAGE].__path__[0], *parts)
    for path, parent in [
        (f"{stem}.py", module_name.rpartition(".")[0]),
        (os.path.join(stem, "__init__.py"), module_name),
    ]:
        try:
            with open(path, "rb", buffering=0) as file:
                text = file.read().replace(b"\r\n", b"\n")
        except FileNotFoundError, NotADirectoryError:
            continue
        imports = frozenset(_find_imports(text, parent))
        return _SourceFile(path, hashlib.sha256(text).digest(), imports)
    return None


def _find_imports(text: bytes, parent: str) -> Iterator[str]:
    """Yield the candidate module names that `text`, a module of package `parent`, imports."""
    for origin_bytes, name_list in _IMPORT.findall(b"\n" + text):
        origin = origin_bytes.decode()
        if level := len(origin) - len(origin.lstrip(".")):
            origin = f"{parent.rsplit('.', level - 1)[0]}.{origin[level:]}".rstrip(".")
        if origin:
            yield origin
            if not origin.startswith(_PACKAGE) or not _is_package(origin):
                continue
        for name in map(bytes.decode, _IMPORTED_NAME.findall(name_list)):
            yield f"{origin}.{name}" if origin else name


@cache
def _is_package(module_name: str) -> bool:
    root = sys.modules[_PACKAGE].__path__[0]
    return os.path.isdir(os.path.join(root, *module_name.split(".")[1:]))
