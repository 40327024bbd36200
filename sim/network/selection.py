"""Selection of the peers that a fault affects."""

from collections.abc import Iterable

import numpy as np

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds, normalize_peer_ids
from whofriends.protocol.base.types import Array


def select_peers(fraction: float, candidates: Array) -> PeerIds:
    """Return the first `fraction` of `candidates`, sorted."""
    peer_count = round(fraction * len(candidates))
    return np.sort(candidates[:peer_count]).astype(ID_DTYPE)


def validate_peer_ids(ids: Iterable[int], population: int, key: str) -> PeerIds:
    """Return `ids` sorted and distinct. Raise BadSetting for `key` if one is not a peer id."""
    try:
        return normalize_peer_ids(ids, -1, population)
    except (TypeError, ValueError) as error:
        raise BadSetting(key, str(error)) from None


def create_mask(peers: PeerIds, population: int) -> Array:
    """Return an array of `population` booleans that is true at `peers`."""
    mask = np.zeros(population, bool)
    mask[peers] = True
    return mask
