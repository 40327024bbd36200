"""CalculatePreferences of Gilbert et al., reconstructed: it was not checked against its paper.

The original tries every D and elects a leader to publish random draws. Here D is given, which
`anytime` undoes, and the billboard has public randomness.
"""

from whofriends.peers.billboard.small_radius import run_small_radius
from whofriends.peers.billboard.user import User
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import create_bit_vector, unpack_bits
from whofriends.protocol.billboard.clustering import (
    cluster_users,
    compute_cluster_majorities,
    draw_cluster_assignment,
)
from whofriends.protocol.billboard.constants import ModelParameters
from whofriends.protocol.billboard.page import ABSENT
from whofriends.protocol.billboard.parts import draw_sample
from whofriends.protocol.billboard.rival_constants import compute_clustering_constants


async def calculate_preferences(user: User, known: ModelParameters) -> Array:
    """Cluster the users on a sample, and return the packed majority of the user's cluster.

    If the sample would be all the objects, return SMALL_RADIUS's estimate. A user in no cluster
    gets zeros.
    """
    board, constants = user.board, compute_clustering_constants(known)
    if constants.sample_size >= known.objects:
        return await run_small_radius(user, known)

    sample = board.draw(draw_sample, known.objects, constants.sample_size)
    on_sample = known._replace(distance=constants.sample_distance)
    estimate = await run_small_radius(user, on_sample, objects=sample)
    board.post(unpack_bits(estimate, len(sample)))
    page = await board.close("compare")
    clustering = board.tally(
        cluster_users, page, len(sample), constants.far_threshold, constants.min_cluster_size
    )

    assignment = board.draw(
        draw_cluster_assignment, clustering, known.objects, constants.prober_count
    )
    objects = assignment.get_objects(user.id)
    board.post_grades(objects, user.probe(objects))
    majorities = board.tally(compute_cluster_majorities, await board.close("cover"), assignment)
    cluster = clustering.labels[user.id]
    if cluster == ABSENT:  # The user's post may have been lost or late.
        cluster = clustering.find_neighbour_cluster(estimate)
    return create_bit_vector(known.objects) if cluster == ABSENT else majorities[cluster]
