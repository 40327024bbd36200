import re
import shlex
import subprocess
import sys

import pytest

PROTOCOL = """
async def echo(peer):
    peer.publish("id", peer.id)
    return (await peer.ask([(peer.id + 1) % peer.population], "id", retries=0)).values[0]
"""
SCENARIO = 'world = {kind = "plain", peers = 16}\nprotocol = {kind = "echo.py:echo"}'


@pytest.fixture
def run_pytest(tmp_path, monkeypatch, capsys):
    """Runs pytest in this process, on a project in a subdirectory. Returns (status, output)."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pytest.ini").write_text("[pytest]\nasyncio_default_fixture_loop_scope = function")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/echo.py").write_text(PROTOCOL)
    (tmp_path / "project/echo.toml").write_text(SCENARIO)

    def run_in_process(*arguments):
        status = pytest.main([*arguments, "--import-mode=importlib", "-p", "no:cacheprovider"])
        for name in [name for name in sys.modules if name.partition(".")[0] == "project"]:
            del sys.modules[name]
        return status, capsys.readouterr().out

    return run_in_process


def parse_printed_command(output, label):
    return shlex.split(re.search(f"{label}: pytest (.*)", output)[1])


def test_golden_digest_is_recorded_on_update_and_shared_by_engines(run_pytest, tmp_path):
    (tmp_path / "project/test_echo.py").write_text(
        "import pytest\n"
        "@pytest.mark.engines('simpy', 'simpy-exact')\n"
        "@pytest.mark.parametrize('peers', [5, 6])\n"
        "def test_it(lab, peers, whofriends_engine):\n"
        "    trial = lab.run('echo.toml', set={'world.peers': peers}).expect_golden()\n"
        "    assert trial['engine'] == whofriends_engine\n"
    )
    status, output = run_pytest("-x")
    assert status == 1 and "there is no golden digest" in output
    assert run_pytest(*parse_printed_command(output, "To record it"))[0] == 0
    assert "2 failed, 2 passed" in run_pytest()[1]
    assert "4 passed" in run_pytest("--whofriends-update")[1]
    names = {file.name for file in tmp_path.glob("project/golden/test_echo/*")}
    assert names == {"test_it-5.json", "test_it-6.json"}
    (tmp_path / "project/echo.py").write_text(PROTOCOL.replace("+ 1", "+ 2"))
    status, output = run_pytest()
    assert "4 failed" in output and "the outputs differ" in output


def test_conflicting_golden_digests_fail(run_pytest, tmp_path):
    (tmp_path / "project/test_echo.py").write_text(
        "def test_it(lab):\n"
        "    lab.run('echo.toml').expect_golden()\n"
        "    lab.run('echo.toml', set={'world.peers': 3}).expect_golden('small')\n"
        "    lab.run('echo.toml', set={'world.peers': 4}).expect_golden()\n"
    )
    status, output = run_pytest("--whofriends-update")
    assert status == 1 and "Pass a name to expect_golden" in output
    assert len(list(tmp_path.glob("project/golden/test_echo/*"))) == 2


def test_replay_option_runs_only_the_saved_scenario(run_pytest, tmp_path):
    (tmp_path / "project/test_echo.py").write_text(
        "import pytest\n"
        "@pytest.mark.asyncio\n"
        "async def test_it(lab):\n"
        "    await lab.search_async('echo.toml', faults=['loss'])\n"
    )
    status, output = run_pytest("--whofriends-tries", "1", "--tb=short")
    assert status == 1 and "tries=1" in output and "IndexError" not in output
    command = parse_printed_command(
        run_pytest("--whofriends-engine", "simpy-exact")[1], "the test with"
    )
    status, output = run_pytest(*command, "--tb=line")
    assert status == 1 and "IndexError" in output and "shrunk" not in output
    (tmp_path / "project/echo.py").write_text(PROTOCOL.replace("[0]", ""))
    assert run_pytest(*command)[0] == 0


def test_plugin_does_not_import_simulator():
    code = "import sys, whofriends.testing.plugin; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"numpy", "msgspec", "simpy", "whofriends.sim", "whofriends.peers"}
