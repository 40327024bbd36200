"""Discovery by gossip on ratings: spend a poll budget on peers that similar peers rank highly."""

import numpy as np

from whofriends.peers.api.answers import Answers
from whofriends.peers.api.peer import POLL, Peer
from whofriends.protocol.base.ids import ID_DTYPE, NO_PEERS, PeerIds
from whofriends.protocol.base.set_operations import exclude_ids
from whofriends.protocol.ratings.profiles import get_profile_schema
from whofriends.protocol.ratings.recommendation import (
    EMPTY_SHORTLIST,
    RecommenderConfig,
    update_shortlist,
)
from whofriends.protocol.ratings.referrals import select_referrals

SHORTLIST_TOPIC = "shortlist"
# The fraction of the polls spent by the end of each round. Referrals improve with every round.
ROUND_ENDS = (0.08, 0.17, 0.33, 0.58, 1.0)
MIN_FIRST_ROUND_SIZE = 4
SHORTLIST_LENGTH = 300
SHORTLIST_FAN_OUT = 12


async def poll_by_gossip(
    peer: Peer, config: RecommenderConfig, poll_count: int, previous_friends: PeerIds
) -> Answers:
    """Return the replies to `poll_count` polls.

    The first round polls `previous_friends` or random peers. Each later round polls the peers
    ranked highest in the shortlists of the most similar peers so far.
    """
    schema = get_profile_schema(config.catalogue)
    seed_count = min(max(round(ROUND_ENDS[0] * poll_count), MIN_FIRST_ROUND_SIZE), poll_count)
    seeds = _sample_ids(peer, previous_friends, seed_count)
    polled = _pad_with_random_peers(peer, seeds, NO_PEERS, seed_count)
    replies = new_replies = await peer.ask(polled, POLL)
    shortlist = EMPTY_SHORTLIST
    for round_end in ROUND_ENDS[1:]:
        if config.similarity in ("residual", "adamic-adar"):  # New profiles change all scores.
            shortlist, new_replies = EMPTY_SHORTLIST, replies
        senders, profiles = new_replies.senders, new_replies.get_arrays(schema)
        shortlist = await peer.compute(
            update_shortlist, shortlist, peer.own, senders, profiles, config, SHORTLIST_LENGTH
        )
        peer.publish(SHORTLIST_TOPIC, shortlist.peers)
        await peer.phase("gossip", exchanges=2)
        target_count = max(round(round_end * poll_count) - len(polled), 0)
        targets = await _request_referrals(peer, shortlist.peers, polled, target_count)
        polled = np.concatenate((polled, targets))
        new_replies = await peer.ask(targets, POLL)
        replies = replies.merged(new_replies)
    return replies


async def _request_referrals(
    peer: Peer, shortlist: PeerIds, polled: PeerIds, count: int
) -> PeerIds:
    """Return `count` peers not in `polled`: referrals from the top of `shortlist`, then random."""
    if not count:
        return NO_PEERS
    shortlists = (await peer.ask(shortlist[:SHORTLIST_FAN_OUT], SHORTLIST_TOPIC)).lists
    excluded = np.append(polled, ID_DTYPE.type(peer.id))
    # Other peers have polled as many, so the last entry of a full list gets one point.
    length = min(len(polled), SHORTLIST_LENGTH)
    referrals = select_referrals(shortlists, length, excluded, count, peer.population)
    return _pad_with_random_peers(peer, referrals, polled, count)


def _pad_with_random_peers(peer: Peer, selected: PeerIds, polled: PeerIds, count: int) -> PeerIds:
    """Return `selected`, extended to `count` with random peers that are not in `polled`."""
    if len(selected) == count:
        return selected
    excluded = np.concatenate((polled, selected))
    candidates = exclude_ids(peer.sample(len(polled) + count), excluded, peer.population)
    return np.concatenate((selected, _sample_ids(peer, candidates, count - len(selected))))


def _sample_ids(peer: Peer, ids: PeerIds, count: int) -> PeerIds:
    return ids[peer.random.permutation(len(ids))[:count]]
