"""Algorithm Sep, which the paper only cites, and Algorithm F (the paper's Algorithm 2)."""

import numpy as np

from whofriends.peers.billboard.user import User
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import GRADE_DTYPE
from whofriends.protocol.billboard.constants import FConstants
from whofriends.protocol.billboard.parts import Parts, draw_parts
from whofriends.protocol.billboard.proximity import find_close_users
from whofriends.protocol.billboard.splits import (
    NO_PIVOT,
    Groups,
    create_groups,
    draw_survey,
    split_groups,
)


async def separate(
    user: User, parts: Parts, popularity: float, density: float
) -> tuple[Array, Groups]:
    """Run Sep (Theorem 3) on all `parts` in parallel.

    Return (the user's group on each part, all users' groups). `density` is λ: the expected number
    of any `popularity` × n users who survey each object.
    """
    board, user_count = user.board, user.known.users
    min_group_size = popularity * user_count
    probability = min(1.0, density / min_group_size)
    survey = board.draw(draw_survey, parts, user_count, probability)
    board.post(user.probe(survey.get_objects(user.id)))
    page = await board.close("survey")
    min_minority = max(1.0, probability * min_group_size / 2)
    groups = board.tally(create_groups, page, survey, min_group_size, min_minority)

    own_labels: Array = np.arange(len(parts), dtype=np.int32)
    while not groups.is_final:
        pivots, grades = groups.pivots[own_labels], np.zeros(len(parts), GRADE_DTYPE)
        has_pivot = pivots != NO_PIVOT
        grades[has_pivot] = user.probe(pivots[has_pivot])
        board.post(grades)
        own_labels = groups.successors[own_labels] + grades
        groups = board.tally(split_groups, await board.close("split"), groups)
    return own_labels, groups


async def algorithm_f(user: User, objects: Array, constants: FConstants) -> tuple[Array, Groups]:
    """Run F(P, O, α) on `objects`. Return (the packed set of close users, Sep's groups)."""
    parts = user.board.draw(draw_parts, objects, constants.part_count)
    own_labels, groups = await separate(user, parts, constants.popularity, constants.density)
    return find_close_users(groups.labels, own_labels, constants.far_threshold), groups
