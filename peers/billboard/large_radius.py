"""LARGE_RADIUS of Alon et al., reconstructed: it was not checked against its paper."""

import numpy as np

from whofriends.peers.billboard.exact import merge_blocks
from whofriends.peers.billboard.small_radius import (
    POPULARITY_DIVISOR,
    run_small_radius,
    run_small_radius_on_levels,
)
from whofriends.peers.billboard.user import User
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import GRADE_DTYPE, pack_bits, unpack_bits
from whofriends.protocol.billboard.blocks import compute_tree_depth
from whofriends.protocol.billboard.coalesce import GroupCandidates, coalesce_groups
from whofriends.protocol.billboard.constants import (
    ModelParameters,
    compute_e_density,
    compute_small_radius_constants,
)
from whofriends.protocol.billboard.object_groups import (
    ObjectGroups,
    draw_group_levels,
    draw_groups,
    draw_index_levels,
)
from whofriends.protocol.billboard.rival_constants import compute_large_radius_constants

_NOT_SELECTED = -1


async def run_large_radius(user: User, known: ModelParameters) -> Array:
    """Run LARGE_RADIUS, and return a packed estimate. With one group, that is SMALL_RADIUS.

    Each group of objects is reconstructed by its own users, whose outputs are coalesced into a few
    candidates. E then finds which candidate of each group is the user's.
    """
    board, constants = user.board, compute_large_radius_constants(known)
    if constants.group_count == 1:
        return await run_small_radius(user, known)

    groups = board.draw(draw_groups, known.users, known.objects, constants.group_count)
    in_group = known._replace(popularity=known.popularity / 2, distance=constants.group_distance)
    board.post(await _reconstruct_own_group(user, groups, in_group))
    page = await board.close("coalesce")
    candidates = board.tally(coalesce_groups, page, groups, in_group.popularity, constants.radius)

    indices = await _find_candidate_indices(user, candidates, known, constants.max_mismatches)
    estimate = np.empty(known.objects, GRADE_DTYPE)
    for objects, vectors, index in zip(
        candidates.objects, candidates.vectors, indices, strict=True
    ):
        # A Byzantine user's index may be out of range. UNKNOWN becomes 0.
        estimate[objects] = vectors[index % len(vectors)] & 1
    return pack_bits(estimate)


async def _reconstruct_own_group(user: User, groups: ObjectGroups, known: ModelParameters) -> Array:
    """Run SMALL_RADIUS in all groups in parallel. Return the grades of the user's own group."""
    repetitions, part_count, density = compute_small_radius_constants(known, "practical")
    popularity = known.popularity / POPULARITY_DIVISOR
    depth = compute_tree_depth(known.users // groups.group_count, popularity, density)
    levels = user.board.draw(draw_group_levels, groups, part_count, repetitions, depth)
    estimate = await run_small_radius_on_levels(user, levels, known)
    return unpack_bits(estimate, known.objects)[groups.get_objects(groups.by_user[user.id])]


async def _find_candidate_indices(
    user: User, candidates: GroupCandidates, known: ModelParameters, max_mismatches: int
) -> Array:
    """Run E with each group as one object, and return the index of each group's candidate."""
    group_count, bit_count = len(candidates.vectors), candidates.index_bit_count
    selected = np.full(group_count, _NOT_SELECTED)

    def probe_index_bits(bits: Array) -> Array:
        for group in (bits // bit_count).tolist():
            if selected[group] == _NOT_SELECTED:
                objects, vectors = candidates.objects[group], candidates.vectors[group]
                selected[group] = _select_candidate(user, objects, vectors, max_mismatches)
        return (selected[bits // bit_count] >> (bits % bit_count) & 1).astype(GRADE_DTYPE)

    density = compute_e_density(known, "practical")
    depth = compute_tree_depth(known.users, known.popularity, density)
    levels = user.board.draw(draw_index_levels, group_count, bit_count, known.users, depth)
    estimate = await merge_blocks(user, levels, known.popularity, probe_index_bits)
    bits = unpack_bits(estimate, group_count * bit_count).reshape(group_count, bit_count)
    return np.where(selected == _NOT_SELECTED, bits @ (1 << np.arange(bit_count)), selected)


def _select_candidate(user: User, objects: Array, vectors: Array, max_mismatches: int) -> int:
    """Run bounded selection among `vectors`, ignoring UNKNOWN grades. Return the winner's index."""
    mismatches, is_unprobed = np.zeros(len(vectors), np.int64), np.ones(len(objects), bool)
    while True:
        is_remaining = mismatches <= max_mismatches
        remaining = vectors[is_remaining]
        is_disputed = is_unprobed & (remaining == 0).any(axis=0) & (remaining == 1).any(axis=0)
        if not is_disputed.any():
            return int(mismatches.argmin())
        # No candidate can be eliminated before the last probe of this batch.
        batch = np.flatnonzero(is_disputed)[: max_mismatches + 1 - mismatches[is_remaining].max()]
        is_unprobed[batch] = False
        is_mismatch = remaining[:, batch] ^ user.probe(objects[batch]) == 1
        mismatches[is_remaining] += is_mismatch.sum(axis=1)
