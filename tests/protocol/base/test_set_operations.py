"""Operations on peer sets, compared with Python's sets."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from whofriends.protocol.base.ids import ID_DTYPE
from whofriends.protocol.base.ragged import RaggedArray, get_id_list_schema
from whofriends.protocol.base.set_operations import (
    collect_distinct_ids,
    exclude_ids,
    is_member,
    merge_sets,
)

POPULATION = 300
peer_sets = st.sets(st.integers(0, POPULATION - 1), max_size=30).map(sorted)
seeded = settings(max_examples=60, deadline=None, derandomize=True)


def to_ids(values):
    return np.array(values, ID_DTYPE)


@seeded
@given(peer_sets, peer_sets)
def test_union_difference_and_membership(first, second):
    assert merge_sets(to_ids(first), to_ids(second)).tolist() == sorted({*first, *second})
    difference = exclude_ids(to_ids(first * 2), to_ids(second), POPULATION)
    assert difference.tolist() == sorted({*first} - {*second})
    assert is_member(to_ids(first), to_ids(second)).tolist() == [peer in second for peer in first]


@seeded
@given(peer_sets, st.lists(peer_sets, max_size=8), st.integers(0, 30))
def test_ids_are_collected_in_order_of_first_occurrence(own_ids, lists, max_length):
    ragged = RaggedArray.from_values([to_ids(row) for row in lists], get_id_list_schema(POPULATION))
    actual = collect_distinct_ids(to_ids(own_ids * 2), ragged, POPULATION, max_length)
    all_ids = own_ids + [peer for row in lists if len(row) <= max_length for peer in row]
    assert actual.tolist() == list(dict.fromkeys(all_ids))
