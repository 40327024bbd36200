"""Objects on which a neighbourhood's majority is at risk, judging by all users' votes.

In real data a few objects divide every group of users, and a dozen votes often fail to show which.
The whole population has several times as many votes. Arrays of votes are indexed by
2 × object + grade, and the arithmetic is in integers so that it is the same on every machine.
"""

import numpy as np

from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import OBJECT_DTYPE

# An object is at risk if the voters' dissent, as predicted from the population's, is this high.
MIN_RISK = 0.03
# That prediction counts as this many votes, beside the voters' own.
PRIOR_VOTE_COUNT = 36
_DISSENT_SCALE = 256


def rank_risky_objects(voter_votes: Array, all_votes: Array) -> Array:
    """Return the objects at risk, by descending probability that a voter dissents on them.

    Dissent is the fraction of votes against the voters' majority. The voters' dissent is regressed
    on that of the population. Where the two are unrelated, as between clusters with independent
    grades, the slope is near 0 and the result is empty.
    """
    votes = voter_votes.reshape(-1, 2).astype(np.int64)
    population = all_votes.reshape(-1, 2)
    vote_counts, minorities = votes.sum(axis=1), votes.min(axis=1)
    opposing_counts = np.where(votes[:, 1] > votes[:, 0], population[:, 0], population[:, 1])
    dissent = _DISSENT_SCALE * opposing_counts // np.maximum(1, population.sum(axis=1))

    vote_count, dissent_sum = int(vote_counts.sum()), int(vote_counts @ dissent)
    covariance = vote_count * int(minorities @ dissent) - int(minorities.sum()) * dissent_sum
    variance = vote_count * int(vote_counts @ dissent**2) - dissent_sum**2
    priors = dissent * (covariance / max(1, variance))
    objects = np.flatnonzero(priors >= MIN_RISK)
    risks = (minorities + PRIOR_VOTE_COUNT * priors) / (vote_counts + PRIOR_VOTE_COUNT)
    return objects[np.argsort(-risks[objects], kind="stable")].astype(OBJECT_DTYPE)
