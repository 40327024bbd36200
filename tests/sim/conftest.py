"""Fixtures that measure faults through the public API, with programs that record observations."""

import sys

import numpy as np
import pytest

import whofriends


@pytest.fixture(params=["simpy", "simpy-exact"])
def engine(request):
    return request.param


@pytest.fixture
def simulate(engine):
    """Return a function that runs a program and asserts that the message counters balance."""

    def run_program(program, peers=2, *, script=None, **keys):
        scenario = {"world": {"kind": "plain", "peers": peers}, "engine": engine, **keys}
        result = whofriends.run(scenario, protocol=program, script=script)
        counts = result["messages"]
        accounted_count = counts["delivered"] + counts["lost"] + counts["in_flight"]
        assert counts["sent"] + counts["duplicated"] == accounted_count
        return result

    return run_program


@pytest.fixture
def assert_rate():
    """Return a function that asserts a binomial success rate, within 4 standard deviations."""

    def assert_binomial(success_count, trial_count, rate):
        assert trial_count >= 200
        assert abs(success_count - trial_count * rate) <= 4 * np.sqrt(
            trial_count * rate * (1 - rate)
        )

    return assert_binomial


@pytest.fixture
def measure_delivery(simulate):
    """Return a function that measures `delivered[k, u, v]`: if u's k-th broadcast reached v."""

    def run_and_measure(peers, times_ms, **keys):
        delivered = np.zeros((len(times_ms), peers, peers), bool)

        async def program(peer):
            for index, time_ms in enumerate(times_ms):
                await peer.sleep_until(time_ms)
                peer.tell(peer.everyone, "hello", index)
            await peer.sleep("1s")
            for sender, index in peer.inbox("hello"):
                delivered[index, sender, peer.id] = True

        return delivered, simulate(program, peers, **keys)

    return run_and_measure


PLUGIN_SOURCE = '''
from whofriends import World

class Squares(World):
    def own(self, peer):
        return peer**2
    def compute_score(self, outputs, state):
        return {"first": outputs[0]}

async def total(peer, offset: int = 0, weights: dict[str, float] = {}, marker=object()):
    """Sum the data of the others."""
    peer.publish("data", peer.own)
    return offset + sum(filter(None, (await peer.ask(peer.everyone, "data")).values))

def reply_constant(question, view, value: int):
    return value

async def stay_idle(peer, view):
    pass
'''
PLUGIN_ENTRY_POINTS = """
[whofriends.worlds]
squares = tiny_study:Squares
[whofriends.protocols]
total = tiny_study:total
[whofriends.attacks]
constant = tiny_study:reply_constant
idle = tiny_study:stay_idle
"""


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    """Return a function that installs a distribution, ahead of any earlier one on `sys.path`."""

    def install_distribution(name="tiny-study", version="1.0", entry_points=PLUGIN_ENTRY_POINTS):
        directory = tmp_path / f"{name}-{version}"
        information = directory / f"{name.replace('-', '_')}-{version}.dist-info"
        information.mkdir(parents=True)
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        (information / "METADATA").write_text(metadata)
        (information / "entry_points.txt").write_text(entry_points)
        (directory / "tiny_study.py").write_text(PLUGIN_SOURCE)
        monkeypatch.syspath_prepend(directory)

    yield install_distribution
    sys.modules.pop("tiny_study", None)
