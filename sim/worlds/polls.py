"""Polls in a user's world: its `compare_peers`, with the scenario's noise applied."""

from collections import Counter
from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from whofriends.protocol.base.ids import ID_DTYPE, NO_PEERS, PeerIds
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.types import Array
from whofriends.sim.worlds.base import describe_value, freeze_array
from whofriends.sim.worlds.noise import NoiseSettings
from whofriends.sim.worlds.signatures import locate_function, requires_argument

POLL_NOISE_KEYS = ("false_positive", "false_negative")


@runtime_checkable
class ComparingWorld(Protocol):
    """A `World` that defines `compare_peers(peer, others)` or `(peer, others, random)`."""

    size: int
    seed: int
    noise: NoiseSettings
    fault_counts: Counter[str]

    @property
    def compare_peers(self) -> Callable[..., ArrayLike]: ...


class ComparisonPolls:
    """A `PollSource`. Its randomness depends on (seed, peer, draw), so all engines agree."""

    def __init__(self, world: ComparingWorld) -> None:
        self._world = world
        self._is_random = requires_argument(world.compare_peers, 3)

    def given(self, peer: int, draw: int) -> PeerIds:
        others = np.delete(np.arange(self._world.size, dtype=ID_DTYPE), peer)
        return self.filter_similar(peer, draw, others)

    def filter_similar(self, peer: int, draw: int, polled: PeerIds) -> PeerIds:
        if not len(polled):
            return NO_PEERS
        world, noise = self._world, self._world.noise
        is_similar = self._compare_peers(peer, draw, freeze_array(polled.view()))
        if noise.false_positive or noise.false_negative:
            error_rates = np.where(is_similar, noise.false_negative, noise.false_positive)
            is_wrong = create_rng(world.seed, "noise", peer, draw).random(len(polled)) < error_rates
            world.fault_counts["false_positive"] += int(np.count_nonzero(is_wrong & ~is_similar))
            world.fault_counts["false_negative"] += int(np.count_nonzero(is_wrong & is_similar))
            is_similar = is_similar ^ is_wrong
        return freeze_array(polled[is_similar])

    def _compare_peers(self, peer: int, draw: int, others: PeerIds) -> Array:
        compare = self._world.compare_peers
        extra = [create_rng(self._world.seed, "compare", peer, draw)] if self._is_random else []
        returned = compare(peer, others, *extra)
        is_similar = np.asarray(returned)
        if is_similar.dtype != bool or is_similar.shape != others.shape:
            raise TypeError(
                f"{locate_function(compare)} must return one bool for each of the "
                f"{len(others):,} peers in `others`, got {describe_value(returned)}"
            )
        return is_similar
