"""The pytest plugin. It imports the simulator only when a test requests the `lab` fixture."""

import os
import re
import zlib
from pathlib import Path

import pytest

lazy from whofriends.testing.golden import GoldenStore
lazy from whofriends.testing.lab import Lab

_ENGINE_FIXTURE = "whofriends_engine"
_UPDATED_PATHS = pytest.StashKey[set[Path]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_option = parser.getgroup("whofriends").addoption
    add_option(
        "--whofriends-engine",
        action="append",
        metavar="ENGINE",
        help="run tests that name no engine on this one; may be repeated",
    )
    add_option("--whofriends-broker", metavar="URL", help="the broker for runs on the mqtt engine")
    add_option(
        "--whofriends-update",
        action="store_true",
        help="record golden digests instead of checking them",
    )
    add_option(
        "--whofriends-tries", type=int, metavar="N", help="the number of tries in each search"
    )
    add_option(
        "--whofriends-replay", metavar="FILE", help="run only this saved scenario in each search"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "engines(*names): run a test's `lab` on each engine")
    config.stash[_UPDATED_PATHS] = set()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _ENGINE_FIXTURE in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("engines")
        engines = marker.args if marker else metafunc.config.getoption("whofriends_engine")
        if engines:
            metafunc.parametrize(_ENGINE_FIXTURE, engines, indirect=True)


@pytest.fixture
def whofriends_engine(request: pytest.FixtureRequest) -> str | None:
    """The engine that this test's `lab` uses. With None, the scenario decides."""
    return getattr(request, "param", None)


@pytest.fixture
def lab(request: pytest.FixtureRequest, whofriends_engine: str | None) -> Lab:
    """A `Lab` that resolves relative paths against the test's directory."""
    config, test_path = request.config, request.path
    _, _, test_id = request.node.nodeid.partition("::")
    file_stem = _make_file_stem(_strip_engine_parameter(test_id, whofriends_engine))
    invocation_directory = config.invocation_params.dir
    rerun_command = ["pytest", f"{os.path.relpath(test_path, invocation_directory)}::{test_id}"]
    for engine in config.getoption("whofriends_engine") or ():
        rerun_command += ["--whofriends-engine", engine]
    updated_paths = config.stash[_UPDATED_PATHS] if config.getoption("whofriends_update") else None
    golden_directory = test_path.parent / "golden" / test_path.stem
    replay_path = config.getoption("whofriends_replay")
    return Lab(
        test_path.parent,
        engine=whofriends_engine,
        broker=config.getoption("whofriends_broker"),
        tries=config.getoption("whofriends_tries"),
        golden_store=GoldenStore(golden_directory, file_stem, rerun_command, updated_paths),
        failure_prefix=config.rootpath / ".whofriends" / f"{test_path.stem}-{file_stem}",
        replay_path=replay_path and invocation_directory / replay_path,
        rerun_command=rerun_command,
    )


def _strip_engine_parameter(test_id: str, engine: str | None) -> str:
    """Return `test_id` without its `engine` parameter, so that all engines share one digest."""
    if engine is None:
        return test_id
    name, _, parameters = test_id.partition("[")
    other_parameters = f"-{parameters[:-1]}-".replace(f"-{engine}-", "-", 1)[1:-1]
    return f"{name}[{other_parameters}]" if other_parameters else name


def _make_file_stem(test_id: str) -> str:
    name = test_id.replace("::", ".").replace("[", "-").removesuffix("]")
    sanitized = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:120]
    return sanitized if sanitized == name else f"{sanitized}-{zlib.crc32(test_id.encode()):08x}"
