import pytest

import whofriends


@pytest.fixture
def run_planted():
    """Run a protocol, given by name or as a function, on a small planted world."""

    def run(kind, *, seed=1, protocol=None, world=None, **tables):
        defaults = {"peers": 512, "objects": 512, "popularity": 0.25, "distance": 8}
        scenario = {
            "world": {"kind": "planted", **defaults, **(world or {})},
            "protocol": {"kind": kind, **(protocol or {})},
        }
        return whofriends.run(scenario | tables, seed=seed)

    return run


@pytest.fixture
def run_matrix():
    """Run a protocol on a matrix of grades."""

    def run(kind, matrix, popularity, distance, *, seed=1, **protocol):
        world = {"kind": "matrix", "path": matrix, "popularity": popularity, "distance": distance}
        return whofriends.run({"world": world, "protocol": {"kind": kind, **protocol}}, seed=seed)

    return run
