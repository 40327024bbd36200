"""The memory and CPU limits that Linux control groups, v1 or v2, impose on this process."""

import math
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

PROC_SELF = Path("/proc/self")
_OCTAL_ESCAPE = re.compile(r"\\([0-7]{3})")


def get_memory_headroom(proc_directory: Path = PROC_SELF) -> float:
    """Return the bytes left under the tightest memory limit, or infinity if there is none.

    The page cache counts as free, since the kernel reclaims it before it kills a process.
    """
    headroom = math.inf
    for directory in _find_cgroup_directories("memory", proc_directory):
        limits = _read_words(directory / "memory.max")
        limits += _read_words(directory / "memory.limit_in_bytes")
        if not limits or not limits[0].isdecimal():
            continue
        words = _read_words(directory / "memory.stat")
        counters = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        # In v1, this counter also covers the ancestors that a container cannot see.
        limit = min(int(limits[0]), counters.get("hierarchical_memory_limit", math.inf))
        names = ["total_rss", "total_shmem"] if "total_rss" in counters else ["anon", "shmem"]
        headroom = min(headroom, limit - sum(counters.get(name, 0) for name in names))
    return max(0, headroom)


@cache
def get_cpu_quota(proc_directory: Path = PROC_SELF) -> float:
    """Return the tightest CPU bandwidth limit, in CPUs, or infinity if there is none."""
    cpu_quota = math.inf
    for directory in _find_cgroup_directories("cpu", proc_directory):
        words = _read_words(directory / "cpu.max") or [
            *_read_words(directory / "cpu.cfs_quota_us"),
            *_read_words(directory / "cpu.cfs_period_us"),
        ]
        match words:
            case [quota_us, period_us] if quota_us.isdecimal():  # Unlimited is "max" or -1.
                cpu_quota = min(cpu_quota, int(quota_us) / int(period_us))
    return cpu_quota


def _read_text(path: Path) -> str:
    """Return an empty string if the kernel lacks the file or denies access to it."""
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _read_words(path: Path) -> list[str]:
    return _read_text(path).split()


@cache
def _find_cgroup_directories(controller: str, proc_directory: Path) -> list[Path]:
    """Return the directories of this process's cgroup for `controller` and of its ancestors."""
    directories = []
    for line in _read_text(proc_directory / "cgroup").splitlines():
        _, controllers, group_name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        group = PurePosixPath(group_name)
        # A v2 line lists no controllers.
        for root, mount_point in _find_mounts(controller if controllers else None, proc_directory):
            if group.is_relative_to(root) and ".." not in group.parts:
                relative_path = group.relative_to(root)
                directories += [
                    mount_point / path for path in (relative_path, *relative_path.parents)
                ]
    return directories


def _find_mounts(v1_controller: str | None, proc_directory: Path) -> Iterator[tuple[str, Path]]:
    """Yield (root cgroup, mount point) for each mount of a v1 hierarchy, or of v2 for None."""
    for line in _read_text(proc_directory / "mountinfo").splitlines():
        mount_fields, _, filesystem_fields = line.partition(" - ")
        filesystem, *_, options = filesystem_fields.split(" ")
        if v1_controller is None:
            is_match = filesystem == "cgroup2"
        else:
            is_match = filesystem == "cgroup" and v1_controller in options.split(",")
        if is_match:
            root, mount_point = map(_unescape_path, mount_fields.split(" ")[3:5])
            yield root, Path(mount_point)


def _unescape_path(field: str) -> str:
    return _OCTAL_ESCAPE.sub(lambda match: chr(int(match[1], 8)), field)
