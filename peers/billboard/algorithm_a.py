"""Algorithm A (the paper's Algorithm 3), whose cost does not grow with D, and its ablation."""

from math import ceil

import numpy as np

from whofriends.peers.billboard.algorithm_s import algorithm_s
from whofriends.peers.billboard.select import select
from whofriends.peers.billboard.separate import algorithm_f
from whofriends.peers.billboard.user import User
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import (
    OBJECT_DTYPE,
    compute_hamming_distances,
    pack_bits,
    unpack_bits,
)
from whofriends.protocol.billboard.claims import Claims
from whofriends.protocol.billboard.constants import (
    AConstants,
    ConstantSet,
    ModelParameters,
    compute_a_constants,
)
from whofriends.protocol.billboard.page import Page
from whofriends.protocol.billboard.parts import draw_sample
from whofriends.protocol.billboard.proximity import (
    compute_majority,
    expand_neighbours,
    remove_far_edges,
)


async def algorithm_a(
    user: User, known: ModelParameters, constants: ConstantSet = "practical", radii: int = 1
) -> Array:
    """Run A(P, O, α, D, R) with R = `radii`, and return a packed estimate of all objects."""
    board, a_constants = user.board, compute_a_constants(known, constants)
    f_constants = a_constants.f_constants
    claims = await _cover_objects(user, a_constants)

    neighbours, graph = pack_bits(np.ones(known.users, bool)), None
    for _ in range(a_constants.repetitions):
        sample = board.draw(draw_sample, known.objects, a_constants.sample_size)
        close_users, groups = await algorithm_f(user, sample, f_constants)
        neighbours &= close_users
        if radii > 1:  # With R = 1, other users' edges are not needed.
            graph = board.tally(remove_far_edges, graph, groups, f_constants.far_threshold)

    voter_sets = expand_neighbours(graph, neighbours, radii) if graph else [neighbours]
    majorities = (compute_majority(claims, voters, known.objects) for voters in voter_sets)
    estimate = select(user, [user.correct_estimate(majority) for majority in majorities])
    await board.close("select")
    return estimate


async def run_unguarded(user: User, known: ModelParameters) -> Array:
    """Run A without its guard against esoteric users, and return a packed estimate.

    S estimates the sample, and users with close estimates are neighbours. An esoteric user's
    estimate consists of popular vectors, so that user can appear close. This reconstructs the
    weakness that the paper's Section 4 describes; it is not the algorithm of Gilbert et al.
    """
    board, a_constants = user.board, compute_a_constants(known, "practical")
    claims = await _cover_objects(user, a_constants)

    sample = board.draw(draw_sample, known.objects, a_constants.sample_size)
    sample_distance = ceil(known.distance * len(sample) / known.objects)
    estimate = await algorithm_s(user, known._replace(distance=sample_distance), objects=sample)
    board.post(unpack_bits(estimate, len(sample)))
    page = await board.close("compare")
    estimates, is_present = board.tally(Page.stack_vectors, page, len(sample))

    distances = compute_hamming_distances(estimates, estimate)
    neighbours = pack_bits(is_present & (distances < a_constants.f_constants.far_threshold))
    return compute_majority(claims, neighbours, known.objects)


async def _cover_objects(user: User, a_constants: AConstants) -> Claims:
    """Run step 1: probe and post a private random sample. Return all users' posted grades."""
    rng, object_count = user.peer.random, user.known.objects
    if a_constants.is_bernoulli:
        probe_count = rng.binomial(object_count, a_constants.coverage)
    else:
        probe_count = ceil(object_count * a_constants.coverage - 1e-9)
    objects = rng.choice(object_count, probe_count, replace=False).astype(OBJECT_DTYPE)
    user.board.post_grades(objects, user.probe(objects))
    return (await user.board.close("cover")).claims
