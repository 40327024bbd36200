"""Algorithm E, exact reconstruction, which the paper only cites."""

import numpy as np

from whofriends.peers.billboard.select import Probe, select_candidates
from whofriends.peers.billboard.user import User
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import create_bit_vector, pack_bits, store_grades
from whofriends.protocol.billboard.blocks import BlockLevel, compute_tree_depth, draw_block_levels
from whofriends.protocol.billboard.candidates import find_popular_vectors
from whofriends.protocol.billboard.constants import ConstantSet, compute_e_density
from whofriends.protocol.billboard.parts import Parts, draw_parts


async def exact(user: User, parts: Parts, popularity: float, density: float) -> Array:
    """Run E (Theorem 1) on all `parts` in parallel. Return a packed estimate of `parts.objects`.

    It is exact on a part where `popularity` × n users have the user's grades. `density` is λ: the
    expected number of those users in a leaf block.
    """
    depth = compute_tree_depth(user.known.users, popularity, density)
    levels = user.board.draw(draw_block_levels, parts, user.known.users, depth)
    return await merge_blocks(user, levels, popularity)


async def merge_blocks(
    user: User, levels: tuple[BlockLevel, ...], popularity: float, probe: Probe | None = None
) -> Array:
    """Run E on the merge tree `levels`, and return a packed estimate indexed by position.

    `probe` grades the tree's objects. The default is `user.probe`.
    """
    board, probe = user.board, probe or user.probe
    estimate = create_bit_vector(len(levels[0].parts.objects))

    positions, objects = levels[0].get_objects(levels[0].get_blocks(user.id))
    store_grades(np.empty_like(estimate), estimate, positions, probe(objects))

    for level in levels[:-1]:
        own_blocks = level.get_blocks(user.id)
        board.post(level.extract_grades(estimate, own_blocks))
        page = await board.close("merge blocks")
        candidates = board.tally(find_popular_vectors, page, level, popularity / 2)
        sibling_blocks = own_blocks ^ 1
        select_candidates(probe, candidates, sibling_blocks, 0, estimate)
    await board.close("merge blocks")
    return estimate


async def algorithm_e(user: User, constants: ConstantSet = "practical") -> Array:
    """Run E on all objects as one part, for D = 0, and return a packed estimate."""
    parts = user.board.draw(draw_parts, user.all_objects, 1)
    density = compute_e_density(user.known, constants)
    return pack_bits(
        parts.compute_majority(await exact(user, parts, user.known.popularity, density))
    )
