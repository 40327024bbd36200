"""Start a command and its workers, and write their resource usage to a file descriptor.

A child inherits its parent's `ru_maxrss`, so the parent must be a small process such as this one.
"""

import json
import os
import signal
import sys
import time


def run_commands(command: list[str], *workers: list[str]) -> tuple[int, float, float, int]:
    """Return (exit status, wall seconds, CPU seconds, peak bytes of the largest process)."""
    start_s = time.perf_counter()
    pid, *worker_pids = (os.posix_spawnp(argv[0], argv, os.environ) for argv in (command, *workers))
    _, status, command_usage = os.wait4(pid, 0)
    wall_s = time.perf_counter() - start_s
    usages = [command_usage]
    for worker_pid in worker_pids:
        os.kill(worker_pid, signal.SIGKILL)
        _, _, worker_usage = os.wait4(worker_pid, 0)
        usages.append(worker_usage)
    cpu_s = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak_bytes = max(usage.ru_maxrss for usage in usages) * bytes_per_unit
    return os.waitstatus_to_exitcode(status), wall_s, cpu_s, peak_bytes


if __name__ == "__main__":
    os.write(int(sys.argv[1]), json.dumps(run_commands(*json.loads(sys.argv[2]))).encode())
