import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from whofriends.protocol.base.ids import ID_DTYPE
from whofriends.protocol.base.ragged import RaggedArray, get_id_list_schema
from whofriends.protocol.base.reindexing import reindex_lists

POPULATION = 300
ID_SETS = st.sets(st.integers(0, POPULATION - 1), max_size=30).map(sorted)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(ID_SETS, st.lists(ID_SETS, max_size=8), st.integers(0, 30), st.integers(0, 30))
def test_indices_decode_to_the_truncated_lists(own_ids, lists, max_length, prefix_length):
    ragged = RaggedArray.from_values(lists, get_id_list_schema(POPULATION))
    ids, indices, bounds = reindex_lists(
        np.array(own_ids, ID_DTYPE), ragged, POPULATION, max_length, prefix_length
    )
    expected = [own_ids] + [row[:prefix_length] if len(row) <= max_length else [] for row in lists]
    assert [row.tolist() for row in np.split(ids[indices], bounds[1:-1])] == expected
    assert ids.tolist() == list(dict.fromkeys(peer for row in expected for peer in row))
