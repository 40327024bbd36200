import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from whofriends.protocol.base.jit_cache import DiskCache, open_kernel_cache


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[:-1],
        lambda content: content[:-1] + b"?",
        lambda content: bytes(len(content)),
    ],
)
def test_corrupt_entry_is_a_miss_and_is_replaced(tmp_path, corrupt):
    cache = DiskCache(tmp_path)
    cache.store_entry("key", b"machine code")
    [path] = tmp_path.iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    assert cache.load_entry("key") is None
    cache.store_entry("key", b"machine code")
    assert cache.load_entry("key") == b"machine code"


def test_unwritable_directory_is_a_miss(tmp_path):
    (tmp_path / "file").touch()
    cache = DiskCache(tmp_path / "file/cache")
    cache.store_entry("key", b"machine code")
    assert cache.load_entry("key") is None


def test_least_recently_used_entries_are_evicted(tmp_path):
    (tmp_path / "notes.txt").write_bytes(bytes(10_000))
    cache = DiskCache(tmp_path, max_bytes=5000)
    for index in range(12):
        for path in tmp_path.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 60))
        cache.store_entry(str(index), bytes(1000))
        assert cache.load_entry("0") is not None
        assert sum(path.stat().st_size for path in tmp_path.glob("*.kernel")) <= 5000
    assert cache.load_entry("1") is None and cache.load_entry("11") is not None
    assert (tmp_path / "notes.txt").exists()


def test_concurrent_writers_leave_a_complete_entry(tmp_path):
    values = [bytes([index]) * 100_000 for index in range(16)]

    def store_and_load(value):
        cache = DiskCache(tmp_path)
        cache.store_entry("key", value)
        return cache.load_entry("key")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(store_and_load, values)) <= set(values)
    assert len(list(tmp_path.iterdir())) == 1


def test_cache_directory_follows_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert open_kernel_cache.__wrapped__("").directory == tmp_path / "whofriends/kernels"
    assert open_kernel_cache(str(tmp_path / "numba")).directory == tmp_path / "numba/whofriends"
