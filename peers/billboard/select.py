"""SELECT and bounded selection: choosing the vector nearest to the user's grades by probing."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from whofriends.peers.billboard.user import User
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import OBJECT_DTYPE, unpack_bits
from whofriends.protocol.billboard.candidates import Candidates
from whofriends.protocol.billboard.elimination import CandidateElimination

# Returns the grades of the objects in its argument.
type Probe = Callable[[Array], Array]


def select(user: User, estimates: Sequence[Array], trials: int = 48) -> Array:
    """Run SELECT (Theorem 4): return the one of the packed `estimates` that is about the nearest.

    Each pair is compared on up to `trials` privately sampled objects on which it differs.
    """
    distinct_estimates = list({estimate.tobytes(): estimate for estimate in estimates}.values())
    vectors = [unpack_bits(estimate, user.known.objects) for estimate in distinct_estimates]
    loss_counts = np.zeros(len(vectors), int)
    for first, second in combinations(range(len(vectors)), 2):
        objects = np.flatnonzero(vectors[first] != vectors[second]).astype(OBJECT_DTYPE)
        if len(objects) > trials:
            objects = user.peer.random.choice(objects, trials, replace=False)
        match_count = np.count_nonzero(user.probe(objects) == vectors[first][objects])
        loss_counts[second] += 3 * match_count >= 2 * len(objects)
        loss_counts[first] += 3 * match_count <= len(objects)
    return distinct_estimates[loss_counts.argmin()]


def select_candidates(
    probe: Probe, candidates: Candidates, blocks: Array, max_mismatches: int, estimate: Array
) -> None:
    """Run bounded selection in each of `blocks`, and write the winners to the packed `estimate`."""
    elimination = CandidateElimination(candidates, blocks, max_mismatches)
    objects = elimination.advance_scan()
    while len(objects):
        objects = elimination.advance_scan(probe(objects))
    elimination.write_winners(estimate)
