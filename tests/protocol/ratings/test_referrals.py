import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE, NO_PEERS
from whofriends.protocol.base.ragged import RaggedArray, get_id_list_schema
from whofriends.protocol.ratings.referrals import select_referrals


def test_referrals_are_ranked_by_borda_count():
    shortlists = RaggedArray.from_values(
        [[7, 2, 5], [4, 2, 7], [1, 5, 6, 9], "malformed"], get_id_list_schema(10)
    )
    assert select_referrals(shortlists, 3, np.array([1], ID_DTYPE), 9, 10).tolist() == [
        2,
        7,
        4,
        5,
        6,
    ]
    assert select_referrals(shortlists, 3, np.array([2], ID_DTYPE), 1, 10).tolist() == [7]


def test_no_shortlists_give_no_referrals():
    assert (
        len(
            select_referrals(
                RaggedArray.from_values([], get_id_list_schema(10)), 3, NO_PEERS, 5, 10
            )
        )
        == 0
    )
