from typing import NamedTuple

import numpy as np
import pytest

from whofriends.protocol.base.ragged import RaggedArray
from whofriends.protocol.ratings.profiles import (
    Catalogue,
    Profiles,
    Ratings,
    encode_profile,
    get_profile_schema,
)


class PollData(NamedTuple):
    """A user × item table, NaN where unrated, as polled by the user of its first row."""

    own_row: np.ndarray
    other_rows: np.ndarray
    catalogue: Catalogue
    own: Ratings
    encoded: RaggedArray
    profiles: Profiles


def _create_poll_data(table, low=1.0, high=5.0):
    catalogue = Catalogue(table.shape[1], low, high)
    rows = [(np.flatnonzero(~np.isnan(row)), row[~np.isnan(row)]) for row in table]
    asked = np.flatnonzero(np.isnan(table[0])).astype(np.uint32)
    own = Ratings(rows[0][0].astype(np.uint32), rows[0][1].astype(np.float32), asked)
    encoded = RaggedArray.from_values(
        [encode_profile(*row) for row in rows[1:]], get_profile_schema(catalogue)
    )
    return PollData(table[0], table[1:], catalogue, own, encoded, Profiles.from_encoded(encoded))


@pytest.fixture
def create_poll_data():
    return _create_poll_data


@pytest.fixture
def generate_ratings():
    """Generate a table of integer ratings, with biases, one latent factor and a long tail."""

    def generate_table(users, items, seed=0, density=0.3):
        rng = np.random.default_rng(seed)
        table = rng.normal(3.3, 0.4, (users, 1)) + rng.normal(0, 0.4, items)
        table += 0.5 * np.outer(rng.normal(size=users), rng.normal(size=items))
        table = np.clip(np.rint(table + rng.normal(0, 0.7, table.shape)), 1, 5)
        popularity = rng.lognormal(0, 1.2, items)
        table[rng.random(table.shape) > density * popularity / popularity.mean()] = np.nan
        return table

    return generate_table
