"""SMALL_RADIUS of Alon et al., the baseline for Algorithm S, reconstructed from its outline."""

import numpy as np

from whofriends.peers.billboard.exact import merge_blocks
from whofriends.peers.billboard.select import select_candidates
from whofriends.peers.billboard.user import User
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import create_bit_vector, unpack_bits
from whofriends.protocol.billboard.blocks import BlockLevel, compute_tree_depth, draw_block_levels
from whofriends.protocol.billboard.candidates import Candidates, find_popular_vectors
from whofriends.protocol.billboard.constants import (
    ConstantSet,
    ModelParameters,
    compute_small_radius_constants,
)
from whofriends.protocol.billboard.parts import draw_parts

# E runs with α divided by this.
POPULARITY_DIVISOR = 5


async def run_small_radius(
    user: User,
    known: ModelParameters,
    constants: ConstantSet = "practical",
    objects: Array | None = None,
) -> Array:
    """Run SMALL_RADIUS, and return a packed estimate of `objects`, by default all.

    The repetitions run in parallel.
    """
    repetitions, part_count, density = compute_small_radius_constants(known, constants)
    parts = user.board.draw(
        draw_parts, user.all_objects if objects is None else objects, part_count, repetitions
    )
    depth = compute_tree_depth(known.users, known.popularity / POPULARITY_DIVISOR, density)
    levels = user.board.draw(draw_block_levels, parts, known.users, depth)
    return await run_small_radius_on_levels(user, levels, known)


async def run_small_radius_on_levels(
    user: User, levels: tuple[BlockLevel, ...], known: ModelParameters
) -> Array:
    """Run SMALL_RADIUS on the parts of E's merge tree `levels`. Return a packed estimate.

    It is in the order of the parts' set, and zero outside the parts that include the user.
    """
    board, root, popularity = user.board, levels[-1], known.popularity / POPULARITY_DIVISOR
    parts, own_blocks = root.parts, root.get_blocks(user.id)
    board.post(root.extract_grades(await merge_blocks(user, levels, popularity), own_blocks))

    candidates = board.tally(find_popular_vectors, await board.close("compare"), root, popularity)
    part_estimates = create_bit_vector(len(parts.objects))
    select_candidates(user.probe, candidates, own_blocks, known.distance, part_estimates)

    vectors = parts.restore_order(unpack_bits(part_estimates, len(parts.objects)))
    candidates = Candidates.from_matrix(vectors, parts.restore_order(parts.objects)[0])
    estimate = create_bit_vector(parts.set_size)
    select_candidates(user.probe, candidates, np.zeros(1, np.int32), 5 * known.distance, estimate)
    await board.close("select")
    return estimate
