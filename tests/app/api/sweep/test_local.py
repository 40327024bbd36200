import shlex
import signal
import subprocess
import sys

import polars as pl
import psutil
import pytest

import whofriends
from whofriends import BadInput, RunFailed, SweepResult
from whofriends.cli import main
from whofriends.commands.sweep import parse_axes

RING = {
    "world": {"kind": "ring", "peers": 61, "spread": 10, "resolution": 5},
    "protocol": {"kind": "friends", "discovery": "given", "refine": "paper"},
}


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@pytest.mark.parametrize("processes", [1, 2])
def test_results_match_single_runs(project, assert_matches_single_runs, processes):
    result = project.run_sweep(processes=processes)
    assert_matches_single_runs(result.runs)
    assert pl.read_parquet(project.out / "runs.parquet").equals(result.runs)
    assert SweepResult.open(project.out).runs.equals(result.runs)
    pids, module_run_counts, threads, _ = map(set, zip(*project.logged_runs, strict=True))
    assert len(pids) == processes and all(has_exited(int(pid)) for pid in pids)
    assert module_run_counts == {"1"}, "a module's state carried over from one run to the next"
    assert threads == {"1"}


@pytest.mark.slow
@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT])
def test_stopped_sweep_leaves_no_process_and_resumes(
    project, assert_matches_single_runs, stop_signal
):
    project.pause_file.touch()
    arguments = ["sweep", str(project.scenario), *project.arguments, "--out", str(project.out)]
    command = [sys.executable, "-m", "whofriends", *arguments, "--processes", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as sweep:
        try:
            project.wait_until(lambda: len(project.logged_runs) == 4)
            project.wait_until(lambda: len(list(project.out.glob("runs/*.json"))) == 3)
        finally:
            sweep.send_signal(stop_signal)
        project.wait_until(lambda: has_exited(int(project.logged_runs[-1].pid)))
        assert "Traceback" not in sweep.stderr.read()
    assert SweepResult.open(project.out).status_text == "3 of 8 runs"
    if stop_signal == signal.SIGKILL:
        project.pause_file.unlink()
        assert main([*arguments, "--processes", "1"]) == 0
        assert_matches_single_runs(pl.read_parquet(project.out / "runs.parquet"))
        assert len(project.logged_runs) == 4 + 5


@pytest.mark.slow
def test_failed_runs_are_recorded_and_other_runs_continue(project, capsys, monkeypatch):
    arguments = ["sweep", str(project.scenario), "--vary", "protocol.keep=-1,-2,1", "--seeds", "1"]
    assert main([*arguments, "--out", str(project.out), "--processes", "1"]) == 1
    raised, crashed, succeeded = SweepResult.open(project.out).runs.to_dicts()
    assert "ZeroDivisionError" in raised["error"] and "rules.py" in raised["error"]
    assert "status 3" in crashed["error"]
    assert not succeeded["failed"] and succeeded["accuracy.rho"] > 0
    assert raised["replay"] in capsys.readouterr().out
    assert main(shlex.split(raised["replay"])[1:]) == 1
    assert raised["error"] in capsys.readouterr().err


def test_edit_between_sweeps_invalidates_runs_and_archives_tables(project):
    before = project.run_sweep(vary={}, seeds=1)
    project.edit_file("rules.py", "FRACTION = 1.0", "FRACTION = 0.5")
    after = project.run_sweep(vary={}, seeds=1)
    assert after.runs["accuracy.rho"][0] < before.runs["accuracy.rho"][0]
    assert pl.read_parquet(project.out / "earlier/1/runs.parquet").equals(before.runs)
    project.edit_file("rules.py", "FRACTION = 0.5", "FRACTION = 1.0")
    assert project.run_sweep(vary={}, seeds=1).runs.equals(before.runs)
    assert len(project.logged_runs) == 2


def test_edit_during_sweep_stops_it(project):
    project.edit_file("rules.py", "    runs.append(keep)", "    open(__file__, 'a').write('#')")
    with pytest.raises(RunFailed, match=r"rules\.py changed during the sweep"):
        project.run_sweep(processes=1)
    assert not list(project.out.glob("runs/*"))


def test_script_without_main_guard_can_sweep_its_functions(tmp_path):
    (tmp_path / "script.py").write_text(
        "import whofriends\n"
        "print('script ran')\n"
        "FACTOR = 3\n"
        "async def compute_value(peer, base=0):\n"
        "    return 10 // base + FACTOR * peer.id\n"
        "result = whofriends.sweep(\n"
        "    {'world': {'kind': 'plain', 'peers': 3}}, seeds=1,\n"
        "    vary={'protocol.base': [1, 10, 0]},\n"
        "    protocol=compute_value, processes=1,\n"
        "    score=lambda outputs, world: {'sum': sum(outputs)})\n"
        "print(result.runs['score.sum'].to_list(), *result.failures.row(0))\n"
    )
    output = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert output.startswith("script ran\n[39.0, 12.0, None]")
    assert 'script.py", line 5, in compute_value' in output
    assert "whofriends.run(scenario, set={" in output and "'protocol.kind': compute_value" in output


def test_extended_grid_runs_only_missing_and_truncated_records(tmp_path):
    first = whofriends.sweep(RING, vary={"network.loss": [0.1]}, seeds=2, out=tmp_path, processes=1)
    next(tmp_path.glob("runs/*.json")).write_text('{"figures": {"dig')
    vary = {"network.loss": [0.2, 0.1]}
    extended = whofriends.sweep(RING, vary=vary, seeds=3, out=tmp_path, processes=1)
    assert extended.runs["digest"][3:5].equals(first.runs["digest"])
    assert len(set(extended.runs["seconds"]) & set(first.runs["seconds"])) == 1
    overwritten = whofriends.sweep(
        RING, vary=vary, seeds=3, out=tmp_path, processes=1, overwrite=True
    )
    assert not set(overwritten.runs["seconds"]) & set(extended.runs["seconds"])


def test_formula_in_name_is_escaped_in_csv(tmp_path):
    whofriends.sweep(RING, vary={"name": ["=1+1"]}, seeds=1, out=tmp_path, processes=1)
    for table in ("runs.csv", "means.csv"):
        assert set(pl.read_csv(tmp_path / table)["name"]) == {"'=1+1"}


@pytest.mark.parametrize("overwrite", [False, True])
def test_user_directory_is_not_modified(tmp_path, overwrite):
    (tmp_path / "runs.csv").write_text("user data")
    with pytest.raises(BadInput, match=r"exists already|not a result directory"):
        whofriends.sweep(RING, out=tmp_path, overwrite=overwrite)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["user data"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--vary network.loss=0,1.5", "got 1.5 (with network.loss=1.5)"),
        ("--vary network.los=0,0.1", "did you mean 'loss'"),
        ("--vary network.loss", "expected KEY=A,B,C"),
        ("--vary network.loss=0,0.1,", "ends in a comma"),
        ("--vary network.loss=0 --vary network.loss=1", "varied twice"),
        ("--vary network.loss=0 --set network.loss=1", "both set and varied"),
        ("--vary engine=simpy,mqtt --set trace=1", "with engine=mqtt)"),
        ("--seeds 0", "seeds"),
        ("--set seed=9223372036854775807", "seed"),
        ("--processes 0", "--processes"),
        ("--processes 2 --cluster 127.0.0.1:1", "no effect"),
        ("--file absent.npy", "absent.npy"),
        ("--file .", "would count as an input"),
    ],
)
def test_bad_input_is_rejected_before_creating_files(
    tmp_path, monkeypatch, capsys, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    assert main(["sweep", "ring", "--out", "out", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_unreadable_data_file_is_bad_input(project):
    (project.directory / "data/points.csv").write_text("x,y\n1,2\n3,oops\n4,5\n")
    with pytest.raises(BadInput, match=r"points\.csv"):
        project.run_sweep(set={"protocol": RING["protocol"]}, vary={}, processes=1)


def test_values_are_split_at_commas_outside_lists_tables_and_quotes():
    axes = parse_axes(['A= 1, 0.5,2s,"x,y",,[0.5, 1],{kind="uniform", min="1ms"}'])
    assert axes == {"a": [1, 0.5, "2s", "x,y", None, [0.5, 1], {"kind": "uniform", "min": "1ms"}]}


def test_bad_input_during_runs_names_the_scenario():
    overrides = {"world.users": 20, "world.ratings": 200, "protocol.discovery": "gossip"}
    with pytest.raises(whofriends.BadInput, match=r"^ratings: protocol\.polls"):
        whofriends.sweep("ratings", set=overrides | {"protocol.polls": 50}, seeds=1, processes=1)


@pytest.mark.slow
def test_running_sweep_locks_its_directory_against_other_processes(project):
    project.pause_file.touch()
    arguments = ["sweep", str(project.scenario), *project.arguments, "--out", str(project.out)]
    command = [sys.executable, "-m", "whofriends", *arguments, "--processes", "1"]
    with subprocess.Popen(command) as first_sweep:
        try:
            project.wait_until(lambda: project.logged_runs)
            for write in (whofriends.sweep, whofriends.run):
                with pytest.raises(BadInput, match="is locked by another"):
                    write(RING, out=project.out, overwrite=True)
        finally:
            project.pause_file.unlink()
    assert first_sweep.returncode == 0
    assert SweepResult.open(project.out).status_text == "8 runs"


def test_varied_keys_inside_a_dict_parameter_keep_their_spelling():
    async def record_weights(peer, weights=None):
        peer.record("weight", 10 * weights["Node-7"] + weights["node-7"])

    result = whofriends.sweep(
        {"world": {"kind": "plain", "peers": 2}},
        protocol=record_weights,
        vary=parse_axes(["Protocol.weights.Node-7=1,2", "protocol.weights.node-7=3"]),
        seeds=1,
        processes=1,
    )
    assert result.runs["records.weight.mean"].to_list() == [13, 23]
