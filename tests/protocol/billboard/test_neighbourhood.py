import numpy as np
import pytest

from whofriends.protocol.billboard.neighbourhood import ClusterSize, find_neighbourhood
from whofriends.protocol.billboard.page import Page
from whofriends.protocol.billboard.posts import Post
from whofriends.protocol.billboard.vote_state import create_vote_state, extend_sample


@pytest.mark.parametrize(
    ("histogram", "size", "is_cluster"),
    [
        pytest.param({0: 30, 1: 10, 6: 40}, 40, True, id="stops at the gap"),
        pytest.param({0: 45, 1: 20, 2: 20}, 85, True, id="nearer users displace nobody"),
        pytest.param(dict.fromkeys(range(10), 40), 120, True, id="capped at radius 2"),
        pytest.param({0: 1, 13: 30, 14: 60}, 31, False, id="esoteric user"),
    ],
)
def test_neighbourhood_follows_the_distance_histogram(histogram, size, is_cluster):
    distances = np.repeat(list(histogram), list(histogram.values()))
    posts = {
        user: Post.from_vector(0, np.arange(32) < distance)
        for user, distance in enumerate(distances)
    }
    state = create_vote_state(len(distances) + 1, 32)  # The last user does not post.
    page = Page.from_posts(posts, state.by_user)
    state = extend_sample(state, page, np.arange(32, dtype=np.int32))
    neighbourhood = find_neighbourhood(state, np.zeros(32, np.uint8), ClusterSize(40, 40))
    assert (neighbourhood.size, neighbourhood.is_cluster) == (size, is_cluster)
    assert np.count_nonzero(neighbourhood.distances <= neighbourhood.radius) == size
