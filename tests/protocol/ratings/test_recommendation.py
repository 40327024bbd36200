import numpy as np
import pytest

from whofriends.protocol.base.ids import ID_DTYPE
from whofriends.protocol.ratings.recommendation import (
    EMPTY_SHORTLIST,
    RecommenderConfig,
    update_shortlist,
)


@pytest.mark.parametrize("rounds", [1, 4])
def test_incremental_shortlist_equals_the_overall_top_k(create_poll_data, generate_ratings, rounds):
    data = create_poll_data(generate_ratings(81, 60))
    config, shortlist = (
        RecommenderConfig(data.catalogue, "common", "regression", True),
        EMPTY_SHORTLIST,
    )
    for senders in np.split(np.random.default_rng(1).permutation(80).astype(ID_DTYPE), rounds):
        shortlist = update_shortlist(
            shortlist, data.own, senders, data.encoded.take(senders), config, 15
        )
    common = (~np.isnan(data.other_rows + data.own_row)).sum(axis=1)
    assert shortlist.peers.tolist() == sorted(range(80), key=lambda user: -common[user])[:15]
