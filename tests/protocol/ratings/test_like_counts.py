import numpy as np
import pytest

from whofriends.protocol.base.ragged import RaggedArray
from whofriends.protocol.ratings import like_counts
from whofriends.protocol.ratings.profiles import Catalogue, encode_profile, get_profile_schema

CATALOGUE = Catalogue(5, 1.0, 1.0)
HONEST = encode_profile([1, 3], [7, 2])
FORGED = encode_profile([0, 3, 4], [10, 10, 10])
ABOVE_POPULATION = encode_profile([0], [11])


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([HONEST] * 3, [0, 7, 0, 2, 0]),
        ([FORGED, HONEST, HONEST], [0, 7, 0, 2, 0]),
        ([FORGED] * 3 + [HONEST] * 4, [0, 7, 0, 2, 0]),
        ([ABOVE_POPULATION, None, "text", HONEST[:3]] + [HONEST] * 3, [0, 7, 0, 2, 0]),
        ([FORGED, HONEST], [0] * 5),
        ([], [0] * 5),
    ],
)
def test_median_ignores_malformed_replies_and_a_forged_minority(replies, expected):
    encoded = RaggedArray.from_values(replies, like_counts.get_count_schema(CATALOGUE, 10))
    assert like_counts.compute_median_counts(encoded, np.arange(5)).tolist() == expected


def test_counts_include_own_likes_and_are_truncated_to_the_top_items(monkeypatch):
    monkeypatch.setattr(like_counts, "MAX_COUNTED_ITEM_COUNT", 2)
    profiles = [encode_profile(items, [1, 1]) for items in ([0, 4], [2, 4], [0, 0])]
    encoded = RaggedArray.from_values(profiles, get_profile_schema(CATALOGUE))
    actual = like_counts.count_likes(np.array([2, 4], np.uint32), encoded)
    assert actual.tolist() == encode_profile([2, 4], [2, 3]).tolist()
