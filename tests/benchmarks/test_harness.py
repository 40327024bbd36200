import pytest

from benchmarks.commands import build_python_command
from benchmarks.harness import CommandError, measure_command

ALLOCATE_100_MB = "data = b'x' * 100_000_000"
INTERPRETER_GB = 0.04


def test_peak_memory_excludes_the_parent_process():
    parent_data = b"x" * 400_000_000
    assert (
        0.1 < measure_command(build_python_command(ALLOCATE_100_MB)).peak_gb < 0.1 + INTERPRETER_GB
    )
    assert (
        measure_command(build_python_command("pass")).peak_gb
        < INTERPRETER_GB
        < len(parent_data) / 1e9
    )


def test_peak_memory_sums_children_and_workers(tmp_path):
    def build_allocating_code(name):
        return (
            f"{ALLOCATE_100_MB}; import time; open({str(tmp_path / name)!r}, 'w'); time.sleep(60)"
        )

    parent = f"""
import os, subprocess, time
child = subprocess.Popen({build_python_command(build_allocating_code("child"))!r})
{ALLOCATE_100_MB}
while child.poll() is None and len(os.listdir({str(tmp_path)!r})) < 2:
    time.sleep(0.01)
time.sleep(1)  # long enough for a memory sample
child.kill()
child.wait()
"""
    peak_gb = measure_command(
        build_python_command(parent),
        workers=[build_python_command(build_allocating_code("worker"))],
    ).peak_gb
    assert 0.3 < peak_gb < 0.3 + 3 * INTERPRETER_GB


def test_unexpected_exit_status_raises():
    command = build_python_command(
        "import sys; print(1); print('rejected', file=sys.stderr); sys.exit(2)"
    )
    assert measure_command(command, expected_status=2).stdout == "1\n"
    with pytest.raises(CommandError, match="exit status 2: rejected"):
        measure_command(command)
    with pytest.raises(CommandError, match="did not start"):
        measure_command(["/no/such/program"])
