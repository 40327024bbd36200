"""Kernel caching end to end. This is also the contract test of Numba's private API."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import whofriends
from whofriends.protocol.base import jit

MODULES = {
    "constants.py": "OFFSET = 1\n",
    "reexport.py": "from .constants import OFFSET\n",
    "callee.py": """
from whofriends.protocol.base.jit import jit_inline
from whofriends.reexport import OFFSET

@jit_inline
def add_offset(value):
    return value + OFFSET
""",
    "kernels.py": """
from whofriends.callee import add_offset
from whofriends.protocol.base.jit import jit_fixed_signature, jit_no_alloc

@jit_fixed_signature("int64")
def double_with_offset(value):
    return 2 * add_offset(value)

@jit_no_alloc
def get_left(pair):
    return pair.left
""",
    "caller.py": "import collections\nPair = collections.namedtuple('Pair', 'left right')\n",
}
SCRIPT = """
import json, sys
from whofriends.caller import Pair
from whofriends.kernels import double_with_offset, get_left
assert "numba" not in sys.modules
{after_import}
values = [double_with_offset(10), get_left(Pair(left=3, right=4))]
kernels = [double_with_offset, get_left]
print(json.dumps([values, sum(k.dispatcher.stats.cache_misses.total() for k in kernels)]))
"""


@pytest.fixture
def package(tmp_path):
    """A minimal copy of the package, with the kernels of MODULES."""
    directory = tmp_path / "checkout/whofriends"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(jit.__file__).parent, directory / "protocol/base", ignore=ignored)
    for name, source in {"__init__.py": "", **MODULES}.items():
        (directory / name).write_text(source)
    return directory


def run_kernels(package, after_import="", **variables):
    """Return [kernel results, number of kernels compiled] of a new process."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package.parents[1] / "cache")} | variables
    command = [sys.executable, "-B", "-c", SCRIPT.format(after_import=after_import)]
    return json.loads(subprocess.check_output(command, cwd=package.parent, env=environment))


@pytest.mark.slow
def test_cache_is_shared_between_checkouts_and_invalidated_by_edits(package, tmp_path):
    assert run_kernels(package) == [[22, 3], 2]
    copy = shutil.copytree(package, tmp_path / "elsewhere/whofriends")
    assert run_kernels(copy) == [[22, 3], 0]
    (copy / "caller.py").write_text(MODULES["caller.py"].replace("left right", "right left"))
    assert run_kernels(copy) == [[22, 3], 1]
    (copy / "constants.py").write_text("OFFSET = 5\n")
    assert run_kernels(copy) == [[30, 3], 2]
    assert {path.suffix for path in package.rglob("*") if path.is_file()} == {".py"}


@pytest.mark.slow
def test_edit_after_import_does_not_poison_cache(package):
    edit = "with open('whofriends/constants.py', 'w') as file: file.write('OFFSET = 5')"
    assert run_kernels(package, edit) == [[22, 3], 2]
    assert run_kernels(package) == [[30, 3], 2]


def test_kernels_run_without_writable_cache_directory(package):
    blocked = str(package / "constants.py/cache")
    assert run_kernels(package, NUMBA_CACHE_DIR="", XDG_CACHE_HOME=blocked) == [[22, 3], 2]


def test_no_alloc_kernel_cannot_allocate():
    def allocate_array(size):
        return np.empty(size).size

    assert jit.jit_kernel(allocate_array)(3) == 3
    with pytest.raises(numba.core.errors.TypingError):
        jit.jit_no_alloc(allocate_array)(3)


def test_load_callback_runs_once(monkeypatch):
    calls = []
    monkeypatch.setattr(jit, "on_numba_loaded", [lambda: calls.append("loaded")])
    assert jit.jit_kernel(lambda: 1)() + jit.jit_kernel(lambda: 2)() == 3
    assert calls == ["loaded"]


def test_private_numba_api_is_confined_to_one_module():
    private_names = re.compile(r"\b(_nrt|_load_overload|rtsys|_numba_type_|dispatcher\._cache)\b")
    paths = Path(whofriends.__path__[0]).rglob("*.py", recurse_symlinks=True)
    users = [path.name for path in paths if private_names.search(path.read_text(encoding="utf-8"))]
    assert users == ["jit.py"]
