import numpy as np
import pytest

from whofriends.protocol.friends.meeting_graph import build_meeting_graph


@pytest.mark.parametrize(("population", "mean"), [(2000, 40), (600, 200)])
def test_graph_is_simple_and_undirected_with_gaussian_degrees(population, mean):
    neighbours, bounds = build_meeting_graph(population, mean, seed=3)
    degrees = np.diff(bounds)
    sources = np.repeat(range(population), degrees)
    edges = set(zip(sources.tolist(), neighbours.tolist(), strict=True))
    assert len(edges) == len(neighbours)
    assert all(u != v and (v, u) in edges for u, v in edges)
    assert degrees.mean() == pytest.approx(mean, abs=4 * (mean / 4) / population**0.5)
    assert degrees.std() == pytest.approx(mean / 4, rel=0.1)


def test_graph_is_read_only_since_peers_share_it():
    assert not any(array.flags.writeable for array in build_meeting_graph(50, 10, seed=1))
