import pytest

import whofriends
from whofriends import BadInput
from whofriends.sim.scenario import limits


def test_run_that_exceeds_cgroup_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(limits, "get_memory_headroom", lambda: 100e6)
    with pytest.raises(BadInput, match=r"world\.peers: .* and 0\.1 GB are free"):
        whofriends.run("ring", set={"world.peers": 100_001})


def test_message_count_is_limited_by_memory(monkeypatch):
    monkeypatch.setattr(limits, "get_memory_headroom", lambda: 10_000_000)
    with pytest.raises(
        BadInput, match=r"mqtt would hold about 40,401 messages.* fits about 10,000;"
    ):
        whofriends.run("ring", engine="mqtt", set={"world.peers": 201})
