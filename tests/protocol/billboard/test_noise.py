import numpy as np
import pytest

from whofriends.protocol.billboard.claims import Claims
from whofriends.protocol.billboard.noise import MAX_LEAD, compute_required_lead
from whofriends.protocol.billboard.page import Page
from whofriends.protocol.billboard.posts import Post


# 1000 × 2p(1 − p) mismatches for p = 0.01, 0.05 and 0.1, where (p / (1 − p))^lead ≤ 0.0005.
@pytest.mark.parametrize(
    ("mismatch_count", "expected_lead"), [(0, 1), (20, 2), (95, 3), (180, 4), (1000, MAX_LEAD)]
)
def test_lead_follows_the_reported_mismatches(mismatch_count, expected_lead):
    reports = (np.arange(1000) < mismatch_count).reshape(100, 10)
    posts = {user: Post.from_vector(0, report) for user, report in enumerate(reports)}
    page = Page.from_posts(posts, Claims.from_posts({}, 300, 1))  # 200 users do not post.
    assert compute_required_lead(page, 10) == expected_lead
