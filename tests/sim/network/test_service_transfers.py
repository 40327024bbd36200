"""Network faults on transfers between a peer and a service, such as the billboard."""

import pytest

from whofriends.protocol.base.settings import Duration
from whofriends.sim.network.latency import UniformLatency
from whofriends.sim.network.network import Network
from whofriends.sim.network.settings import NetworkSettings

TRANSFER_COUNT = 5000


def test_transfers_are_lost_timed_out_and_duplicated_at_the_configured_rates():
    latency = UniformLatency(min=Duration(1), max=Duration(1000))
    network = Network(NetworkSettings(latency=latency, loss=0.2, duplicate=0.5), 10, seed=1)
    failure_count = sum(
        network.count_failed_transfers(3, draw, 0, 1, 1000) for draw in range(1, TRANSFER_COUNT + 1)
    )
    assert failure_count == network.fault_counts["loss"] + network.fault_counts["timeouts"]
    for fault, probability in {"loss": 0.2, "timeouts": 0.8 / 2, "duplicate": 0.8 / 4}.items():
        standard_deviation = (TRANSFER_COUNT * probability * (1 - probability)) ** 0.5
        assert network.fault_counts[fault] == pytest.approx(
            TRANSFER_COUNT * probability, abs=4 * standard_deviation
        )
