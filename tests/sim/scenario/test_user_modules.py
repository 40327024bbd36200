import importlib
import os
import py_compile
import sys

import pytest

import whofriends
from whofriends import BadInput
from whofriends.registry import REGISTRY
from whofriends.sim.scenario.loader import load_scenario
from whofriends.sim.scenario.user_code import load_function

# Each is the source of main.py, whose get_value() returns the VALUE in the file named first.
IMPORT_STYLES = {
    "import": ("util.py", "import util\ndef get_value(): return util.VALUE"),
    "star": ("util.py", "from util import *\ndef get_value(): return VALUE"),
    "in function": ("util.py", "def get_value():\n import util\n return util.VALUE"),
    "lazy": ("util.py", "lazy import util\ndef get_value(): return util.VALUE"),
    "lazy from": ("util.py", "lazy from util import VALUE\ndef get_value(): return VALUE"),
    "transitive": ("util.py", "import outer\ndef get_value(): return outer.util.VALUE"),
    "package": ("kit/util.py", "import kit.util\ndef get_value(): return kit.util.VALUE"),
    "lazy package": ("kit/util.py", "lazy import kit.util\ndef get_value(): return kit.util.VALUE"),
    "lazy submodule": ("kit/util.py", "lazy from kit import util\nget_value = lambda: util.VALUE"),
    "lazy siblings": (
        "kit/util.py",
        "lazy import kit.util\nlazy import kit.other\ndef get_value(): return kit.util.VALUE",
    ),
    "lazy alias": ("kit/util.py", "lazy import kit.util as util\nget_value = lambda: util.VALUE"),
    "lazy in package": (
        "lazy_kit/util.py",
        "import lazy_kit\nget_value = lambda: lazy_kit.util.VALUE",
    ),
    "relative": ("kit/util.py", "from kit.relative import VALUE\ndef get_value(): return VALUE"),
    "namespace": ("bare/util.py", "from bare import util\ndef get_value(): return util.VALUE"),
    "import_module": (
        "util.py",
        "from importlib import import_module\ndef get_value(): return import_module('util').VALUE",
    ),
    "sys.path": (
        "lib/util.py",
        "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/lib')\n"
        "def get_value():\n import util\n return util.VALUE",
    ),
}
parametrize_import_styles = pytest.mark.parametrize(
    ("module_path", "source"), IMPORT_STYLES.values(), ids=IMPORT_STYLES
)


def write_files(directory, files):
    for name, source in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(source)


def write_project(directory, module_path, source, value):
    packages = {
        "kit/__init__.py": "",
        "kit/other.py": "",
        "kit/relative.py": "from .util import VALUE",
        "lazy_kit/__init__.py": "lazy from . import util",
    }
    modules = {"main.py": source, "outer.py": "import util", module_path: f"VALUE = {value}"}
    write_files(directory, packages | modules)


def load_getter(directory):
    return load_function(directory / "main.py", "get_value", "protocol.kind", {})


@pytest.fixture
def caller_module(tmp_path, monkeypatch):
    """A module `util` that the calling program has imported from ./caller."""
    write_files(tmp_path, {"caller/util.py": "VALUE = 0"})
    monkeypatch.syspath_prepend(tmp_path / "caller")
    yield importlib.import_module("util")
    del sys.modules["util"]


@parametrize_import_styles
def test_scenarios_and_caller_keep_their_own_modules(tmp_path, caller_module, module_path, source):
    original_path = list(sys.path)
    for value in (1, 2):
        write_project(tmp_path / str(value), module_path, source, value)
    getters = [load_getter(tmp_path / name) for name in "12"]
    assert [get_value() for get_value in getters] == [1, 2]
    assert (sys.modules["util"], caller_module.VALUE) == (caller_module, 0)
    assert sys.path == original_path


@parametrize_import_styles
def test_edit_with_the_same_size_and_time_is_loaded(tmp_path, module_path, source):
    write_project(tmp_path, module_path, source, 1)
    path = tmp_path / module_path
    py_compile.compile(path)
    assert load_getter(tmp_path)() == 1
    status = path.stat()
    path.write_text("VALUE = 2")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert load_getter(tmp_path)() == 2


def test_module_on_the_callers_path_is_loaded_after_an_edit(tmp_path, caller_module):
    write_files(tmp_path, {"a/main.py": IMPORT_STYLES["import"][1], "caller/util.py": "VALUE = 5"})
    assert (load_getter(tmp_path / "a")(), caller_module.VALUE) == (5, 0)


def test_module_state_is_shared_within_a_run_and_reset_between_runs(tmp_path):
    files = {
        "state.py": "calls = []",
        "main.py": "import state\nasync def run(peer): state.calls.append(peer.id)",
        "scoring.py": "import state\ndef score(*arguments): return {'calls': len(state.calls)}",
        "s.toml": 'score = "scoring.py:score"\nprotocol.kind = "main.py:run"\n'
        'world = {kind = "plain", peers = 3}',
    }
    write_files(tmp_path, files)
    assert [whofriends.run(tmp_path / "s.toml")["score.calls"] for _ in range(2)] == [3, 3]


def test_scenario_lists_imported_files_and_added_directories(tmp_path):
    source = f"{IMPORT_STYLES['sys.path'][1]}\nget_value()\nasync def run(peer): pass"
    write_files(tmp_path, {"main.py": source, "lib/util.py": "VALUE = 1"})
    scenario = load_scenario("ring", {"protocol.kind": f"{tmp_path}/main.py:run"}, REGISTRY)
    assert scenario.imported_files == (f"{tmp_path}/main.py", f"{tmp_path}/lib/util.py")
    assert scenario.import_roots == (str(tmp_path), f"{tmp_path}/lib")


def test_running_script_is_not_executed_again(tmp_path, monkeypatch):
    write_files(tmp_path, {"main.py": "1 / 0"})
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(tmp_path / "main.py"), False)
    monkeypatch.setattr(sys.modules["__main__"], "get_value", len, raising=False)
    assert load_getter(tmp_path) is len


def test_local_files_do_not_shadow_libraries(tmp_path):
    source = "import random, numpy\ndef get_value(): return random.Random, numpy.ndarray"
    write_files(tmp_path, {"main.py": source, "random.py": "1 / 0", "numpy.py": "1 / 0"})
    assert [value.__name__ for value in load_getter(tmp_path)()] == ["Random", "ndarray"]


def test_pickle_finds_a_class_of_the_current_load(tmp_path):
    source = "import pickle\ndef get_value(): return pickle.loads(b'cmodel\\nModel\\n.').value"
    for value in (1, 2):
        model = f"import dataclasses\n@dataclasses.dataclass\nclass Model: value: 'int' = {value}"
        write_files(tmp_path / str(value), {"main.py": source, "model.py": model})
        assert load_getter(tmp_path / str(value))() == value


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nVALUE = = 1", r"util\.py, line 2: invalid syntax"),
        ("\n1 / 0", r'(?s)ZeroDivisionError.*util\.py", line 2'),
        ("import kit.absent", r"No module named 'kit\.absent'"),
    ],
)
def test_error_in_an_imported_module_names_its_cause(tmp_path, source, message):
    write_files(tmp_path, {"main.py": "import util", "util.py": source, "kit/__init__.py": ""})
    with pytest.raises(BadInput, match=message):
        load_getter(tmp_path)
