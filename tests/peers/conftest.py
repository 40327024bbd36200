import pytest

import whofriends


@pytest.fixture(scope="session")
def run_ring():
    """Run on a ring. Keywords are `[protocol]` keys, and `overrides` has other dotted keys."""

    def run_scenario(peers, spread, resolution, overrides=None, **protocol):
        world = {"kind": "ring", "peers": peers, "spread": spread, "resolution": resolution}
        scenario = {"seed": 1, "world": world, "protocol": {"kind": "friends"} | protocol}
        return whofriends.run(scenario, set=overrides or {})

    return run_scenario


@pytest.fixture(scope="session")
def run_ratings():
    """Run the friends protocol on small synthetic ratings. Keywords are top-level scenario keys."""

    def run_scenario(world=None, protocol=None, *, threads=None, **keys):
        scenario = {
            "seed": 1,
            "world": {"kind": "synthetic-ratings", "users": 60, "items": 150} | (world or {}),
            "protocol": {"kind": "friends"} | (protocol or {}),
        }
        return whofriends.run(scenario | keys, threads=threads)

    return run_scenario
