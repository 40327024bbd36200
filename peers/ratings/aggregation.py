"""Aggregation of like counts, since the profiles polled by gossip are a small, biased sample."""

from math import isqrt

import numpy as np

from whofriends.peers.api.peer import Peer
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.ragged import RaggedArray
from whofriends.protocol.ratings.like_counts import count_likes, get_count_schema
from whofriends.protocol.ratings.profiles import Catalogue, encode_profile, get_profile_schema

LIKES_TOPIC = "likes"
LIKE_COUNTS_TOPIC = "like_counts"
MIN_AGGREGATOR_COUNT = 16
AGGREGATOR_FAN_OUT = 7


async def publish_likes(peer: Peer, catalogue: Catalogue) -> None:
    """Publish the peer's likes. An aggregator also requests everyone's, and publishes counts."""
    own = peer.own
    peer.publish(LIKES_TOPIC, encode_profile(own.items, own.values))
    if peer.id in peer.shared(_select_aggregators, peer.population):
        replies = await peer.ask(peer.everyone, LIKES_TOPIC)
        profiles = replies.get_arrays(get_profile_schema(catalogue))
        peer.publish(LIKE_COUNTS_TOPIC, await peer.compute(count_likes, own.items, profiles))


async def request_like_counts(peer: Peer, catalogue: Catalogue) -> RaggedArray:
    """Return the encoded counts of random aggregators. A malformed reply is empty."""
    aggregators = peer.shared(_select_aggregators, peer.population)
    targets = aggregators[peer.random.permutation(len(aggregators))[:AGGREGATOR_FAN_OUT]]
    replies = await peer.ask(targets, LIKE_COUNTS_TOPIC)
    return replies.get_arrays(get_count_schema(catalogue, peer.population))


def _select_aggregators(population: int) -> PeerIds:
    """Return about √`population` evenly spaced ids."""
    count = min(max(isqrt(population), MIN_AGGREGATOR_COUNT), population)
    return (np.arange(count) * population // count).astype(ID_DTYPE)
