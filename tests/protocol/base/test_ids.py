import numpy as np
import pytest
from scipy import stats

from whofriends.protocol.base.ids import (
    ID_DTYPE,
    normalize_peer_ids,
    sample_peer,
    sample_peers_into,
    sort_into,
)


@pytest.mark.parametrize(
    "targets", [[4, 1, 4, 2], {4, 2, 1}, np.array([4, 2, 1, 1], ID_DTYPE), np.array([1, 4])]
)
def test_targets_are_sorted_and_deduplicated_without_own_id(targets):
    assert normalize_peer_ids(targets, 2, 5).tolist() == [1, 4]


def test_invalid_targets_are_rejected():
    with pytest.raises(ValueError, match="no peer 5"):
        normalize_peer_ids(np.array([1, 5], ID_DTYPE), 2, 5)
    with pytest.raises(TypeError, match="integers"):
        normalize_peer_ids([1.5], 2, 5)


@pytest.mark.parametrize("count", [0, 1, 100, 5000])
def test_sort_into_sorts_a_permutation(count):
    out = np.empty(count, ID_DTYPE)
    sort_into(np.random.default_rng(1).permutation(count).astype(ID_DTYPE), out)
    assert out.tolist() == list(range(count))


@pytest.mark.parametrize("sample_size", [1, 5, 30])
def test_samples_are_uniform_and_exclude_own_id(sample_size):
    samples = np.empty((3000, sample_size), ID_DTYPE)
    for call_index, sample in enumerate(samples):
        sample_peers_into(sample, 1, 7, call_index, 41)
    assert (np.diff(samples) > 0).all()
    counts = np.bincount(samples.ravel(), minlength=41)
    assert counts[7] == 0
    assert stats.chisquare(np.delete(counts, 7)).pvalue > 0.001


@pytest.mark.parametrize("population", [2, 3, 41, 1_000_000])
def test_sample_peer_equals_sample_of_size_one(population):
    sample = np.empty(1, ID_DTYPE)
    for call_index in range(200):
        sample_peers_into(sample, -5, call_index % population, call_index, population)
        assert sample_peer(-5, call_index % population, call_index, population) == sample[0]
