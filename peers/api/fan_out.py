"""The order in which the messages of one `tell` or `ask` enter a limited uplink."""

from collections.abc import Sequence

import numpy as np

from whofriends.protocol.base.jit import jit_fixed_signature
from whofriends.protocol.base.rng import draw_uniform, hash_counter
from whofriends.protocol.base.types import Array


def order_targets(
    targets: object, valid: Sequence[int] | Array, seed: int, sender: int, index: int
) -> list[int]:
    """Return the ids of `valid` but `sender`, in the order of `targets` if the caller chose it.

    A set or an ascending array, such as `peer.neighbours`, is in order of id only by convention,
    which would favour low ids. It is shuffled, differently for each fan-out `index` of `sender`.
    """
    if isinstance(targets, np.ndarray) and targets.ndim == 1 and (targets[1:] < targets[:-1]).any():
        targets = targets.tolist()
    if isinstance(targets, Sequence | dict):
        return [target for target in dict.fromkeys(map(int, targets)) if target != sender]
    ids = np.array(valid, np.int64)
    _shuffle_ids(ids, seed, sender, index)
    return [target for target in ids.tolist() if target != sender]


@jit_fixed_signature("int64[::1], int64, int64, int64")
def _shuffle_ids(ids: Array, seed: int, sender: int, index: int) -> None:
    key = hash_counter(hash_counter(hash_counter(seed, -1), sender), index)
    for last in range(len(ids) - 1, 0, -1):
        other = int(draw_uniform(key, last) * (last + 1))
        ids[last], ids[other] = ids[other], ids[last]
