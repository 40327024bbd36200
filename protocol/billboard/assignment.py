"""The public assignment of objects to users in a coverage step of `vote`."""

from dataclasses import dataclass

import numpy as np

from whofriends.protocol.base.isolation import Immutable
from whofriends.protocol.base.jit import jit_kernel
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import OBJECT_DTYPE
from whofriends.protocol.billboard.claims import Claims
from whofriends.protocol.billboard.streams import use_stream

# The expected number of users of one cluster who probe each object.
PROBES_PER_OBJECT = 12


@dataclass(frozen=True, eq=False)
class ProbeAssignment(Immutable):
    """Users in groups of `group_size`. Each group partitions all objects among its members."""

    ranks: Array  # `divmod(ranks[user], group_size)` is the user's (group, member index)
    assignees: Array  # [group, object]: the index of the member who probes it
    group_size: int

    def get_objects(self, user: int) -> Array:
        """Return the objects that `user` probes, in ascending order."""
        group, member = divmod(int(self.ranks[user]), self.group_size)
        return np.flatnonzero(self.assignees[group] == member).astype(OBJECT_DTYPE)

    def filter_claims(self, claims: Claims) -> Claims:
        """Return `claims`, with a row per user, without the objects not assigned to that user."""
        offsets, codes = _filter_codes(
            claims.offsets, claims.codes, self.ranks, self.assignees, self.group_size
        )
        return Claims(offsets, codes)


@use_stream("rota")
def draw_assignment(
    rng: np.random.Generator, user_count: int, object_count: int, cluster_size: int
) -> ProbeAssignment:
    """Assign objects so that `cluster_size` users probe each about PROBES_PER_OBJECT times."""
    group_size = max(1, cluster_size // PROBES_PER_OBJECT)
    objects = np.arange(object_count, dtype=np.int32)
    # With fewer objects than members, the random offset varies which members get none.
    assignees = [
        rng.permutation(objects + rng.integers(group_size)) % group_size
        for _ in range(0, user_count, group_size)
    ]
    ranks = rng.permutation(user_count)
    return ProbeAssignment(ranks, np.array(assignees, np.min_scalar_type(group_size)), group_size)


@jit_kernel
def _filter_codes(
    offsets: Array, codes: Array, ranks: Array, assignees: Array, group_size: int
) -> tuple[Array, Array]:
    new_offsets, new_codes = np.zeros(len(offsets), np.int64), np.empty(len(codes), np.uint32)
    code_count = 0
    for user in range(len(ranks)):
        group_assignees, member = assignees[ranks[user] // group_size], ranks[user] % group_size
        for code in codes[offsets[user] : offsets[user + 1]]:
            new_codes[code_count] = code
            code_count += group_assignees[code >> 1] == member
        new_offsets[user + 1] = code_count
    return new_offsets, new_codes[:code_count]
