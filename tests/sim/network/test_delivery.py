"""Loss, bursts, duplicates, partitions and NAT."""

import numpy as np
import pytest
from scipy import stats


@pytest.mark.parametrize("loss", [0.02, 0.4, 1])
def test_messages_are_lost_independently_at_the_configured_rate(
    measure_delivery, assert_rate, loss
):
    delivered, result = measure_delivery(60, [0, 0], network={"loss": loss})
    pair_count = 60 * 59
    assert result["faults.loss"] == result["messages.lost"] == 2 * pair_count - delivered.sum()
    assert_rate(result["faults.loss"], 2 * pair_count, loss)
    assert_rate(delivered.all(axis=0).sum(), pair_count, (1 - loss) ** 2)


@pytest.mark.parametrize("retries", [0, 2])
def test_loss_applies_to_each_leg_of_each_attempt(simulate, assert_rate, retries):
    async def program(peer):
        return len(await peer.ask(peer.everyone, "ping", retries=retries))

    result = simulate(program, 60, network={"loss": 0.3})
    assert_rate(sum(result.outputs), 60 * 59, 1 - (1 - 0.7**2) ** (retries + 1))


def test_bursts_have_the_configured_fraction_and_length(measure_delivery, assert_rate):
    network = {"burst": {"share": 0.3, "length": "400ms"}}
    delivered, result = measure_delivery(60, [0, 100, 300, 400], network=network)
    assert (delivered == delivered.transpose(0, 2, 1)).all()  # a burst affects both directions
    is_down = ~delivered[:, *np.triu_indices(60, 1)]
    assert result["faults.burst"] == 2 * is_down.sum()
    for index, gap_ms in enumerate([0, 100, 300, 400]):
        same_interval_probability = 1 - gap_ms / 400
        joint_probability = (
            same_interval_probability * 0.3 + (1 - same_interval_probability) * 0.3**2
        )
        assert_rate((is_down[0] & is_down[index]).sum(), is_down.shape[1], joint_probability)


def test_messages_are_duplicated_at_the_configured_rate(simulate, assert_rate):
    async def program(peer):
        peer.tell(peer.everyone, "hello")
        await peer.sleep("1s")
        return np.bincount(peer.inbox("hello").senders, minlength=60)

    result = simulate(program, 60, network={"duplicate": 0.25})
    copy_counts = np.array(result.outputs)
    assert copy_counts.max() == 2
    assert result["faults.duplicate"] == (copy_counts == 2).sum()
    assert_rate(result["faults.duplicate"], 60 * 59, 0.25)


def test_duplicate_request_is_handled_twice_and_yields_one_reply(simulate):
    handled_askers = []

    async def program(peer):
        peer.serve("ping", lambda asker, payload: handled_askers.append(asker))
        answers = await peer.ask(peer.everyone, "ping")
        return len(answers)

    assert simulate(program, 3, network={"duplicate": 1}).outputs == [2, 2, 2]
    assert len(handled_askers) == 12


@pytest.mark.parametrize("direction", ["both", "out", "in"])
def test_partition_drops_messages_from_start_until_end(measure_delivery, direction):
    partition = {"peers": [1, 4], "start": "1s", "end": "2s", "direction": direction}
    delivered, result = measure_delivery(6, [999, 1000, 1999, 2000], partition=[partition])
    is_inside = np.isin(range(6), [1, 4])
    is_outbound = np.outer(is_inside, ~is_inside)
    is_dropped = {"out": is_outbound, "in": is_outbound.T, "both": is_outbound | is_outbound.T}[
        direction
    ]
    all_links = ~np.eye(6, dtype=bool)
    assert (
        delivered == [all_links, all_links & ~is_dropped, all_links & ~is_dropped, all_links]
    ).all()
    assert result["faults.partition"] == 2 * is_dropped.sum()


def test_partition_isolates_the_configured_fraction(measure_delivery):
    delivered, _ = measure_delivery(40, [0], partition=[{"share": 0.25}])
    assert sorted(delivered[0].sum(axis=1)) == [9] * 10 + [29] * 30


def test_one_way_partition_fails_requests_in_both_directions(simulate):
    async def program(peer):
        return len(await peer.ask(peer.everyone, "ping"))

    assert simulate(program, 3, partition=[{"peers": [0], "direction": "out"}]).outputs == [0, 1, 1]


def test_nat_blocks_inbound_messages_without_a_mapping(measure_delivery):
    network = {"nat": {"share": 0.25, "timeout": "5s"}}
    delivered, result = measure_delivery(40, [0, 1, 5001, 10_002], network=network)
    is_behind_nat = ~delivered[0].any(axis=0)
    assert is_behind_nat.sum() == 10
    all_links = ~np.eye(40, dtype=bool)
    assert (
        delivered == [all_links & ~is_behind_nat, all_links, all_links, all_links & ~is_behind_nat]
    ).all()
    assert result["faults.nat"] == 2 * 10 * 39


def test_nat_mapping_admits_only_the_contacted_peer(simulate):
    async def program(peer):
        if peer.id == 0:
            peer.send(1, "hello")
            return None
        await peer.sleep("1s")
        return len(await peer.ask([0], "ping"))

    assert simulate(program, 3, network={"nat": {"share": 1}}).outputs == [None, 1, 0]


def test_faults_combine_independently(measure_delivery, assert_rate):
    network = {"loss": 0.2, "burst": {"share": 0.3, "length": "1s"}}
    delivered, _ = measure_delivery(60, [0], network=network)
    assert_rate(np.triu(delivered[0]).sum(), 60 * 59 // 2, 0.8 * 0.7)


def test_loss_is_uniform_over_peers(measure_delivery):
    delivered, _ = measure_delivery(60, [0], network={"loss": 0.5})
    for axis in (0, 1):
        chi_squared = ((delivered[0].sum(axis=axis) - 59 / 2) ** 2 / (59 / 4)).sum()
        assert 0.001 < stats.chi2(60).cdf(chi_squared) < 0.999


@pytest.mark.parametrize(
    ("keys", "expected_key"),
    [
        ({"network": {"loss": 1e-9}}, "network.loss"),
        ({"network": {"duplicate": 1e-9}}, "network.duplicate"),
        ({"network": {"burst": {"share": 1e-9, "length": "1s"}}}, "network.burst"),
        ({"network": {"nat": {"share": 0.01}}}, "network.nat"),
        ({"partition": [{"peers": [0], "start": "1h"}]}, "partition"),
        ({"churn": {"uptime": {"kind": "exponential", "mean": "300d"}}}, "churn"),
        ({"churn": {"mass_failure": {"share": 0.5, "start": "1h"}}}, "churn.mass_failure"),
    ],
)
def test_summary_notes_a_fault_that_never_fired(measure_delivery, keys, expected_key):
    _, result = measure_delivery(4, [0], **keys)
    assert [note.partition(" never fired")[0] for note in result["notes"]] == [expected_key]
