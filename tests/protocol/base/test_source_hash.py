"""The regular expression that finds imports, compared with Python's parser."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import whofriends
from whofriends.protocol.base.source_hash import _find_imports, hash_module_sources

ROOT = Path(whofriends.__path__[0])
PATHS = list(ROOT.rglob("*.py", recurse_symlinks=True))
MODULE_NAMES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PATHS
}
UNUSUAL_IMPORTS = b"""import os, whofriends.cli as cli
from . import (  # noqa (a comment)
    ids,
    rng as random,
)
from ..wire.codec import *
from whofriends.protocol.base import jit, \\
    types
if TYPE_CHECKING:
    from whofriends.sim import tracebacks

    import whofriends.sim.worlds
else:
    lazy import whofriends.peers
"""


def parse_imports(node, parent):
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        origin = resolve_name("." * node.level + (node.module or ""), parent)
        yield origin
        yield from (f"{origin}.{alias.name}" for alias in node.names)
    is_type_only = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_type_only else ast.iter_child_nodes(node):
        yield from parse_imports(child, parent)


def test_every_import_in_the_package_is_found():
    for path in PATHS:
        if "templates" not in path.parts:
            source, parent = path.read_bytes(), ".".join(path.parent.relative_to(ROOT.parent).parts)
            expected = MODULE_NAMES.intersection(parse_imports(ast.parse(source), parent))
            assert expected <= set(_find_imports(source, parent)), path


def test_unusual_imports_are_found():
    parent = "whofriends.protocol.base"
    expected = MODULE_NAMES.intersection(parse_imports(ast.parse(UNUSUAL_IMPORTS), parent))
    assert MODULE_NAMES.intersection(_find_imports(UNUSUAL_IMPORTS, parent)) == expected


def test_module_outside_the_package_has_no_hash():
    assert hash_module_sources("json") is None
