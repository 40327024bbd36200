"""Network-wide like counts: an aggregator's sum, and a peer's median of several such sums.

Counts are encoded as a profile whose ratings are the counts.
"""

import numpy as np

from whofriends.protocol.base.ragged import ArraySchema, RaggedArray, concatenate_ranges
from whofriends.protocol.base.types import Array
from whofriends.protocol.ratings.profiles import (
    RATING_DTYPE,
    Catalogue,
    Profiles,
    encode_profile,
    get_profile_schema,
)

MAX_COUNTED_ITEM_COUNT = 16_384  # bounds a reply at 128 KiB
# With fewer valid replies, one Byzantine aggregator could determine the median.
MIN_REPLY_COUNT = 3


def get_count_schema(catalogue: Catalogue, population: int) -> ArraySchema:
    """Return the schema of encoded counts from 1 to `population` for items of `catalogue`."""
    return get_profile_schema(Catalogue(catalogue.items, 1.0, float(population)))


def count_likes(own_items: Array, encoded_profiles: RaggedArray) -> Array:
    """Return the encoded counts of the most liked items in `own_items` and `encoded_profiles`."""
    profiles = Profiles.from_encoded(encoded_profiles)
    other_items = profiles.items[concatenate_ranges(profiles.starts, profiles.sizes)]
    items, counts = np.unique(np.concatenate((own_items, other_items)), return_counts=True)
    top_indices = np.sort(np.argsort(-counts, kind="stable")[:MAX_COUNTED_ITEM_COUNT])
    return encode_profile(items[top_indices], counts[top_indices])


def compute_median_counts(encoded_counts: RaggedArray, items: Array) -> Array:
    """Return, for each of `items`, the lower median over the non-empty `encoded_counts`.

    An item that a reply omits counts 0 there. Below `MIN_REPLY_COUNT` replies, all medians are 0.
    """
    replies = [reply for reply in encoded_counts if len(reply)]
    if len(replies) < MIN_REPLY_COUNT:
        return np.zeros(len(items), RATING_DTYPE)
    # Without faults all replies are equal, which saves the sort.
    if all(np.array_equal(reply, replies[0]) for reply in replies[1:]):
        return _look_up_counts(replies[0], items)
    table = np.column_stack([_look_up_counts(reply, items) for reply in replies])
    return np.sort(table)[:, (len(replies) - 1) // 2]


def _look_up_counts(reply: Array, items: Array) -> Array:
    counted_items, counts = np.split(reply, 2)
    indices = np.minimum(counted_items.searchsorted(items), len(counted_items) - 1)
    return counts.view(RATING_DTYPE)[indices] * (counted_items[indices] == items)
