"""The `malformed` attack, which tests that honest peers validate what they receive."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np

from whofriends.peers.api.attack import Attack, AttackSettings, PerPeerReplies, Request, View
from whofriends.peers.attacks.generic.one_way import OneWayAttack
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.rng import derive_key
from whofriends.protocol.base.settings import describe_key

Flaw = Literal["wrong-type", "unknown-ids", "repeated-ids", "huge"]
_HUGE_LENGTH = 20_000


def _create_malformed_values(population: int) -> dict[Flaw, list[object]]:
    last_id, limits = population - 1, np.iinfo(ID_DTYPE)
    return {
        "wrong-type": [
            None,
            True,
            -1,
            float("nan"),
            "friends",
            b"\xff",
            {"friends": [0]},
            [[0], [1]],
            [0, "1"],
            [None, None],
            [0.5, 1.5],
            np.array([0.5, np.inf]),
            np.zeros((2, 2), ID_DTYPE),
            np.array(1),
            np.ones(3, bool),
        ],
        "unknown-ids": [
            np.array([0, population], ID_DTYPE),
            np.array([-1, last_id], ID_DTYPE),
            np.array([limits.max, 0, limits.min], ID_DTYPE),
            np.array([0, 2**32 + 1]),
            [0, 2**64 - 1],
        ],
        "repeated-ids": [
            np.zeros(50, ID_DTYPE),
            np.array([last_id, 0, last_id], ID_DTYPE),
            [0, 1, 1],
        ],
        "huge": [
            # Well-formed, so that only a length limit rejects it.
            np.arange(min(population, _HUGE_LENGTH), dtype=ID_DTYPE),
            np.zeros(_HUGE_LENGTH, ID_DTYPE),
        ],
    }


class MalformedAttack(OneWayAttack):
    """Replace each reply and one-way message with a pseudorandom value that has one of `flaws`."""

    def __init__(self, view: View, flaws: tuple[Flaw, ...]) -> None:
        super().__init__(view)
        values_by_flaw = _create_malformed_values(view.population)
        self._values = [value for flaw in dict.fromkeys(flaws) for value in values_by_flaw[flaw]]
        for value in self._values:
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def forge_reply(self, request: Request) -> PerPeerReplies:
        offset = derive_key(self.view.key, request.asker, request.number)
        values = self._values
        return PerPeerReplies(
            values[(offset + attacker) % len(values)] for attacker in request.attackers.tolist()
        )

    def forge_messages(
        self, sender: int, number: int, victims: PeerIds
    ) -> Iterator[tuple[PeerIds, object]]:
        value_count = len(self._values)
        offset = derive_key(self.view.key, "one-way", sender, number) % value_count
        indices = (victims + offset) % value_count
        for index in np.unique(indices).tolist():
            yield victims[indices == index], self._values[index]


class MalformedSettings(AttackSettings, frozen=True, kw_only=True):
    """Reply, `send` and `tell` values of the wrong type, with invalid ids, or oversized."""

    flaws: Annotated[
        tuple[Flaw, ...],
        describe_key("The kinds of malformed values. By default, all.", min_length=1),
    ] = ("wrong-type", "unknown-ids", "repeated-ids", "huge")

    def create_attack(self, view: View) -> Attack:
        return MalformedAttack(view, self.flaws)
