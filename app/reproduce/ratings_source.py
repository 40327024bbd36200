"""The ratings on which Figure 2 is reproduced: the user's file, or synthetic ones."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.base.rng import create_rng
from whofriends.sim.readers.formats.ratings import RatingsTable, read_ratings
from whofriends.sim.results.storage import lock_output_directory

PAPER_USER_COUNT, QUICK_USER_COUNT, MIN_USER_COUNT = 1785, 700, 50
# As in MovieLens: a user with fewer ratings has too few items in common with other users.
MIN_RATINGS_PER_USER = 20
SAMPLE_FILE = "ratings-sample.parquet"


class RatingsSource(NamedTuple):
    """A `[world]` table, its number of users, and a description for the report."""

    world: dict[str, Any]
    user_count: int
    description: str


def create_synthetic_source(quick: bool) -> RatingsSource:
    """Return a synthetic world with the paper's number of users, or a small one if `quick`."""
    users, items, ratings_per_user = (500, 1000, 60) if quick else (PAPER_USER_COUNT, 5000, 100)
    world = {
        "kind": "synthetic-ratings",
        "users": users,
        "items": items,
        "ratings": users * ratings_per_user,
    }
    return RatingsSource(world, users, f"{users:,} synthetic users (--ratings selects a file)")


def load_ratings_source(path: Path, output_directory: Path, quick: bool) -> RatingsSource:
    """Return the world of the ratings in `path`. Raise `BadInput` if Figure 2 cannot use them.

    Full polling is quadratic, so a file with more users than the paper's is subsampled, and the
    sample is written to `output_directory`.
    """
    table = read_ratings(path)
    user_count = len(table.user_ids)
    max_user_count = QUICK_USER_COUNT if quick else PAPER_USER_COUNT
    if table.likes_only:
        raise BadInput(f"{path}: has only likes, but Figure 2 measures the RMSE of ratings")
    if user_count < MIN_USER_COUNT:
        raise BadInput(f"{path}: has {user_count} users; Figure 2 needs at least {MIN_USER_COUNT}")
    if user_count <= max_user_count:
        world = {"kind": "ratings", "path": str(path)}
        return RatingsSource(world, user_count, f"the {user_count:,} users of {path.name}")
    sample = output_directory / SAMPLE_FILE
    content = _encode_user_sample(table, max_user_count)
    with lock_output_directory(output_directory) as directory:
        directory.write_files({SAMPLE_FILE: content}, "reproduction")
    description = (
        f"{max_user_count:,} of the {user_count:,} users of {path.name}, sampled from those with "
        f"at least {MIN_RATINGS_PER_USER} ratings (or the most active, if those are too few)"
    )
    return RatingsSource({"kind": "ratings", "path": str(sample)}, max_user_count, description)


def _encode_user_sample(table: RatingsTable, user_count: int) -> bytes:
    """Return a Parquet file with the ratings of `user_count` users of `table`."""
    activity = np.minimum(np.bincount(table.users), MIN_RATINGS_PER_USER)
    priorities = activity + create_rng(0, "sampled users").random(len(activity))
    rows = np.isin(table.users, np.argsort(-priorities)[:user_count])
    columns = {
        "user": table.user_ids[table.users[rows]].tolist(),
        "item": table.item_ids[table.items[rows]].tolist(),
        "rating": table.values[rows],
    }
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer)
    return buffer.getvalue()
