"""Accuracy of friend sets: ρ and τ (eq. 3 and 4), and link probability by distance."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE
from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.sim.worlds.base import Columns, PeerMasks, Score, World, compute_defined_mean
from whofriends.sim.worlds.links import iterate_links
from whofriends.sim.worlds.sets.space import Space, compute_squared_distance

# Columns of the link counts.
_NEAR, _FAR, _STALE, _TO_BYZANTINE, _TOTAL = _COUNT_COLUMNS = range(5)
# States of a link's target.
_HONEST, _BYZANTINE, _OFFLINE = range(3)
_MAX_SAMPLED_PAIRS = 5_000_000
_MAX_SAMPLED_PEERS = 2000


def score_links(world: World, space: Space, outputs: Sequence[Any], masks: PeerMasks) -> Score:
    """Return the `accuracy` metrics, or no metrics if no peer has an output.

    ρ counts links to honest, online peers within Δ. τ counts links to online peers beyond Δ,
    Byzantine ones included. A peer without an output has no links.
    """
    scored, order = masks.scored, world.get_locality_order()
    if not any(isinstance(output, np.ndarray | list) for output in outputs):
        return Score({}, {})
    states = np.where(masks.online, np.where(masks.honest, _HONEST, _BYZANTINE), _OFFLINE)
    states = states.astype(np.uint8)
    counts = np.zeros((world.size, len(_COUNT_COLUMNS)), np.int32)
    for peers, links, bounds in iterate_links(world, outputs, order[scored[order]]):
        _count_links(
            peers, links, bounds, space.points, space.periods, space.resolution**2, states, counts
        )

    def divide_counts(column: int, totals: Array | int) -> Array:
        return np.where(scored & (totals > 0), counts[:, column] / np.maximum(totals, 1), np.nan)

    near_counts = space.count_near(np.ones(world.size, bool))
    rho = divide_counts(_NEAR, near_counts if scored.all() else space.count_near(scored))
    tau = divide_counts(_FAR, near_counts)
    per_peer = {
        "rho": rho,
        "tau": tau,
        "error": 1 - rho + tau,
        "stale": divide_counts(_STALE, near_counts),
        "liars": divide_counts(_TO_BYZANTINE, 1),
        "links": divide_counts(_TOTAL, 1),
    }
    means = {name: compute_defined_mean(column) for name, column in per_peer.items()}
    means["error"] = 1 - means["rho"] + means["tau"]
    return Score({f"accuracy.{name}": mean for name, mean in means.items()}, per_peer)


@jit_no_alloc
def _count_links(
    peers: Array,
    links: Array,
    bounds: Array,
    points: Array,
    periods: Array,
    squared_resolution: float,
    states: Array,
    counts: Array,
) -> None:
    for index in range(len(peers)):
        peer = np.uint32(peers[index])
        near_count = far_count = stale_count = byzantine_count = 0
        for link in links[bounds[index] : bounds[index + 1]]:
            target = np.uint32(link)
            is_near = compute_squared_distance(points, periods, peer, target) <= squared_resolution
            state = states[target]
            near_count += is_near & (state == _HONEST)
            far_count += (not is_near) & (state != _OFFLINE)
            stale_count += state == _OFFLINE
            byzantine_count += state == _BYZANTINE
        row = counts[peer]
        row[_NEAR], row[_FAR], row[_STALE] = near_count, far_count, stale_count
        row[_TO_BYZANTINE], row[_TOTAL] = byzantine_count, bounds[index + 1] - bounds[index]


def estimate_link_probabilities(
    world: World, space: Space, outputs: Sequence[Any], masks: PeerMasks
) -> Columns | None:
    """Return the probability of a link to an online peer by distance, from a sample of peers.

    Return None if the sampled peers have no links.
    """
    scored = np.flatnonzero(masks.scored).astype(ID_DTYPE)
    if not len(scored):
        return None
    sample = scored[:: math.ceil(len(scored) / _MAX_SAMPLED_PEERS)]
    # One bin ends at exactly Δ, and on a ring the bins end at integer distances.
    near_bin_count = min(25, int(space.resolution)) if space.resolution >= 1 else 25
    bin_width = space.resolution / near_bin_count
    bin_count = min(400, max(3 * near_bin_count, round(2 * space.spread / bin_width)))

    def count_by_bin(peer: int, ids: Array) -> Array:
        bins = np.ceil(space.compute_distances(peer, ids) / bin_width - 1e-9).clip(1, bin_count + 1)
        return np.bincount(bins.astype(int), minlength=bin_count + 2)[1:-1]

    link_counts = np.zeros(bin_count)
    for peers, links, bounds in iterate_links(world, outputs, sample):
        for peer, start, end in zip(peers.tolist(), bounds[:-1], bounds[1:], strict=True):
            targets = links[start:end]
            link_counts += count_by_bin(peer, targets[masks.online[targets]])
    if not link_counts.any():
        return None
    subsample = sample[:: math.ceil(len(sample) * world.size / _MAX_SAMPLED_PAIRS)].tolist()
    online = np.flatnonzero(masks.online)
    pairs_per_peer = np.mean([count_by_bin(peer, online[online != peer]) for peer in subsample], 0)
    has_pairs = pairs_per_peer > 0
    bins = np.arange(1, bin_count + 1)[has_pairs]
    probabilities = link_counts[has_pairs] / (len(sample) * pairs_per_peer[has_pairs])
    return {
        "distance": bins * bin_width,
        "chance": probabilities.clip(max=1),
        "ideal": (bins <= near_bin_count).astype(float),
    }
