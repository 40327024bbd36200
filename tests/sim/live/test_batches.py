from collections import Counter

import msgspec
import pytest

from whofriends.protocol.wire.frames import Batch, WireMessage
from whofriends.sim.live.batches import BatchDecoder
from whofriends.sim.network.traffic import Traffic
from whofriends.sim.runtime.topics import TopicTable

OWNERS = [0, 0, 1, 1]
VALID_ROW = WireMessage(0, 50, 0, 2, 1, 0, 0, 0, 0, 0, 0)


def create_decoder(counts, rows=(), posts=(), nat_mappings=()):
    batch = Batch(["t"], [b"\x07", b"\xc1"], rows, posts, nat_mappings)
    return BatchDecoder(batch, 0, OWNERS, counts)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"initiator": 3}, "forged"),
        ({"initiator": 99}, "forged"),
        ({"kind": 2, "leg": 2}, "forged"),  # a reply comes from its target
        ({"target": 1}, "garbage"),
        ({"target": 99}, "garbage"),
        ({"topic": 1}, "garbage"),
        ({"value": 1}, "garbage"),
        ({"value": 2}, "garbage"),
        ({"epoch": 1}, "garbage"),
        ({"kind": 1, "leg": 4}, "garbage"),
        ({"arrival_ms": 10}, "replayed"),
    ],
)
def test_invalid_message_is_dropped_and_the_others_are_kept(change, reason):
    counts = Counter()
    decoder = create_decoder(counts, [msgspec.structs.replace(VALID_ROW, **change), VALID_ROW])
    (envelope,) = decoder.decode_envelopes(1, TopicTable(Traffic(4)), 10, 1)
    assert (envelope.arrival_ms, envelope.sender, envelope.peer, envelope.payload) == (
        50,
        0,
        2,
        7,
    )
    assert counts == {f"dropped.{reason}": 1}


def test_posts_and_nat_mappings_are_checked_against_the_assignment():
    counts = Counter()
    decoder = create_decoder(counts, [], [(1, 0), (2, 0)], [(0, 5, [2, 99]), (3, 5, [2])])
    assert list(decoder.decode_posts()) == [(1, 7)]
    assert list(decoder.decode_nat_mappings()) == [(0, 5, [2])]
    assert counts == {"dropped.forged": 2}
