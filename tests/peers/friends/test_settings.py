import pytest

from whofriends.protocol.base.errors import BadInput


@pytest.mark.parametrize(
    ("protocol", "overrides", "message"),
    [
        ({"polls": 5}, {}, "protocol.polls: has no effect"),
        ({"discovery": "sample"}, {}, "protocol.polls: is required"),
        ({"discovery": "sample", "polls": 21}, {}, "21 exceeds the number of other peers, 20"),
        ({"contacts": 5}, {}, "protocol.contacts: has no effect"),
        ({"rounds": 5}, {}, "protocol.rounds: has no effect"),
        ({"socialness": "known"}, {}, "protocol.socialness: has no effect"),
        ({"refine": "sharp", "threshold": 3}, {}, "protocol.threshold: has no effect"),
        ({"refine": "witness", "candidates": "everyone"}, {}, "protocol.candidates: has no"),
        ({"refresh": "1min"}, {}, "needs a duration"),
        ({"refresh": "0s"}, {"duration": "1min"}, "above zero"),
        ({"refresh": "2min"}, {"duration": "1min"}, "below the duration, 1min"),
        ({"kind": "vicinity", "shuffled": 21}, {}, "protocol.shuffled: cannot exceed"),
        ({"kind": "vicinity", "period": "0s"}, {}, "protocol.period"),
    ],
)
def test_invalid_keys_are_rejected(run_ring, protocol, overrides, message):
    with pytest.raises(BadInput, match=message):
        run_ring(21, 4, 2, overrides, **protocol)
