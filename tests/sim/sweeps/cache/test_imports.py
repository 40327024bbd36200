import sys

import pytest

from whofriends.sim.sweeps.cache.imports import ImportClosure, unload_modules

SOURCE_FILES = {
    "helper.py": "import deeper, numpy, json",
    "deeper.py": "import helper",
    "unused.py": "",
    "package/__init__.py": "",
    "package/rules.py": "from . import sibling\nfrom .inner.far import value",
    "package/sibling.py": "",
    "package/other.py": "",
    "package/inner/far.py": "from ..sibling import anything",
    "broken.py": "def (",
}
PACKAGE_FILES = {
    "package/__init__.py",
    "package/rules.py",
    "package/sibling.py",
    "package/inner/far.py",
}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import os, numpy, whofriends.peers.api.peer, absent", set()),
        ("import helper", {"helper.py", "deeper.py"}),
        ("def later():\n    from deeper import value", {"helper.py", "deeper.py"}),
        ("importlib.import_module('helper')", {"helper.py", "deeper.py"}),
        ("from package import rules", PACKAGE_FILES),
        ("import package.rules", PACKAGE_FILES),
        ("from package import *", PACKAGE_FILES | {"package/other.py"}),
        ("import broken", {"broken.py"}),
    ],
)
def test_user_imports_are_followed(tmp_path, source, expected):
    for name, text in (SOURCE_FILES | {"main.py": source}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    closure = ImportClosure()
    closure.add_file(tmp_path / "main.py", script_directory=str(tmp_path))
    relative_paths = {file.relative_to(tmp_path).as_posix() for file in closure.files}
    assert relative_paths == expected | {"main.py"}


def test_unloaded_module_in_namespace_package_is_executed_again(tmp_path, monkeypatch):
    (tmp_path / "namespace_package").mkdir()
    (tmp_path / "namespace_package/state.py").write_text("calls = []")
    monkeypatch.syspath_prepend(tmp_path)
    for _ in range(2):
        from namespace_package import state

        assert not state.calls
        state.calls.append(1)
        unload_modules({state.__file__})
    del sys.modules["namespace_package"]
