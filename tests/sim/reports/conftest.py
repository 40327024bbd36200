from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import whofriends
from whofriends.sim.sweeps.records import SweepManifest
from whofriends.sim.sweeps.result import SweepResult

MARKUP = '</script></text><img src=x onerror="window.ran=1">&amp;{{7*7}}'


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture(scope="session")
def ring_result(tmp_path_factory):
    """A stored run with a partition in the middle of it."""
    scenario = {
        "name": "small ring",
        "duration": "40s",
        "world": {"kind": "ring", "peers": 201, "spread": 30, "resolution": 15},
        "protocol": {"kind": "friends", "discovery": "given", "refine": "paper"},
        "partition": [{"start": "10s", "end": "20s", "share": 0.3}],
    }
    return whofriends.run(scenario, out=tmp_path_factory.mktemp("runs") / "ring", links=True)


async def send_markup(peer):
    """A program that puts HTML markup in every name that it can choose."""
    targets = peer.sample(3)
    peer.tell(targets, MARKUP[:40])
    peer.record("<b>load</b>", peer.id)
    peer.report(targets[:1], stage="<i>early</i>")
    await peer.sleep(1000)
    peer.record("<b>load</b>", 2 * peer.id)
    return targets


@pytest.fixture(scope="session")
def markup_result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    names = [f"<img src=x onerror=window.ran={index}>" for index in range(30)]
    coordinates = np.random.default_rng(1).random((2, 30))
    pl.DataFrame({"id": names, "x": coordinates[0], "y": coordinates[1]}).write_csv(
        directory / "points.csv"
    )
    world = {
        "kind": "points",
        "path": str(directory / "points.csv"),
        "spread": 0.5,
        "resolution": 0.3,
    }
    return whofriends.run(
        {"name": MARKUP, "world": world}, protocol=send_markup, out=directory / "run"
    )


@pytest.fixture(scope="session")
def faulty_result(tmp_path_factory):
    """A stored run with peers in every role, and too many for the overlay to sample them all."""
    scenario = {
        "duration": "40s",
        "timeline": "4s",
        "world": {"kind": "ring", "peers": 701, "spread": 12, "resolution": 6},
        "protocol": {"kind": "friends", "discovery": "given", "refine": "paper"},
        "network": {"loss": 0.05},
        "churn": {"mass_failure": {"start": "18s", "share": 0.2}},
        "byzantine": [{"kind": "collude", "share": 0.1, "victims": 0.3}],
    }
    return whofriends.run(scenario, out=tmp_path_factory.mktemp("runs") / "faulty", links=True)


@pytest.fixture(scope="session")
def build_sweep():
    """Return a factory of sweeps. A run's error is `get_error(*setting, seed)`; None fails it."""

    def build_sweep_result(varied, get_error, seeds=(1, 2, 3), name="synthetic"):
        grid = pl.DataFrame({"seed": seeds})
        for key, values in reversed(varied.items()):
            grid = pl.DataFrame({key: values}).join(grid, how="cross", maintain_order="left_right")
        errors = pl.Series([get_error(*row) for row in grid.rows()], dtype=pl.Float64)
        runs = grid.with_columns(
            errors.alias("accuracy.error"),
            failed=errors.is_null(),
            error=pl.when(errors.is_null()).then(pl.lit(MARKUP)),
            replay=pl.format("whofriends run x --seed {}", "seed"),
        )
        outline = SweepManifest(
            name=name, varied=varied, seeds=list(seeds), headline=["accuracy.error"]
        )
        return SweepResult(outline, runs)

    return build_sweep_result


@pytest.fixture(scope="session")
def get_tooltips():
    """Return a function that lists the tooltip texts of a figure's marks."""

    def read_tooltips(figure):
        groups = ElementTree.fromstring(figure.panels[0]).iterfind(".//*[@class]")
        marks = [mark for group in groups if "role-mark" in group.get("class") for mark in group]
        return [mark.get("aria-label") for mark in marks if mark.get("aria-label")]

    return read_tooltips
