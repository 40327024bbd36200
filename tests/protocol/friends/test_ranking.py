"""The two rounds of `sharp` and `robust`, compared with plain Python."""

from collections import Counter

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE
from whofriends.protocol.base.ragged import RaggedArray, get_id_list_schema
from whofriends.protocol.friends.model import SetModel
from whofriends.protocol.friends.rank_agreement import select_neighbours
from whofriends.protocol.friends.vote_ranking import Ranking, get_link_list_schema, rank_by_votes

POPULATION, OWN_ID, RANKING_LENGTH = 300, 150, 64
MODEL = SetModel(
    POPULATION,
    near_count=40,
    set_size=40,
    self_overlap_ratio=0.5,
    median_friend_rank=0,
    max_density=1,
)


def to_ids(values):
    return np.array(list(values), ID_DTYPE)


def to_ragged(lists):
    return RaggedArray.from_values([to_ids(ids) for ids in lists], get_id_list_schema(POPULATION))


def sample_set(rng, centre):
    distances = np.abs(np.arange(POPULATION) - centre)
    return np.flatnonzero(rng.random(POPULATION) < np.exp(-distances / 20)).tolist()


def rank_peers(friends, lists, is_robust):
    return rank_by_votes(OWN_ID, to_ids(friends), to_ragged(lists), MODEL, is_robust).peers.tolist()


def test_link_list_schema_allows_each_peer_twice():
    values = [[1, 1, 2, 2], [1, 1, 1], [2, 1], [-1, 0], [0, POPULATION], []]
    lists = RaggedArray.from_values(values, get_link_list_schema(POPULATION))
    assert lists.lengths.tolist() == [4, 0, 0, 0, 0, 0]


def test_votes_are_weighted_by_squared_cosine():
    rng = np.random.default_rng(1)
    friends = sample_set(rng, OWN_ID)
    lists = [sample_set(rng, friend) for friend in friends]
    votes = Counter()
    for members in lists:
        votes.update(dict.fromkeys(members, len({*friends} & {*members}) ** 2 / len(members)))
    del votes[OWN_ID]
    actual = [votes[peer] for peer in rank_peers(friends, lists, is_robust=False)]
    assert np.allclose(actual, sorted(votes.values(), reverse=True)[:RANKING_LENGTH])


def test_robust_weights_merge_copies_and_ignore_mirrors():
    rng = np.random.default_rng(2)
    friends = sample_set(rng, OWN_ID)
    honest = [sample_set(rng, friend) for friend in friends]
    copy, mirror = [*friends[::2], *range(20)], [*friends, 299]
    attacked = honest + [copy] * 12 + [mirror] * 8
    assert {0, 299} <= {*rank_peers(friends, attacked, is_robust=False)}
    assert not {0, 299} & {*rank_peers(friends, attacked, is_robust=True)}
    one_copy, many_copies = (rank_peers(friends, honest + [copy] * n, True) for n in (1, 12))
    assert one_copy == many_copies


def test_robust_selection_bounds_the_effect_of_a_forged_ranking():
    def get_true_ranking(peer):
        others = {*range(POPULATION)} - {peer}
        return sorted(others, key=lambda other: abs(other - peer))[:RANKING_LENGTH]

    ranking, attacker, silent_peer = get_true_ranking(OWN_ID), 181, 152
    senders = sorted({*ranking} - {silent_peer})
    forged = [peer for peer in ranking if peer != attacker]
    replies = to_ragged([forged if v == attacker else get_true_ranking(v) for v in senders])
    arguments = to_ids(range(120, 181, 2)), Ranking(to_ids(ranking), 0), to_ids(senders), replies
    sharp, robust = (
        set(select_neighbours(*arguments, MODEL, is_robust).tolist()) for is_robust in (False, True)
    )
    assert attacker in sharp - robust
    assert silent_peer in sharp & robust
    assert len(robust ^ {*ranking[:40]}) <= 2
