import numpy as np
import pytest

from whofriends.protocol.billboard.bits import pack_bits
from whofriends.protocol.billboard.coalesce import coalesce_vectors


@pytest.mark.parametrize(
    ("posts", "radius", "expected"),
    [
        pytest.param(
            "00000001 00000000 11111111 11111110 01010101", 1, "00000000 11111110", id="outlier"
        ),
        pytest.param("00000000 00000000 00011111 00011111", 1, "000?????", id="merged"),
        pytest.param("00000000 00000000 00111111 00111111", 1, "00000000 00111111", id="distant"),
        pytest.param("00001111 11110000", 1, "00001111", id="none is popular"),
        pytest.param("", 1, "00000000", id="no posts"),
    ],
)
def test_coalesce_keeps_one_vector_per_popular_ball(posts, radius, expected):
    rows = pack_bits(np.array([list(post) for post in posts.split()], np.uint8).reshape(-1, 8))
    candidates = coalesce_vectors(rows, 8, 2, radius)
    assert ["".join("01?"[grade] for grade in row) for row in candidates] == expected.split()
