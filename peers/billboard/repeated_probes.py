"""Reliable grades from noisy probes: measure the noise, then repeat each probe as needed."""

from math import ceil

import numpy as np

from whofriends.peers.billboard.user import User
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import GRADE_DTYPE
from whofriends.protocol.billboard.noise import compute_required_lead

# The number of repeated probes, over all users, from which the noise rate is estimated.
CALIBRATION_PAIR_COUNT = 1024


async def calibrate_lead(user: User, objects: Array) -> int:
    """Take one step to measure the probe noise, and return the `lead` for `probe_until_lead`.

    Every user probes the first few of the public `objects` twice, and posts which results differ.
    """
    objects = objects[: ceil(CALIBRATION_PAIR_COUNT / user.known.users)]
    user.board.post(user.probe(objects) ^ user.probe(objects))
    page = await user.board.close("calibrate")
    return user.board.tally(compute_required_lead, page, len(objects))


def probe_until_lead(user: User, objects: Array, lead: int) -> Array:
    """Probe each of `objects` until one grade leads the other by `lead`, and return those grades.

    An object's last probe has the leading grade, so that is the grade that `user` records.
    """
    grades = user.probe(objects)
    if lead == 1:
        return grades
    balances = 2 * grades.astype(np.int32) - 1
    undecided = np.arange(len(objects))
    while len(undecided):
        balances[undecided] += 2 * user.probe(objects[undecided]).astype(np.int32) - 1
        undecided = undecided[np.abs(balances[undecided]) < lead]
    return (balances > 0).astype(GRADE_DTYPE)
