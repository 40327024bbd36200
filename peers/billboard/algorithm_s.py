"""Algorithm S (the paper's Algorithm 1), whose cost grows with D."""

from whofriends.peers.billboard.exact import exact
from whofriends.peers.billboard.user import User
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import pack_bits
from whofriends.protocol.billboard.constants import (
    ConstantSet,
    ModelParameters,
    compute_s_constants,
)
from whofriends.protocol.billboard.parts import draw_parts


async def algorithm_s(
    user: User,
    known: ModelParameters,
    constants: ConstantSet = "practical",
    objects: Array | None = None,
    repetitions: int | None = None,
) -> Array:
    """Run S(P, O, α, D), and return a packed estimate of `objects`, by default all.

    `repetitions` is K, by default that of `constants`. The repetitions run in parallel.
    """
    default_repetitions, part_count, density = compute_s_constants(known, constants)
    objects = user.all_objects if objects is None else objects
    parts = user.board.draw(draw_parts, objects, part_count, repetitions or default_repetitions)
    del objects  # Otherwise every user's coroutine retains a copy until it returns.
    part_estimates = await exact(user, parts, known.popularity / 4, density)
    return pack_bits(parts.compute_majority(part_estimates))
