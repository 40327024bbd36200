"""The `shift` and `lure` attacks: independent random lists from a misleading distribution."""

from abc import abstractmethod
from functools import cached_property, lru_cache

import numpy as np

from whofriends.peers.api.attack import Attack, PerPeerReplies, Request, View
from whofriends.peers.attacks.friends.base import (
    ForgedIds,
    SetAttack,
    SetAttackSettings,
    select_by_role,
)
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.jit import jit_kernel
from whofriends.protocol.base.ragged import split_array
from whofriends.protocol.base.rng import create_rng, derive_key, draw_uniform, hash_counter
from whofriends.protocol.base.set_operations import is_member
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends.closed_forms import compute_link_probability

# The nearest `_SUPPORT_FACTOR * set_size` peers contain all but a negligible part of an honest set.
_SUPPORT_FACTOR = 12


class SampledSetAttack(SetAttack):
    """Each attacker samples its own list from the subclass's `compute_distribution`."""

    def __init__(self, view: View, settings: SetAttackSettings, kind: str) -> None:
        super().__init__(view, settings)
        self.require_distances(kind)
        self._get_distribution = lru_cache(maxsize=1024)(self._compute_sorted_distribution)

    @abstractmethod
    def compute_distribution(self, victim: int) -> tuple[PeerIds, Array]:
        """Return peers, and the probability that a list sent to `victim` contains each."""

    def forge_friends(self, request: Request) -> ForgedIds:
        # The key omits the request number, so a repeated request gets the same list.
        key = derive_key(self.view.key, request.asker, request.topic)
        ids, probabilities = self._get_distribution(request.asker)
        return PerPeerReplies(sample_lists(ids, probabilities, key, request.attackers))

    def _compute_sorted_distribution(self, victim: int) -> tuple[PeerIds, Array]:
        ids, probabilities = self.compute_distribution(victim)
        order = ids.argsort()
        return ids[order], probabilities[order]


class ShiftAttack(SampledSetAttack):
    """Sample eq. 1 around a centre at distance Δ from the victim."""

    def compute_distribution(self, victim: int) -> tuple[PeerIds, Array]:
        centre = self._select_centre(victim)
        support = self.truth.nearest(centre, round(_SUPPORT_FACTOR * self.model.set_size))
        probabilities = compute_link_probability(
            self.truth.distances(centre, support), self.truth.known.spread
        )
        return support, probabilities * self.truth.own(centre)

    def forge_links(self, request: Request) -> ForgedIds:
        outgoing = self.forge_friends(request)
        incoming = self.forge_friends(request._replace(topic="incoming"))
        pairs = zip(outgoing, incoming, strict=True)
        return PerPeerReplies(np.sort(np.concatenate(pair)) for pair in pairs)

    def forge_ranking(self, request: Request) -> ForgedIds:
        return self.get_true_ranking(self._select_centre(request.asker))

    def _select_centre(self, victim: int) -> int:
        """Return a peer at distance Δ from `victim`, on a side that depends on `victim`."""
        boundary = self.truth.nearest(victim, max(1, round(self.model.near_count)))[-2:]
        return int(boundary[derive_key(self.view.key, victim) % len(boundary)])


class LureAttack(SampledSetAttack):
    """The strongest attack on `robust` that a search over the constants below found.

    In round one, a list has enough of the victim's friends for a full vote, and is so long that
    its overlap with other attackers' lists is no outlier. A few framing attackers instead report
    the nearest peers, so that the best honest lists count as copies. In round two, a head has as
    many friends as the best honest heads, followed by decoys.
    """

    _FRIEND_OVERLAP_FACTOR = 1.04  # relative to the highest expected honest overlap
    _DECOY_PROBABILITY = 0.8
    _FRAMING_FRACTION = 0.1  # of the attackers
    _FRAMING_LIST_FRACTION = 0.6  # of the set size
    _HEAD_FRIEND_FRACTION = 0.6  # of the victim's friends

    def compute_distribution(self, victim: int) -> tuple[PeerIds, Array]:
        friends, decoys = self.truth.initial(victim), self._select_decoys(victim)
        friend_probability = self._FRIEND_OVERLAP_FACTOR * self.model.self_overlap_ratio
        probabilities = np.repeat(
            (friend_probability, self._DECOY_PROBABILITY), (len(friends), len(decoys))
        )
        return np.concatenate((friends, decoys)), probabilities

    def forge_friends(self, request: Request) -> ForgedIds:
        length = round(self._FRAMING_LIST_FRACTION * self.model.set_size)
        framing_list = np.sort(self.truth.nearest(request.asker, length))
        flags = self._is_framing[request.attackers].tolist()
        return PerPeerReplies(
            framing_list if is_framing else sampled_list
            for is_framing, sampled_list in zip(flags, super().forge_friends(request), strict=True)
        )

    def forge_ranking(self, request: Request) -> ForgedIds:
        victim = request.asker
        friends, true_ranking = self.truth.initial(victim), self.get_true_ranking(victim)
        by_distance = friends[self.truth.distances(victim, friends).argsort(kind="stable")]
        head_friends = by_distance[: round(self._HEAD_FRIEND_FRACTION * len(friends))]
        head = np.concatenate((head_friends, self._select_decoys(victim)))
        tail = true_ranking[~is_member(true_ranking, np.sort(head))]
        forged_ranking = np.concatenate((head, tail))[: len(true_ranking)]
        return select_by_role(request.attackers, friends, forged_ranking, true_ranking)

    @cached_property
    def _is_framing(self) -> Array:
        rng = create_rng(self.view.key, "framers")
        return rng.random(self.view.population) < self._FRAMING_FRACTION

    def _select_decoys(self, victim: int) -> PeerIds:
        """Return the `set_size` nearest peers beyond Δ that are not friends of `victim`."""
        near_count, set_size = round(self.model.near_count), round(self.model.set_size)
        far_peers = self.truth.nearest(victim, near_count + 2 * set_size)[near_count:]
        return far_peers[~is_member(far_peers, self.truth.initial(victim))][:set_size]


def find_support(attack: SetAttack, centre: int) -> PeerIds:
    """Return `centre` and the peers that a set drawn near it can plausibly contain, sorted."""
    nearest = attack.truth.nearest(centre, round(_SUPPORT_FACTOR * attack.model.set_size))
    return np.sort(np.append(nearest, centre)).astype(ID_DTYPE)


def sample_lists(ids: PeerIds, probabilities: Array, key: int, attackers: PeerIds) -> list[PeerIds]:
    """Return an independent sample of `ids` for each attacker, which omits that attacker.

    `probabilities` is one row for all `attackers`, or one row for each.
    """
    return split_array(*_sample_lists(ids, np.atleast_2d(probabilities), key, attackers.copy()))


@jit_kernel
def _sample_lists(
    ids: PeerIds, probabilities: Array, key: int, attackers: PeerIds
) -> tuple[PeerIds, Array]:
    data = np.empty(len(attackers) * len(ids) + 1, np.int32)
    bounds, count = np.zeros(len(attackers) + 1, np.int64), 0
    for i in range(len(attackers)):
        attacker_key, row = hash_counter(key, attackers[i]), probabilities[i % len(probabilities)]
        for j in range(len(ids)):
            data[count] = ids[j]
            count += (draw_uniform(attacker_key, j) < row[j]) & (ids[j] != attackers[i])
        bounds[i + 1] = count
    return data[:count], bounds


class ShiftSettings(SetAttackSettings, frozen=True, kw_only=True):
    """Reply with independent draws of eq. 1 around a point at distance Δ from the victim."""

    def create_attack(self, view: View) -> Attack:
        return ShiftAttack(view, self, "shift")


class LureSettings(SetAttackSettings, frozen=True, kw_only=True):
    """Mix the victim's friends with decoys just beyond Δ, below the thresholds of `robust`."""

    def create_attack(self, view: View) -> Attack:
        return LureAttack(view, self, "lure")
