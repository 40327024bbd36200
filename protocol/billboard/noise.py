"""How often to repeat a probe, given the users' reports of inconsistent probes."""

from math import ceil, log, sqrt

import numpy as np

from whofriends.protocol.billboard.page import Page

# The target probability that a repeated probe still gives the wrong grade.
RESIDUAL_ERROR_RATE = 5e-4
# Bounds the repeats that Byzantine users can cause by reporting noise that does not exist.
MAX_LEAD = 5


def compute_required_lead(page: Page, pair_count: int) -> int:
    """Return by how many probes one grade must lead the other. It is 1 without noise.

    In `page`, each user has posted `pair_count` bits: whether two probes of an object differed.
    With noise rate p they differ with probability 2p(1 − p), and the wrong grade is the first to
    lead by k with odds (p / (1 − p))^k.
    """
    reports, is_present = page.stack_vectors(pair_count)
    mismatch_count = int(np.bitwise_count(reports).sum())
    if not mismatch_count:
        return 1
    mismatch_rate = mismatch_count / (pair_count * int(is_present.sum()))
    if mismatch_rate >= 0.5:
        return MAX_LEAD
    noise_rate = (1 - sqrt(1 - 2 * mismatch_rate)) / 2
    return min(MAX_LEAD, ceil(log(RESIDUAL_ERROR_RATE) / log(noise_rate / (1 - noise_rate))))
