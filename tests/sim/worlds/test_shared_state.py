"""Peers, attacks and score functions share one world, so they must not be able to modify it."""

import numpy as np
import pytest

import whofriends
from whofriends.protocol.base.errors import RunFailed

POINTS = np.random.default_rng(0).uniform(0, 10, (49, 2))
GEOMETRY = {"spread": 3, "resolution": 2, "socialness": [0.5, 1.0]}
SETS_WORLDS = [
    {"kind": "ring", "peers": 49, **GEOMETRY},
    {"kind": "torus", "peers": 49, **GEOMETRY},
    {"kind": "points", "path": POINTS, **GEOMETRY},
]


def build_world(world_table):
    worlds = []

    async def do_nothing(peer):
        pass

    def capture_world(outputs, world):
        worlds.append(world)
        return 0

    whofriends.run({"world": world_table}, protocol=do_nothing, score=capture_world)
    return worlds[-1]


def assert_read_only_or_copied(get_arrays):
    for first, second in zip(get_arrays(), get_arrays(), strict=True):
        assert not first.flags.writeable or not np.shares_memory(first, second)


@pytest.mark.parametrize("world_table", SETS_WORLDS, ids=lambda table: table["kind"])
def test_sets_world_returns_read_only_arrays_or_copies(world_table):
    world = build_world(world_table)
    assert_read_only_or_copied(
        lambda: [
            world.known.socialness,
            world.given(3, 0),
            world.initial(3),
            world.nearest(3, 5),
            world.distances(3, np.arange(5)),
            world.get_locality_order(),
            world.space.points,
            *world.get_peer_columns().values(),
        ]
    )
    assert POINTS.flags.writeable


def test_ratings_world_returns_read_only_arrays_or_copies():
    world = build_world({"kind": "synthetic-ratings", "users": 20, "items": 40})
    assert_read_only_or_copied(
        lambda: [
            *world.own(3),
            *world.train,
            *world.data.train,
            *world.data.test,
            *world.queries.rows,
            *world.get_peer_columns().values(),
        ]
    )


def test_writing_to_a_known_array_fails_at_the_users_line():
    async def scale_socialness(peer):
        socialness = peer.known.socialness
        socialness *= 0.1

    with pytest.raises(RunFailed, match=r"(?s)read-only.*socialness \*= 0.1"):
        whofriends.run({"world": SETS_WORLDS[0]}, protocol=scale_socialness)
