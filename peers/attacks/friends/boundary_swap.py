"""The `boundary-swap` attack: plausible lists that move peers across the victim's boundary."""

from typing import Annotated

import numpy as np

from whofriends.peers.api.attack import Attack, PerPeerReplies, Request, View
from whofriends.peers.attacks.friends.base import ForgedIds, SetAttack, SetAttackSettings
from whofriends.peers.attacks.friends.forgery import find_support, sample_lists
from whofriends.protocol.base.ids import PeerIds
from whofriends.protocol.base.rng import derive_key
from whofriends.protocol.base.settings import describe_key
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends.closed_forms import compute_link_probability


class BoundarySwapAttack(SetAttack):
    """In an embedding, a link attracts a peer to the list's sender and a missing link repels it.

    An attacker draws eq. 1 around a centre near its true position. For the peers near the victim's
    boundary, it instead reports whichever moves them to the wrong side.
    """

    def __init__(self, view: View, settings: BoundarySwapSettings) -> None:
        super().__init__(view, settings)
        self.require_distances("boundary-swap")
        self._settings = settings

    def forge_friends(self, request: Request) -> ForgedIds:
        victim = request.asker
        ids = find_support(self, victim)
        key = derive_key(self.view.key, victim, request.topic)
        probabilities = self._compute_probabilities(victim, request.attackers, ids)
        return PerPeerReplies(sample_lists(ids, probabilities, key, request.attackers))

    def _compute_probabilities(self, victim: int, attackers: PeerIds, ids: PeerIds) -> Array:
        """Return the probability that each of `attackers` lists each of `ids`."""
        truth, settings, spread = self.truth, self._settings, self.truth.known.spread
        radii, offsets = truth.distances(victim, ids), truth.distances(victim, attackers)[:, None]
        distances = np.array([truth.distances(attacker, ids) for attacker in attackers.tolist()])
        # Stewart's theorem gives the distances from a centre that is displaced towards the victim.
        shift = np.minimum(1, settings.displacement * spread / np.maximum(offsets, 1e-9 * spread))
        squares = (1 - shift) * (distances**2 - shift * offsets**2) + shift * radii**2
        probabilities = compute_link_probability(np.sqrt(squares.clip(0)), spread)
        probabilities *= truth.known.socialness[attackers, None]
        attracts_outwards = ((1 - shift) * offsets) ** 2 > squares + radii**2
        excess = radii - truth.known.resolution
        is_target = (abs(excess) <= settings.band * spread) & (distances < settings.reach * spread)
        return np.where(is_target, attracts_outwards == (excess <= 0), probabilities)


class BoundarySwapSettings(SetAttackSettings, frozen=True, kw_only=True):
    """Reply with a plausible set whose links move peers across the victim's boundary at Δ."""

    band: Annotated[
        float,
        describe_key("The targets' maximum distance from the boundary, in λ.", gt=0, le=100),
    ] = 0.1
    reach: Annotated[
        float,
        describe_key("The targets' maximum distance from the attacker, in λ.", gt=0, le=100),
    ] = 1.0
    displacement: Annotated[
        float,
        describe_key("How far the set's centre moves towards the victim, in λ.", ge=0, le=100),
    ] = 0.08

    def create_attack(self, view: View) -> Attack:
        return BoundarySwapAttack(view, self)
