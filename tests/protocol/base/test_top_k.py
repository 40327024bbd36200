"""Selection kernels, compared with `sorted`."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from whofriends.protocol.base.top_k import compute_upper_quantile, select_top_k

value_lists = st.lists(st.integers(0, 20), max_size=50)
seeded = settings(max_examples=60, deadline=None, derandomize=True)


@seeded
@given(value_lists, st.floats(0, 0.99))
def test_upper_quantile_matches_sorted(values, fraction):
    expected = sorted(values, reverse=True)[int(fraction * len(values))] if values else 0
    assert compute_upper_quantile(np.array(values, float), fraction) == expected


@seeded
@given(value_lists, st.integers(0, 60))
def test_top_k_matches_sorted(scores, count):
    indices = select_top_k(np.array(scores, float), count).tolist()
    assert len(set(indices)) == len(indices)
    assert [scores[index] for index in indices] == sorted(scores, reverse=True)[:count]
