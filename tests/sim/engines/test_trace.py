import pytest

import whofriends
from whofriends import BadInput

SCENARIO = {"world": {"kind": "plain", "peers": 100}, "partition": [{"peers": [2]}]}


async def ask_everyone(peer):
    peer.publish("id", peer.id)
    if peer.id == 0:
        await peer.ask(peer.everyone, "id", retries=0)


@pytest.mark.parametrize("engine", ["simpy", "simpy-exact"])
def test_trace_lists_the_messages_of_each_traced_peer(engine):
    result = whofriends.run(SCENARIO | {"trace": [1, 2]}, protocol=ask_everyone, engine=engine)
    columns = "time_ms", "event", "kind", "sender", "receiver", "value"
    assert result.table("trace").select(columns).rows() == [
        (0, "sent", "request", 0, 1, "None"),
        (0, "sent", "request", 0, 2, "None"),
        (0, "lost: partition", "request", 0, 2, "None"),
        (50, "delivered", "request", 0, 1, "None"),
        (50, "sent", "reply", 1, 0, "1"),
        (100, "delivered", "reply", 1, 0, "1"),
    ]


@pytest.mark.parametrize(
    ("trace", "engine", "cause"), [(100, "simpy", "no peer 100"), (1, "mqtt", "cannot trace")]
)
def test_impossible_trace_is_rejected(trace, engine, cause):
    with pytest.raises(BadInput, match=f"trace: .*{cause}"):
        whofriends.run(SCENARIO | {"trace": trace}, protocol=ask_everyone, engine=engine)
