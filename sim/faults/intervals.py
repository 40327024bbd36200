"""Samples each peer's up and down intervals as an alternating renewal process."""

from itertools import count

import numpy as np

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.ids import ID_DTYPE
from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.rng import create_rng, derive_key, draw_uniform
from whofriends.protocol.base.settings import Duration
from whofriends.protocol.base.types import NEVER, Array
from whofriends.sim.faults.lifetimes import Lifetime
from whofriends.sim.network.liveness import Transitions

MAX_TRANSITIONS = 50_000_000


def sample_transitions(
    uptime: Lifetime,
    downtime: Lifetime | None,
    population: int,
    seed: int,
    horizon_ms: int,
) -> Transitions:
    """Return the state transitions up to `horizon_ms`. Without `downtime`, no peer rejoins.

    Raises `BadSetting` if more than `MAX_TRANSITIONS` are expected.
    """
    cycle_ms = uptime.mean + (downtime.mean if downtime else 0)
    if downtime and 2 * population * horizon_ms / cycle_ms > MAX_TRANSITIONS:
        cause = (
            f"peers would join or leave more than {MAX_TRANSITIONS:,} times in "
            f"{Duration(horizon_ms)}; set a shorter duration or longer mean intervals"
        )
        raise BadSetting("churn.uptime", cause)
    # The stationary state: each peer is at a random point of an interval that began before the run.
    rng = create_rng(seed, "churn")
    peers = np.arange(population, dtype=ID_DTYPE)
    is_up = rng.random(population) * cycle_ms < uptime.mean
    lengths_ms = uptime.mean * uptime.sample_length_biased(rng, population)
    if downtime:
        down_ms = downtime.mean * downtime.sample_length_biased(rng, population)
        lengths_ms = np.where(is_up, lengths_ms, down_ms)
    times_ms = _round_to_ticks(lengths_ms * (1 - rng.random(population)))
    batches = [Transitions(peers[~is_up], np.zeros(np.count_nonzero(~is_up), np.int64))]
    for step in count():
        is_due = times_ms <= horizon_ms
        peers, times_ms, is_up = peers[is_due], times_ms[is_due], ~is_up[is_due]
        batches.append(Transitions(peers, times_ms))
        if not downtime or not len(peers):
            break
        probabilities = np.empty(len(peers))
        _sample_probabilities(derive_key(seed, "churn", step), peers, probabilities)
        up_ms = uptime.mean * uptime.invert_survival(probabilities)
        down_ms = downtime.mean * downtime.invert_survival(probabilities)
        times_ms = times_ms + _round_to_ticks(np.where(is_up, up_ms, down_ms))
    return Transitions(*map(np.concatenate, zip(*batches, strict=True)))


def _round_to_ticks(lengths_ms: Array) -> Array:
    return np.clip(np.rint(lengths_ms), 1, NEVER // 2).astype(np.int64)


@jit_no_alloc
def _sample_probabilities(key: int, peers: Array, probabilities: Array) -> None:
    for index in range(len(peers)):
        probabilities[index] = 1 - draw_uniform(key, peers[index])
