import numpy as np
import pytest
from scipy import stats

from whofriends.protocol.base.errors import BadInput


@pytest.fixture
def measure_delays(simulate):
    """`delays[u, v]` of one message per pair of peers, with NaN on the diagonal."""

    def run_and_measure(peers, latency):
        observed = np.full((peers, peers), np.nan)

        async def program(peer):
            peer.tell(peer.everyone, "hello")
            for _ in range(peers - 1):
                message = await peer.receive()
                observed[message.sender, peer.id] = peer.now

        simulate(program, peers, network={"latency": latency})
        return observed

    return run_and_measure


def get_off_diagonal(matrix):
    return matrix[~np.eye(len(matrix), dtype=bool)]


def test_constant_latency_delays_every_message_equally(measure_delays):
    assert set(get_off_diagonal(measure_delays(5, {"kind": "constant", "delay": "17ms"}))) == {17}


def test_uniform_includes_both_ends(measure_delays):
    samples = get_off_diagonal(
        measure_delays(70, {"kind": "uniform", "min": "10ms", "max": "29ms"})
    )
    values, counts = np.unique(samples, return_counts=True)
    assert values.tolist() == list(range(10, 30))
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(("median", "sigma"), [(800, 0.5), (5000, 1.2)])
def test_lognormal_delays_are_independent_and_follow_the_distribution(
    measure_delays, median, sigma
):
    samples = measure_delays(70, {"kind": "lognormal", "median": f"{median}ms", "sigma": sigma})
    assert (
        stats.kstest(get_off_diagonal(samples), stats.lognorm(sigma, scale=median).cdf).pvalue
        > 0.001
    )
    assert (
        abs(stats.spearmanr(get_off_diagonal(samples), get_off_diagonal(samples.T)).statistic)
        < 0.08
    )


def test_round_trip_is_sum_of_two_independent_delays(simulate):
    round_trips_ms = []

    async def program(peer):
        for _ in range(40):
            start_ms = peer.now
            await peer.ask([(peer.id + 1) % 50], "ping")
            round_trips_ms.append(peer.now - start_ms)

    simulate(program, 50, network={"latency": {"kind": "uniform", "min": "1ms", "max": "6ms"}})
    expected_pmf = np.convolve(np.ones(6), np.ones(6)) / 36
    assert (
        stats.chisquare(np.bincount(round_trips_ms)[2:], len(round_trips_ms) * expected_pmf).pvalue
        > 0.001
    )


def list_directed_pairs(matrix):
    """Return a form of `matrix` that is invariant to the assignment of peers to sites."""
    return sorted(
        zip(get_off_diagonal(matrix).tolist(), get_off_diagonal(matrix.T).tolist(), strict=True)
    )


@pytest.mark.parametrize(
    ("keys", "scale"),
    [({"unit": "ms"}, 0.5), ({"unit": "s"}, 500), ({"unit": "us", "round_trip": False}, 0.001)],
)
def test_matrix_is_converted_to_one_way_milliseconds(measure_delays, tmp_path, keys, scale):
    one_way = np.array([[0, 10, 20], [11, 0, 30], [21, 31, 0]])
    np.savetxt(path := tmp_path / "times.txt", one_way / scale)
    measured = measure_delays(3, {"kind": "matrix", "path": str(path), **keys})
    assert list_directed_pairs(measured) == list_directed_pairs(one_way)


def test_missing_latency_defaults_to_reverse_then_median(measure_delays, tmp_path):
    (path := tmp_path / "times.csv").write_text("0,10,NA\n,0,30\n-1,80,0\n")
    measured = measure_delays(
        3, {"kind": "matrix", "path": str(path), "unit": "ms", "round_trip": False}
    )
    filled = np.array([[0, 10, 30], [10, 0, 30], [30, 80, 0]])
    assert list_directed_pairs(measured) == list_directed_pairs(filled)


def test_peers_share_sites_evenly(measure_delays):
    measured = measure_delays(
        10, {"kind": "matrix", "path": np.array([[0, 80], [80, 0]]), "unit": "ms"}
    )
    assert (measured == 1).sum(axis=1).tolist() == [4] * 10
    assert (measured == 40).sum(axis=1).tolist() == [5] * 10


def test_planetlab_matrix_keeps_its_median(measure_delays, shared):
    path = shared / "data/planetlab/PlanetLabData_1"
    measured = measure_delays(60, {"kind": "matrix", "path": str(path), "unit": "ms"})
    # The median of 60 of the 490 sites varies by about 4 ms between seeds.
    assert np.median(get_off_diagonal(measured)) == pytest.approx(
        np.median(get_off_diagonal(np.loadtxt(path))) / 2, abs=16
    )


def test_malformed_matrix_is_rejected_with_line_number(measure_delays, tmp_path):
    (path := tmp_path / "times.csv").write_text("0,10\nslow,0\n")
    with pytest.raises(BadInput, match=r"times\.csv, line 2"):
        measure_delays(2, {"kind": "matrix", "path": str(path), "unit": "ms"})


def test_pair_list_is_read_with_column_options(measure_delays, tmp_path):
    (path := tmp_path / "pings.csv").write_bytes("from,to,a,b\né,x,1,80\n".encode("cp1252"))
    columns = {"encoding": "cp1252", "skip": ["a"]}
    latency = {"kind": "matrix", "path": str(path), "unit": "ms", "columns": columns}
    assert get_off_diagonal(measure_delays(2, latency)).tolist() == [40, 40]
