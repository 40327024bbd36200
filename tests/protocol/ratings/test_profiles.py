import numpy as np
import pytest

from whofriends.protocol.base.ragged import RaggedArray
from whofriends.protocol.ratings.profiles import Catalogue, encode_profile, get_profile_schema

SCHEMA = get_profile_schema(Catalogue(10, -2.0, 2.0))


def test_zero_and_negative_ratings_round_trip():
    (profile,) = RaggedArray.from_values([encode_profile([0, 4, 9], [-2, 0, 1.5])], SCHEMA)
    assert profile[:3].tolist() == [0, 4, 9]
    assert profile[3:].view(np.float32).tolist() == [-2, 0, 1.5]


@pytest.mark.parametrize(
    "value",
    [
        encode_profile([1, 10], [1, 1]),
        encode_profile([1, 2**32 - 1], [1, 1]),
        encode_profile([2, 1], [1, 1]),
        encode_profile([1, 1], [1, 1]),
        encode_profile([1, 2], [1, 2.5]),
        encode_profile([1, 2], [-2.5, 1]),
        encode_profile([1, 2], [np.nan, 1]),
        encode_profile([1, 2], [1, np.inf]),
        encode_profile([1, 2], [1, 1])[:3],
        np.array([1.0, 1.0]),
        np.array([-1, 0]),
        {"items": [1]},
        "text",
        None,
    ],
    ids=repr,
)
def test_malformed_profile_is_empty_and_affects_no_other(value):
    valid = encode_profile([3], [1])
    assert RaggedArray.from_values([valid, value, valid], SCHEMA).lengths.tolist() == [2, 0, 2]
