"""`vote`: adopt the weighted majority of similar users, and probe where it is uncertain."""

import numpy as np

from whofriends.peers.billboard.repeated_probes import calibrate_lead, probe_until_lead
from whofriends.peers.billboard.user import User
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.assignment import draw_assignment
from whofriends.protocol.billboard.bits import unpack_bits
from whofriends.protocol.billboard.constants import compute_quorum
from whofriends.protocol.billboard.neighbourhood import ClusterSize, find_neighbourhood
from whofriends.protocol.billboard.parts import draw_sample
from whofriends.protocol.billboard.review import review_sample
from whofriends.protocol.billboard.risk import MIN_RISK
from whofriends.protocol.billboard.vote_state import (
    VoteState,
    add_coverage,
    create_vote_state,
    extend_sample,
)
from whofriends.protocol.billboard.weighted_vote import WeightedVote

INITIAL_SAMPLE_SIZE = 32
MIN_UNCERTAINTY = 1.5
MIN_CHECK_BUDGET = 16
RISK_BATCH_SIZE = 16


async def vote(user: User, guesses: list[float]) -> Array:
    """Run `vote`, which does not use D, and return a packed estimate of all objects.

    `guesses` is [α], or decreasing guesses at α. The next one is used whenever a cluster is too
    small for the coverage so far.
    """
    board, user_count, object_count = user.board, user.known.users, user.known.objects
    sizes = [compute_quorum(popularity, user_count) for popularity in guesses]
    cluster_size, *smaller_sizes = (ClusterSize(size, minimum=sizes[-1]) for size in sizes)
    sample = board.draw(draw_sample, object_count, INITIAL_SAMPLE_SIZE)
    lead = await calibrate_lead(user, sample)
    state = board.tally(create_vote_state, user_count, object_count)
    state = await _cover_objects(user, state, cluster_size.expected, lead)
    state, sample_grades = await _post_sample(user, state, sample, lead)

    while True:
        review = board.draw(review_sample, state, cluster_size)
        max_sample_size = INITIAL_SAMPLE_SIZE + cluster_size.compute_dispute_limit(user_count)
        if review.needs_coverage and smaller_sizes:
            increment = cluster_size.compute_coverage_increment(smaller_sizes[0])
            state = await _cover_objects(user, state, increment, lead)
            cluster_size = smaller_sizes.pop(0)
        elif len(review.disputed_objects) and len(sample_grades) < max_sample_size:
            state, new_grades = await _post_sample(user, state, review.disputed_objects, lead)
            sample_grades = np.concatenate((sample_grades, new_grades))
        else:
            break

    estimate = _check_majority(user, state, sample_grades, cluster_size, lead)
    await board.close("check")
    return estimate


async def _cover_objects(user: User, state: VoteState, cluster_size: int, lead: int) -> VoteState:
    """Probe and post the assigned objects, so that any `cluster_size` users cover all objects."""
    board = user.board
    assignment = board.draw(draw_assignment, state.user_count, state.object_count, cluster_size)
    objects = assignment.get_objects(user.id)
    board.post_grades(objects, probe_until_lead(user, objects, lead))
    return board.tally(add_coverage, state, await board.close("cover"), assignment)


async def _post_sample(
    user: User, state: VoteState, objects: Array, lead: int
) -> tuple[VoteState, Array]:
    """Add `objects` to the shared sample. Return the new state and the user's grades of them."""
    grades = probe_until_lead(user, objects, lead)
    user.board.post(grades)
    page = await user.board.close("compare")
    return user.board.tally(extend_sample, state, page, objects), grades


def _check_majority(
    user: User, state: VoteState, sample_grades: Array, cluster_size: ClusterSize, lead: int
) -> Array:
    """Return the neighbourhood's weighted majority, after probing where it may be wrong."""
    neighbourhood = find_neighbourhood(state, sample_grades, cluster_size)
    is_voter = neighbourhood.distances <= neighbourhood.radius
    votes = WeightedVote(state, is_voter, neighbourhood.disagreement_rate)
    objects, grades = user.get_probes()
    check_budget = 0
    if neighbourhood.is_cluster and not _is_outlier(votes, objects, grades, len(sample_grades)):
        check_budget = _compute_check_budget(
            votes, state, sample_grades, cluster_size.expected, neighbourhood.size
        )
    votes.apply_probes(objects, grades)
    for _ in range(check_budget):
        uncertain_object = votes.find_most_uncertain(MIN_UNCERTAINTY, user.draw_index)
        if uncertain_object is None:
            break
        votes.apply_probes(uncertain_object, probe_until_lead(user, uncertain_object, lead))
    majority = votes.get_majority()
    # Voters who match the user on the sample dissent elsewhere only if they are Byzantine.
    if check_budget and neighbourhood.disagreement_rate >= MIN_RISK:
        _probe_risky_objects(user, votes.find_risky_objects(cluster_size.expected), majority, lead)
    return majority


def _probe_risky_objects(user: User, objects: Array, majority: Array, lead: int) -> None:
    """Probe `objects` in batches, until a batch finds no error in the packed `majority`."""
    for start in range(0, len(objects), RISK_BATCH_SIZE):
        batch = objects[start : start + RISK_BATCH_SIZE]
        expected_grades = unpack_bits(majority, user.known.objects)[batch]
        if np.array_equal(probe_until_lead(user, batch, lead), expected_grades):
            break


def _is_outlier(votes: WeightedVote, objects: Array, grades: Array, sample_size: int) -> bool:
    """Return whether the sample matched by chance: the voters contradict many other probes."""
    is_contradicted = votes.has_support(objects, grades ^ 1) & ~votes.has_support(objects, grades)
    return 4 * int(is_contradicted.sum()) > max(len(objects) - sample_size, INITIAL_SAMPLE_SIZE)


def _compute_check_budget(
    votes: WeightedVote, state: VoteState, sample_grades: Array, quorum: int, voter_count: int
) -> int:
    """Return `quorum` / 4, plus one check for every three voters beyond `quorum`, which is αn.

    Only that surplus can be Byzantine, and a check exposes every voter with a false grade of the
    object. So disputes of three or more votes cannot exhaust the budget. The disputed objects of
    the sample that already acted as checks are subtracted.
    """
    is_check = votes.has_support(
        state.sample[INITIAL_SAMPLE_SIZE:], sample_grades[INITIAL_SAMPLE_SIZE:] ^ 1
    )
    budget = quorum // 4 + max(0, voter_count - quorum) // 3
    return max(MIN_CHECK_BUDGET, budget - int(is_check.sum()))
