import math
from pathlib import Path

import pytest

from whofriends.protocol.base import threads
from whofriends.protocol.base.cgroups import get_cpu_quota, get_memory_headroom

V2_MOUNT = "30 25 0:26 {root} {directory} rw shared:4 - cgroup2 cgroup2 rw\n"
V1_MOUNTS = (
    "31 25 0:27 {root} {directory}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "32 25 0:28 {root} {directory}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "33 25 0:29 {root} {directory}/memory rw - cgroup cgroup rw,memory\n"
    "34 25 0:30 / {directory}/unified rw - cgroup2 cgroup2 rw\n"
)
V1_MEMBERSHIP = "4:memory:/pod/job\n3:cpuset:/other\n2:cpu,cpuacct:/pod/job\n0::/\n"


@pytest.fixture
def read_limits(tmp_path):
    """Builds a cgroup file system, and returns (memory headroom, CPU quota) under it."""

    def build_and_read(membership, mounts, files, root="/"):
        directory = tmp_path / "control groups"
        escaped = str(directory).replace(" ", r"\040")
        (tmp_path / "cgroup").write_text(membership)
        (tmp_path / "mountinfo").write_text(mounts.format(root=root, directory=escaped))
        for name, content in files.items():
            path = Path(directory, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")
        return get_memory_headroom(tmp_path), get_cpu_quota(tmp_path)

    return build_and_read


def test_v2_container_limits_ignore_page_cache(read_limits):
    files = {
        "memory.max": 1000,
        "memory.stat": "anon 300\nfile 600\nshmem 50",
        "cpu.max": "150000 100000",
    }
    assert read_limits("0::/\n", V2_MOUNT, files) == (650, 1.5)


def test_v2_tightest_ancestor_applies(read_limits):
    files = {
        "pod/memory.max": 2000,
        "pod/memory.stat": "anon 1900",
        "pod/cpu.max": "50000 100000",
        "pod/job/memory.max": 1000,
        "pod/job/memory.stat": "anon 100",
        "pod/job/cpu.max": "400000 100000",
        "pod/job/step/memory.max": "max",
        "pod/job/step/cpu.max": "max 100000",
    }
    assert read_limits("0::/pod/job/step\n", V2_MOUNT, files) == (100, 0.5)


def test_v1_ancestor_limits_apply(read_limits):
    files = {
        "memory/pod/memory.limit_in_bytes": 1000,
        "memory/pod/memory.stat": "rss 0\ntotal_rss 400\ntotal_cache 500",
        "memory/pod/job/memory.limit_in_bytes": 9223372036854771712,
        "cpu/pod/cpu.cfs_quota_us": 200000,
        "cpu/pod/cpu.cfs_period_us": 100000,
        "cpu/pod/job/cpu.cfs_quota_us": -1,
        "cpu/pod/job/cpu.cfs_period_us": 100000,
    }
    assert read_limits(V1_MEMBERSHIP, V1_MOUNTS, files) == (600, 2)


def test_v1_container_mounts_its_own_group_as_root(read_limits):
    files = {
        "memory/memory.limit_in_bytes": 5000,
        "memory/memory.stat": "hierarchical_memory_limit 1000\ntotal_rss 400",
        "cpu/cpu.cfs_quota_us": 25000,
        "cpu/cpu.cfs_period_us": 100000,
    }
    assert read_limits(V1_MEMBERSHIP, V1_MOUNTS, files, root="/pod/job") == (600, 0.25)


def test_no_cgroups_means_no_limits(tmp_path):
    assert (get_memory_headroom(tmp_path), get_cpu_quota(tmp_path)) == (math.inf, math.inf)


@pytest.mark.parametrize(("quota", "expected"), [(0.25, 1), (2.5, 3), (64, 8), (math.inf, 8)])
def test_cpu_count_respects_quota(monkeypatch, quota, expected):
    monkeypatch.setattr(threads, "get_cpu_quota", lambda: quota)
    monkeypatch.setattr("os.process_cpu_count", lambda: 8)
    assert threads.get_cpu_count() == expected
