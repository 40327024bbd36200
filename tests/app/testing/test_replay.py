"""Saving and replaying a failure does not execute the user's file again."""

import runpy

import pytest

from whofriends.testing import Counterexample

PROTOCOL = """
print("EXECUTED")

async def divide_by_id(peer):
    return 1 // peer.id
"""
SCRIPT = (
    PROTOCOL
    + """
scenario = {"world": {"kind": "plain", "peers": 4}}
try:
    getattr(lab, method)(scenario, protocol=divide_by_id)
except Exception as error:
    message = str(error)
"""
)
PLAIN = {"world": {"kind": "plain", "peers": 4}}


def run_script(path, source, lab, method="search"):
    path.write_text(source)
    return runpy.run_path(str(path), {"lab": lab, "method": method}, "__main__")["message"]


@pytest.mark.parametrize("method", ["run", "search"])
def test_failure_in_script_executes_it_once(lab, tmp_path, capsys, method):
    message = run_script(tmp_path / "script.py", SCRIPT, lab, method)
    assert "ZeroDivisionError" in message and "Replay the run with" in message
    assert capsys.readouterr().out == "EXECUTED\n"


def test_replay_uses_the_function_that_the_test_passes(lab, tmp_path, capsys):
    run_script(tmp_path / "script.py", SCRIPT, lab)
    [lab.replay_path] = tmp_path.glob("failures/*.toml")
    message = run_script(tmp_path / "script.py", SCRIPT, lab)
    assert "ZeroDivisionError" in message and "shrunk" not in message
    assert capsys.readouterr().out == "EXECUTED\n" * 2


def test_notebook_function_is_searched_but_not_saved(lab, tmp_path, capsys):
    namespace = {"__name__": "__main__", "lab": lab, "method": "search"}
    exec(compile(SCRIPT, "<cell 1>", "exec"), namespace)
    assert "shrunk" in namespace["message"] and "Replay" not in namespace["message"]
    assert capsys.readouterr().out == "EXECUTED\n"
    assert not (tmp_path / "failures").exists()


def test_function_under_main_guard_is_not_saved(lab, tmp_path):
    source = 'if __name__ == "__main__":' + SCRIPT.replace("\n", "\n    ")
    message = run_script(tmp_path / "script.py", source, lab)
    assert "shrunk" in message and "Replay" not in message


def test_nested_function_is_not_saved(lab):
    async def divide_by_id(peer):
        return 1 // peer.id

    with pytest.raises(Counterexample) as failure:
        lab.search(PLAIN, protocol=divide_by_id)
    assert "Replay" not in str(failure.value)


def test_protocol_file_is_executed_at_most_once_per_try(lab, tmp_path, capsys):
    (tmp_path / "divide.py").write_text(PROTOCOL.replace("1 //", "1 +"))
    lab.search(PLAIN, protocol="divide.py:divide_by_id", faults={"world.peers": [5, 6]}, tries=3)
    assert 1 <= capsys.readouterr().out.count("EXECUTED") <= 3
