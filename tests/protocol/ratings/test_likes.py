import numpy as np
import pytest

from whofriends.protocol.ratings import likes
from whofriends.protocol.ratings.recommendation import RecommenderConfig, compute_recommendation
from whofriends.protocol.ratings.similarity import compute_similarities

nan = np.nan


@pytest.fixture
def create_likes(create_poll_data):
    return lambda is_liked: create_poll_data(np.where(is_liked, 1.0, nan), 1.0, 1.0)


def test_ridge_matches_a_direct_solution(create_likes):
    rng = np.random.default_rng(0)
    is_liked, trust = rng.random((60, 80)) < 0.3, rng.uniform(0.2, 1, 59)
    data, friends = create_likes(is_liked), is_liked[1:].astype(float)
    sizes = friends.sum(axis=1) + 3
    penalties = likes.RIDGE_PENALTY * (sizes / sizes.mean()) ** likes.RIDGE_SIZE_EXPONENT / trust
    expected = np.linalg.solve(friends @ friends.T + np.diag(penalties), friends @ is_liked[0])
    assert likes.solve_ridge(data.own, data.profiles, trust, 80) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("has_clusters", [False, True])
def test_vote_share_is_significant_only_with_clusters(create_likes, has_clusters):
    is_same_cluster = (np.arange(200) % 5)[:, None] == np.arange(100) % 5
    probabilities = np.where(is_same_cluster, 0.5, 0.0) if has_clusters else 0.1
    is_liked = np.random.default_rng(1).random((200, 100)) < probabilities
    data = create_likes(is_liked)
    coefficients = likes.solve_ridge(data.own, data.profiles, np.ones(199), 100)
    like_counts = is_liked[1:].sum(axis=0)
    share, gain = likes.fit_vote_share(data.own.items, data.profiles, coefficients, like_counts)
    assert share > 0.9 if has_clusters else share < 0.2
    assert (gain > likes.MIN_GAIN) == likes.is_clustered(data.profiles, like_counts) == has_clusters


def test_adamic_adar_weights_rare_items_more(create_likes):
    data = create_likes([[1, 1, 0], [1, 0, 1], [1, 1, 0], [1, 0, 0], [0, 0, 1]])
    actual = compute_similarities(
        "adamic-adar", data.own, data.profiles, np.array([1, 2, 1, 0]), data.catalogue
    )
    common, rare = 1 / np.log(4), 1 / np.log(2)
    assert actual == pytest.approx([common, common + rare, common, 0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("is_liked", "expected"),
    [
        ([[0, 0], [1, 1], [1, 0]], [2 / 3, 1 / 3]),
        ([[1, 0]], [0]),
        ([[1, 0], [0, 0]], [0]),
        ([[1, 0], [1, 1]], [0.5]),
        ([[1] * 20 + [0]] + [[1] * 21] * 3, [1 / 21]),
    ],
    ids=["no likes", "no replies", "empty replies", "one friend", "all copies"],
)
def test_degenerate_inputs_give_popularity(create_likes, is_liked, expected):
    data = create_likes(is_liked)
    config = RecommenderConfig(data.catalogue, "adamic-adar", "regression", has_guard=True)
    senders = np.arange(len(is_liked) - 1, dtype=np.int32)
    actual = compute_recommendation(data.own, senders, data.encoded, config, 30).predictions
    assert actual == pytest.approx(expected)
