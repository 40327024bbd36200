import numpy as np

from whofriends.protocol.billboard.risk import rank_risky_objects


def draw_votes(rng, vote_count, like_rates):
    likes = rng.binomial(vote_count, like_rates)
    return np.column_stack((vote_count - likes, likes)).ravel()


def test_objects_that_divide_the_population_rank_first():
    rng, like_rates = np.random.default_rng(1), np.where(np.arange(1000) < 50, 0.3, 0.005)
    votes = draw_votes(rng, 12, like_rates)
    objects = rank_risky_objects(votes, votes + draw_votes(rng, 48, like_rates))
    assert set(objects[:50]) == set(range(50))


def test_no_object_is_risky_if_other_users_grade_independently():
    rng = np.random.default_rng(2)
    votes = draw_votes(rng, 12, rng.choice([0.01, 0.99], 1000))
    assert not len(rank_risky_objects(votes, votes + draw_votes(rng, 48, rng.random(1000))))
