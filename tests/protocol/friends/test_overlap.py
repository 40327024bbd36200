"""The overlap kernels, compared with Python's sets."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whofriends.protocol.base.ragged import RaggedArray, get_id_list_schema
from whofriends.protocol.friends.overlap import find_frequent_peers, overlaps

POPULATION = 300
PEER_IDS = st.integers(0, POPULATION - 1)
ID_LISTS = st.lists(st.lists(PEER_IDS, unique=True, max_size=200), max_size=8)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def to_ragged(lists):
    return RaggedArray.from_values(lists, get_id_list_schema(POPULATION))


@seeded
@given(st.lists(st.tuples(st.sets(PEER_IDS), ID_LISTS), min_size=1, max_size=3))
def test_overlaps_equal_intersection_sizes(calls):
    results = overlaps.call_batch(
        [(sorted(ids), to_ragged(lists), POPULATION) for ids, lists in calls]
    )
    for (ids, lists), counts in zip(calls, results, strict=True):
        assert counts.tolist() == [len(ids & set(members)) for members in lists]


def test_overlaps_rejects_ids_outside_the_population():
    with pytest.raises(ValueError, match="from 0 to 299, got 1 to 300"):
        overlaps([1, POPULATION], to_ragged([[1]]), POPULATION)


@seeded
@given(st.lists(ID_LISTS, min_size=1, max_size=3), st.floats(0, 4), st.booleans())
def test_frequent_peers_reach_their_scaled_minimum_count(calls, min_count, is_scaled):
    scale = np.linspace(0.5, 1, POPULATION) if is_scaled else np.ones(POPULATION)
    batch = [(to_ragged(lists), 7, min_count, POPULATION, scale) for lists in calls]
    for lists, actual in zip(calls, find_frequent_peers.call_batch(batch), strict=True):
        counts = Counter(peer for members in lists for peer in members)
        expected = sorted(v for v in counts if v != 7 and counts[v] >= min_count * scale[v])
        assert actual.tolist() == expected
