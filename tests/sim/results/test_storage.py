"""Output directories, through `run` and `sweep`: ownership of files, locking and crash recovery."""

import json
import os
import shutil
from pathlib import Path

import polars as pl
import pytest

import whofriends
from whofriends import BadInput
from whofriends.sim.results.manifest import MANIFEST_FILE, hash_file
from whofriends.sim.results.report_checksum import append_checksum
from whofriends.sim.results.storage import lock_output_directory

SCENARIO = {
    "world": {"kind": "ring", "peers": 41, "spread": 6, "resolution": 3},
    "protocol": {"kind": "friends", "discovery": "given", "refine": "paper"},
}
FIXTURES = Path(__file__).parent
REPORT_HEAD = b'<meta name="generator" content="whofriends 0.1.0">'
FORMAT_1_REPORT = REPORT_HEAD + b"<script></script>\n</body>\n</html>"


def write_run(path, **options):
    return whofriends.run(SCENARIO, out=path, **options)


def write_sweep(path, seeds=1, **options):
    return whofriends.sweep(SCENARIO, seeds=seeds, out=path, processes=1, **options)


def read_tree(path):
    files = (file for file in path.rglob("*") if file.is_file())
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}


def list_tree(path):
    return {entry.relative_to(path).as_posix() for entry in path.rglob("*")}


def write_user_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("user data")


def assert_rejected_unchanged(write, path, cause, **options):
    before = read_tree(path)
    with pytest.raises(BadInput, match=cause):
        write(path, **options)
    assert read_tree(path) == before


@pytest.fixture(params=[write_run, write_sweep])
def write(request):
    return request.param


@pytest.fixture(params=["run", "sweep", "format-1", "sweep-format-1"])
def stored(request, tmp_path):
    """A directory with a result or an extended sweep, and a report."""
    path = tmp_path / "out"
    if request.param == "run":
        write_run(path, links=True)
    elif request.param == "sweep":
        write_sweep(path, seeds=2)
        write_sweep(path, seeds=3)
    else:
        shutil.copytree(FIXTURES / request.param, path, copy_function=shutil.copy)
    is_format_1 = "format" in request.param
    report = FORMAT_1_REPORT if is_format_1 else append_checksum(REPORT_HEAD)
    (path / "report.html").write_bytes(report)
    return path


def test_overwrite_deletes_all_generated_files_and_no_user_file(stored, write, tmp_path):
    user_names = {"runs/notes.txt", f"runs/{'0' * 32}.json", "earlier/notes.txt", "draft.partial"}
    for name in user_names:
        write_user_file(stored / name)
    write(stored, overwrite=True)
    write(tmp_path / "new")
    assert list_tree(stored) == list_tree(tmp_path / "new") | user_names | {"runs", "earlier"}
    assert {(stored / name).read_text() for name in user_names} == {"user data"}


def test_user_report_survives_overwrite(stored, write):
    write_user_file(stored / "report.html")
    write(stored, overwrite=True)
    assert (stored / "report.html").read_text() == "user data"


@pytest.mark.parametrize("name", ["report.html", "summary.json", "sweep.json", MANIFEST_FILE])
@pytest.mark.parametrize("content", ["user data", '{"format": 1}', "[]"])
def test_file_name_alone_does_not_identify_a_result(tmp_path, write, name, content):
    (tmp_path / name).write_text(content)
    write_user_file(tmp_path / "runs/data.txt")
    assert_rejected_unchanged(write, tmp_path, "result directory|move", overwrite=True)


@pytest.mark.parametrize(
    ("write", "name"), [(write_run, "trace.parquet"), (write_sweep, "means.csv")]
)
def test_user_file_with_an_output_name_is_rejected_before_the_run(stored, write, name, monkeypatch):
    write_user_file(stored / name)
    monkeypatch.setattr("whofriends.api.run.run_scenario", None)
    monkeypatch.setattr("whofriends.api.sweep.execute_plan", None)
    assert_rejected_unchanged(write, stored, name, overwrite=True)


def test_edited_scenario_is_rejected(stored, write):
    with (stored / "scenario.toml").open("a") as file:
        file.write("# a note\n")
    assert_rejected_unchanged(write, stored, r"scenario\.toml", overwrite=True)


def test_scenario_value_edited_later_is_rejected(stored):
    path = stored / "scenario.toml"
    path.write_text(path.read_text().replace("duplicate = 0.0", "duplicate = 0.5"))
    os.utime(path, (path.stat().st_atime, path.stat().st_mtime + 60))
    assert_rejected_unchanged(write_run, stored, r"scenario\.toml", overwrite=True)


@pytest.mark.parametrize("edit", [pl.DataFrame.head, lambda table: table.with_columns(note=1)])
def test_edited_format_1_table_is_rejected(tmp_path, edit):
    path = shutil.copytree(FIXTURES / "format-1", tmp_path / "out")
    edit(pl.read_parquet(path / "peers.parquet")).write_parquet(path / "peers.parquet")
    assert_rejected_unchanged(write_run, path, r"peers\.parquet", overwrite=True)


@pytest.mark.parametrize("stored", ["sweep", "sweep-format-1"], indirect=True)
@pytest.mark.parametrize("name", ["runs.csv", "means.csv", "scenario.toml"])
def test_resumed_sweep_rejects_an_edited_file(stored, name):
    with (stored / name).open("a") as file:
        file.write("# a note\n")
    assert_rejected_unchanged(write_sweep, stored, name, seeds=3)


@pytest.mark.parametrize("stored", ["sweep", "sweep-format-1"], indirect=True)
def test_changed_sweep_archives_tables_and_report(stored):
    before = read_tree(stored)
    write_sweep(stored, seeds=4)
    for name in ("runs.csv", "means.csv", "runs.parquet", "scenario.toml", "report.html"):
        assert (stored / "earlier/2" / name).read_bytes() == before[name]
    assert not (stored / "report.html").exists()


@pytest.mark.parametrize("stored", ["sweep"], indirect=True)
def test_report_of_incomplete_sweep_is_deleted_on_resume(stored):
    write_sweep(stored, seeds=3)
    assert (stored / "report.html").exists()
    next(stored.glob("runs/*")).unlink()
    write_sweep(stored, seeds=3)
    assert not (stored / "report.html").exists()


def test_symlinks_are_neither_followed_nor_replaced(tmp_path):
    path, outside = tmp_path / "out", tmp_path / "outside"
    write_sweep(path)
    (path / "runs").rename(outside)
    (path / "runs").symlink_to(outside)
    before = read_tree(outside)
    assert_rejected_unchanged(write_run, path, "symbolic link", overwrite=True)
    (path / "runs").unlink()
    (path / "summary.json").symlink_to(outside / "absent")
    assert_rejected_unchanged(write_run, path, r"summary\.json", overwrite=True)
    assert read_tree(outside) == before


def test_manifest_entries_outside_the_directory_are_ignored(tmp_path):
    path, outside = tmp_path / "out", tmp_path / "outside.txt"
    write_run(path)
    write_user_file(outside)
    with (path / MANIFEST_FILE).open("a") as file:
        for name in ("../outside.txt", str(outside), ""):
            entry = {"name": name, "sha256": hash_file(outside), "role": "result"}
            print(json.dumps(entry), file=file)
        file.write('{"name": "torn')
    write_run(path, overwrite=True)
    assert outside.read_text() == "user data"


def test_temporary_files_of_killed_writers_are_deleted(tmp_path, write):
    for name in (".out.0123456789ab.partial/a", "out/.result.0123456789ab.partial/a"):
        write_user_file(tmp_path / name)
    write_user_file(tmp_path / "out/.peers.parquet.0123456789ab.partial")
    write(tmp_path / "out")
    assert not [name for name in list_tree(tmp_path) if "partial" in name]


@pytest.mark.parametrize("rename_count", range(9))
def test_overwrite_recovers_from_a_crash_at_any_rename(tmp_path, monkeypatch, rename_count):
    path, crashed = tmp_path / "out", tmp_path / "crashed"
    write_sweep(path)
    result, replace, calls = write_run(None), Path.replace, iter(range(100))

    def copy_then_replace(source, target):
        if next(calls) == rename_count:
            shutil.copytree(path, crashed)  # the state that SIGKILL would leave
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_replace)
        result.save(path, overwrite=True)
    if (crashed / "summary.json").exists():
        assert list_tree(crashed) >= list_tree(path)
    result.save(crashed, overwrite=True)
    assert read_tree(crashed).keys() == read_tree(path).keys()


def test_failed_write_keeps_the_previous_result(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    write_run(tmp_path)
    monkeypatch.setattr(pl.DataFrame, "write_parquet", raise_disk_full)
    assert_rejected_unchanged(write_run, tmp_path, "No space left", seed=2, overwrite=True)


@pytest.mark.parametrize("overwrite", [False, True])
def test_locked_directory_is_rejected(tmp_path, write, overwrite):
    with lock_output_directory(tmp_path):
        assert_rejected_unchanged(write, tmp_path, "is locked by another", overwrite=overwrite)
    assert not list_tree(tmp_path)
