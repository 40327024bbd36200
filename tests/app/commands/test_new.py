import shlex
import subprocess
import sys

import pytest

from whofriends.cli import main


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
def test_new_project_runs_and_its_tests_detect_a_broken_protocol(directory, capsys):
    assert main(["new", "my idea"]) == 0
    run_command = next(
        line for line in capsys.readouterr().out.splitlines() if "whofriends run" in line
    )
    assert main(shlex.split(run_command)[1:]) == 0
    command = [sys.executable, "-m", "pytest", "my idea", "--whofriends-tries", "2"]
    assert subprocess.run(command).returncode == 0
    protocol = directory / "my idea/my_idea.py"
    protocol.write_text(protocol.read_text().replace("overlap_sizes >=", "overlap_sizes <"))
    assert subprocess.run([*command, "-x"]).returncode == 1


def test_module_name_does_not_shadow_another_module(directory):
    assert main(["new", "random"]) == 0
    names = {file.name for file in (directory / "random").iterdir()}
    assert names == {"my_random.py", "my_random.toml", "test_my_random.py"}


@pytest.mark.parametrize(
    "name", ["", ".", "9lives", 'a"b', "x" * 300, "existing", "existing/notes"]
)
def test_invalid_or_existing_name_is_rejected(directory, name):
    (directory / "existing").mkdir()
    (directory / "existing/notes").write_text("user data")
    assert main(["new", name]) == 2
    assert [path.name for path in directory.rglob("*")] == ["existing", "notes"]
