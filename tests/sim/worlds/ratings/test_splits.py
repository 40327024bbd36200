import numpy as np
import pytest
from numpy.random import default_rng

from whofriends.sim.worlds.ratings import splits
from whofriends.sim.worlds.ratings.queries import build_queries
from whofriends.sim.worlds.ratings.synthetic import generate_ratings


def test_holdout_size_equals_its_fraction():
    assert splits.hold_out_random(1000, 0.3, default_rng(0)).sum() == 300


def test_folds_hold_out_each_rating_once():
    is_test = np.array([splits.hold_out_fold(103, 5, fold, default_rng(0)) for fold in range(1, 6)])
    assert (is_test.sum(axis=0) == 1).all()
    assert set(is_test.sum(axis=1)) == {20, 21}


def test_time_split_holds_out_the_latest_rows_and_keeps_one_per_group():
    groups = np.array([0, 0, 0, 0, 2, 3, 3])
    times = np.array([40, 10, 30, 20, 99, 2, 1])
    assert times[splits.hold_out_latest(times, groups, 0.5, default_rng(0))].tolist() == [40, 30, 2]
    assert times[~splits.hold_out_latest(times, groups, 0.99, default_rng(0))].tolist() == [
        10,
        99,
        1,
    ]


@pytest.mark.parametrize("negatives", [3, 1000])
def test_negatives_are_unrated_items_merged_with_the_test_items(negatives):
    rows = generate_ratings(20, 30, 200, 2, seed=0)
    train, test = rows.split_by_mask(splits.hold_out_random(200, 0.2, default_rng(0)))
    queries = build_queries(train, test, (20, 30), negatives, np.array([7]), default_rng(1))
    asked = queries.rows
    assert (np.diff(asked.encode_pairs(30)) > 0).all()
    assert not np.isin(asked.encode_pairs(30), train.encode_pairs(30)).any()
    assert asked.values[~np.isnan(asked.values)].tolist() == test.values.tolist()
    negative_counts = np.bincount(
        asked.users[queries.is_ranked & np.isnan(asked.values)], minlength=20
    )
    has_tests = np.isin(np.arange(20), test.users)
    assert (
        negative_counts == np.minimum(negatives, 30 - np.bincount(rows.users)) * has_tests
    ).all()
    assert set(asked.items[queries.is_watched]) == {7}
    assert queries.is_watched.sum() == 20 - np.sum(train.items == 7)


@pytest.mark.parametrize(("users", "items", "count"), [(2, 2, 2), (10, 9, 40), (300, 500, 9000)])
def test_synthetic_ratings_have_the_requested_count_of_distinct_pairs(users, items, count):
    rows = generate_ratings(users, items, count, 4, seed=1)
    assert len(rows.values) == count
    assert (np.diff(rows.encode_pairs(items)) > 0).all()
    assert set(rows.users) == set(range(users))
    assert set(rows.values) <= {1, 2, 3, 4, 5}
    assert 0 <= rows.items.min() <= rows.items.max() < items
