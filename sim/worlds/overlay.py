"""Metrics and tables of the overlay: the graph that the peers' outputs form."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE, NO_PEERS, PeerIds
from whofriends.protocol.base.jit import jit_inline, jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.sim.worlds.base import Columns, PeerMasks, World
from whofriends.sim.worlds.links import iterate_links

MAX_SAMPLED_PEERS = 300


def build_link_table(world: World, outputs: Sequence[Any], peers: PeerIds) -> Columns:
    """Return the columns `peer` and `neighbour`, with one row for each link of `peers`."""
    sources, targets = [NO_PEERS], [NO_PEERS]
    for batch, links, bounds in iterate_links(world, outputs, peers):
        sources.append(np.repeat(batch, np.diff(bounds)))
        targets.append(links)
    return {"peer": np.concatenate(sources), "neighbour": np.concatenate(targets)}


def build_overlay_sample(
    world: World, stage_outputs: Mapping[str, Sequence[Any]], peers: PeerIds | None = None
) -> Columns | None:
    """Return the links of `peers`, by default some nearby ones, at each stage; None if none.

    Where the world defines ideal links, they are added as the stage "ideal".
    """
    if peers is None:
        peers = world.select_nearby_peers(MAX_SAMPLED_PEERS)
    peers = np.sort(peers).astype(ID_DTYPE)
    tables = {
        stage: build_link_table(world, outputs, peers) for stage, outputs in stage_outputs.items()
    }
    if not any(len(table["peer"]) for table in tables.values()):
        return None
    ideal_links = {peer: world.get_ideal_links(peer) for peer in peers.tolist()}
    if all(links is not None for links in ideal_links.values()):
        tables["ideal"] = build_link_table(world, ideal_links, peers)  # type: ignore[arg-type]
    return concatenate_stage_tables(tables)


def concatenate_stage_tables(tables: Mapping[str, Columns]) -> Columns:
    """Return the rows of all `tables`, with each table's key in a new column `stage`."""
    names = list(next(iter(tables.values())))
    stages = [stage for stage, table in tables.items() for _ in table[names[0]]]
    columns = {name: np.concatenate([table[name] for table in tables.values()]) for name in names}
    return {"stage": stages, **columns}


def compute_overlay_metrics(
    world: World, outputs: Sequence[Any], masks: PeerMasks
) -> dict[str, Any]:
    """Return weakly connected components and in-degrees among the scored peers.

    The result is empty if those peers have no links.
    """
    scored, order = masks.scored, world.get_locality_order()
    parents, in_degrees = np.arange(world.size, dtype=ID_DTYPE), np.zeros(world.size, ID_DTYPE)
    for batch, links, bounds in iterate_links(world, outputs, order[scored[order]]):
        _merge_components(batch, links, bounds, scored, parents, in_degrees)
    if not in_degrees.any():
        return {}
    while not np.array_equal(parents, grandparents := parents[parents]):
        parents = grandparents
    component_sizes, in_degrees = np.bincount(parents[scored]), in_degrees[scored]
    return {
        "overlay.components": int(np.count_nonzero(component_sizes)),
        "overlay.largest_component": float(component_sizes.max() / len(in_degrees)),
        "overlay.in_degree.mean": float(in_degrees.mean()),
        "overlay.in_degree.deviation": float(in_degrees.std()),
        "overlay.in_degree.min": int(in_degrees.min()),
        "overlay.in_degree.max": int(in_degrees.max()),
    }


@jit_inline
def _find_root(parents: Array, peer: int) -> int:
    while parents[peer] != peer:
        parents[peer] = parents[parents[peer]]
        peer = parents[peer]
    return peer


@jit_no_alloc
def _merge_components(
    peers: Array, links: Array, bounds: Array, scored: Array, parents: Array, in_degrees: Array
) -> None:
    """Add the links of `peers` to the union-find forest `parents` and to `in_degrees`."""
    for index in range(len(peers)):
        root = _find_root(parents, peers[index])
        for link in links[bounds[index] : bounds[index + 1]]:
            target = np.uint32(link)  # an unsigned index needs no wraparound check
            in_degrees[target] += 1
            if parents[target] != root and scored[target]:
                target_root = _find_root(parents, link)
                root, merged_root = min(root, target_root), max(root, target_root)
                parents[merged_root] = parents[target] = root
