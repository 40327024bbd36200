import pytest

import whofriends

WORLD = {"kind": "planted", "peers": 8, "objects": 20, "popularity": 0.5, "distance": 0}


@pytest.fixture
def run_program():
    """Run a program on 8 users and 20 objects. Return (its value for each user, the result).

    The values are not outputs, so they need not be grades.
    """

    def run(program, **tables):
        values = [None] * WORLD["peers"]

        async def store_value(peer):
            values[peer.id] = await program(peer)

        result = whofriends.run({"world": WORLD, "protocol": {"kind": store_value}, **tables})
        return values, result

    return run
