"""The friends protocol on ratings: Wong and Marbach's Section V, with further predictors."""

from typing import Literal, NamedTuple

from whofriends.peers.api.answers import Answers
from whofriends.peers.api.peer import POLL, Peer
from whofriends.peers.friends.discovery import get_graph_neighbours
from whofriends.peers.ratings.aggregation import publish_likes, request_like_counts
from whofriends.peers.ratings.gossip import poll_by_gossip
from whofriends.peers.ratings.refinement import publish_friends, refine_friends
from whofriends.protocol.base.ids import NO_PEERS
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.profiles import encode_profile, get_profile_schema
from whofriends.protocol.ratings.recommendation import (
    Recommendation,
    RecommenderConfig,
    compute_recommendation,
)

_FRIENDS_KEY = "friends"  # in `peer.memory`: the friends of the last completed round


class RatingsProgramConfig(NamedTuple):
    """The `[protocol]` table with every default resolved."""

    recommender: RecommenderConfig
    discovery: Literal["all", "sample", "gossip"]
    poll_count: int
    meet: Literal["random", "gaussian"]
    friend_count: int  # the requested λ_u, unless `friend_share` is set
    friend_share: float | None
    threshold: float | None  # k, or None to skip refinement
    refresh_ms: int | None
    aggregates_likes: bool

    def get_friend_count(self, poll_count: int) -> int:
        """Return the number of friends that a peer selects at most from `poll_count` polls."""
        if self.friend_share is None:
            return min(self.friend_count, poll_count)
        return round(self.friend_share * poll_count)


async def predict_from_friends(peer: Peer, config: RatingsProgramConfig) -> dict[str, Array]:
    """Return a `Recommendation` as a dict or, with `config.refresh_ms`, report one periodically."""
    while True:
        start_ms = peer.now
        recommendation = await _run_round(peer, config)
        if config.refresh_ms is None:
            return recommendation._asdict()
        peer.report(recommendation._asdict())
        peer.memory[_FRIENDS_KEY] = recommendation.friends
        await peer.sleep_until(max(start_ms + config.refresh_ms, peer.now))


async def _run_round(peer: Peer, config: RatingsProgramConfig) -> Recommendation:
    # Neighbourhood discovery: S_u is the λ_u most similar of the polled peers.
    own, recommender = peer.own, config.recommender
    peer.publish(POLL, encode_profile(own.items, own.values))
    if config.aggregates_likes:  # An aggregator's request fits in the first gossip phase.
        await publish_likes(peer, recommender.catalogue)
    replies, poll_count = await _poll_profiles(peer, config)
    like_counts = None
    if config.aggregates_likes:
        like_counts = await request_like_counts(peer, recommender.catalogue)
    profiles = replies.get_arrays(get_profile_schema(recommender.catalogue))
    friend_count = config.get_friend_count(poll_count)
    arguments = own, replies.senders, profiles, recommender, friend_count, like_counts
    initial = await peer.compute(compute_recommendation, *arguments)
    if config.threshold is None:
        return initial

    # Neighbourhood refinement: N_u is the members of S_u whose sets overlap it enough.
    peer.report(initial._asdict(), stage="discovery")
    publish_friends(peer, initial.friends)
    exchange_count = (2 if config.discovery == "gossip" else 1) + config.aggregates_likes
    await peer.phase("discovery", exchanges=exchange_count)
    max_poll_count = peer.population - 1 if config.meet == "gaussian" else poll_count
    max_set_size = config.get_friend_count(max_poll_count)
    neighbours = await refine_friends(peer, initial.friends, config.threshold, max_set_size)
    return await peer.compute(compute_recommendation, *arguments, neighbours)


async def _poll_profiles(peer: Peer, config: RatingsProgramConfig) -> tuple[Answers, int]:
    """Return the replies to the peer's polls, and the number of peers polled."""
    poll_count = config.poll_count
    if config.discovery == "all":
        return await peer.ask(peer.everyone, POLL), poll_count
    if config.discovery == "gossip":
        friends = peer.memory.get(_FRIENDS_KEY, NO_PEERS)
        return await poll_by_gossip(peer, config.recommender, poll_count, friends), poll_count
    is_graph = config.meet == "gaussian"
    targets = get_graph_neighbours(peer, poll_count) if is_graph else peer.sample(poll_count)
    return await peer.ask(targets, POLL), len(targets)
