import sys
import time
from typing import NamedTuple

import numpy as np
import pytest

import whofriends

FILES = {
    "study.toml": """
seed = 7
[world]
kind = "points"
path = "data/points.csv"
spread = 0.5
resolution = 0.2
[protocol]
kind = "protocol.py:exchange_friends"
""",
    "protocol.py": """
import rules

async def exchange_friends(peer, keep=1.0):
    friends = peer.given()
    peer.publish("friends", friends)
    await peer.phase("publish")
    if peer.id == 0:
        rules.log_run(keep)
    return rules.select_friends((await peer.ask(friends, "friends", retries=0)).senders, keep)
""",
    "rules.py": """
import os, pathlib, time

FRACTION = 1.0
runs = []

def select_friends(friends, keep):
    return friends[: int(len(friends) * keep * FRACTION)]

def log_run(keep):
    runs.append(keep)
    if keep < 0:
        os._exit(3) if keep == -2 else 1 / 0
    if log := os.environ.get("RUN_LOG"):
        print("a protocol may print")
        with open(log, "a") as file:
            print(os.getpid(), len(runs), os.environ["OMP_NUM_THREADS"], __file__, file=file)
        should_pause = len(pathlib.Path(log).read_text().splitlines()) > 3
        while should_pause and os.path.exists(f"{log}.pause"):
            time.sleep(0.02)
""",
}


class LoggedRun(NamedTuple):
    pid: str
    module_run_count: str  # the runs that this copy of the module has seen
    thread_limit: str
    module_file: str


class Project:
    """A user's project. Runs are logged, and all after the third block on `pause_file`."""

    vary = {"network.loss": [0.0, 0.3], "protocol.keep": [1.0, 0.5]}  # noqa: RUF012
    arguments = ("--vary", "network.loss=0,0.3", "--vary", "protocol.keep=1,0.5", "--seeds", "2")

    def __init__(self, directory):
        self.directory, self.scenario, self.out = (
            directory,
            directory / "study.toml",
            directory / "out",
        )
        self.log, self.pause_file = directory / "log", directory / "log.pause"
        (directory / "data").mkdir()
        points = np.random.default_rng(1).random((40, 2))
        np.savetxt(directory / "data/points.csv", points, "%.4f", ",", header="x,y", comments="")
        for name, text in FILES.items():
            (directory / name).write_text(text)

    def run_sweep(self, **options):
        defaults = {"vary": self.vary, "seeds": 2, "out": self.out}
        return whofriends.sweep(self.scenario, **defaults | options)

    def edit_file(self, name, old, new):
        text = (self.directory / name).read_text()
        assert old in text
        (self.directory / name).write_text(text.replace(old, new, 1))

    @property
    def logged_runs(self):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [LoggedRun(*line.split(maxsplit=3)) for line in lines]

    @staticmethod
    def wait_until(condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("RUN_LOG", str(tmp_path / "log"))
    monkeypatch.setattr("sys.path", list(sys.path))
    yield Project(tmp_path)
    sys.modules.pop("rules", None)


@pytest.fixture(scope="session")
def assert_matches_single_runs(tmp_path_factory):
    """A function that compares a sweep's table with the same runs from `whofriends.run`."""
    scenario = Project(tmp_path_factory.mktemp("reference")).scenario
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.path", list(sys.path))
        expected = [
            {"network.loss": loss, "protocol.keep": keep}
            | whofriends.run(
                scenario, set={"network.loss": loss, "protocol.keep": keep}, seed=seed
            ).figures
            for loss in Project.vary["network.loss"]
            for keep in Project.vary["protocol.keep"]
            for seed in (7, 8)
        ]
        sys.modules.pop("rules", None)
    assert len({row["digest"] for row in expected}) == 8

    def assert_matches(runs):
        rows = zip(runs.to_dicts(), expected, strict=True)
        assert [{key: row[key] for key in expected_row} for row, expected_row in rows] == expected

    return assert_matches
