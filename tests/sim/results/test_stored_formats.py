"""Backward compatibility with stored results and sweeps. Never regenerate these directories."""

from pathlib import Path

import pytest

import whofriends

RESULT_DIRECTORIES = sorted(Path(__file__).parent.glob("format-*"))


@pytest.mark.parametrize("directory", RESULT_DIRECTORIES, ids=lambda directory: directory.name)
def test_stored_result_opens_and_its_scenario_runs(directory, tmp_path):
    stored = whofriends.Result.open(directory)
    assert (
        stored.peers["sent"].sum()
        == stored["messages.sent"]
        == stored.timeline["messages.sent"][-1]
    )
    assert stored.to_networkx().number_of_edges() == len(stored.links)
    assert stored["name"] in whofriends.report(directory, tmp_path / "page.html").read_text("utf-8")
    rerun = whofriends.run(directory / "scenario.toml")
    assert stored.figures.keys() <= rerun.figures.keys()


def test_current_format_has_a_stored_result():
    assert (
        f"format-{whofriends.run('ping', set={'world.peers': 2})['format']}"
        == RESULT_DIRECTORIES[-1].name
    )


def test_format_1_sweep_opens_with_absent_counters_as_zero():
    sweep = whofriends.SweepResult.open(Path(__file__).parent / "sweep-format-1")
    assert sweep.varied == {"network.loss": [0.0, 0.2]} and sweep.status_text == "4 runs"
    assert sweep.runs["faults.loss"].equals(sweep.runs["messages.lost"])
    assert sweep.means("faults.loss").select("runs", "mean").row(0) == (2, 0.0)
