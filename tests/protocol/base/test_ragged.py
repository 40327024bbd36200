import numpy as np
import pytest

from whofriends.protocol.base.ragged import RaggedArray, concatenate_ranges, get_id_list_schema


def test_ranges_are_concatenated_in_order():
    assert concatenate_ranges(np.array([7, 3, 0]), np.array([2, 0, 3])).tolist() == [7, 8, 0, 1, 2]


@pytest.mark.parametrize(
    "malformed",
    [None, "ids", [1, "2"], [1.0], [3, 3], [-1], [300], [2**40], [2**63], np.ones((2, 2), "int32")],
)
def test_malformed_id_list_becomes_empty_row(malformed):
    ragged = RaggedArray.from_values([[5, 2], malformed], get_id_list_schema(300))
    assert [row.tolist() for row in ragged] == [[5, 2], []]
