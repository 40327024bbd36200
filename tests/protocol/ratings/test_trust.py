import numpy as np
import pytest

from whofriends.protocol.ratings.item_statistics import compute_item_statistics, weight_by_trust
from whofriends.protocol.ratings.similarity import count_common_items
from whofriends.protocol.ratings.trust import compute_trust


def compute_poll_trust(data):
    common = count_common_items(data.own, data.profiles, data.catalogue)
    statistics = compute_item_statistics(data.profiles, data.catalogue)
    return compute_trust(data.own, data.profiles, common, statistics, data.catalogue)


@pytest.fixture
def table(generate_ratings):
    return generate_ratings(401, 1000, density=0.05)


def select_midrange_items(table, count):
    raters = np.sum(~np.isnan(table), axis=0)
    return np.flatnonzero((raters > 15) & (raters < 40))[:count]


@pytest.mark.parametrize("seed", range(3))
def test_honest_profiles_are_trusted(create_poll_data, generate_ratings, seed):
    assert (
        compute_poll_trust(create_poll_data(generate_ratings(401, 1000, seed, density=0.05))).mean()
        > 0.98
    )


def test_binary_ratings_have_no_spikes(create_poll_data, table):
    binary = np.where(np.isnan(table), np.nan, table > 3)
    assert compute_poll_trust(create_poll_data(binary, 0.0, 1.0)).min() == 1


@pytest.mark.parametrize("rating", [1, 5])
@pytest.mark.parametrize("targets", [3, 60])
def test_shills_are_separated_from_honest_extreme_raters(create_poll_data, table, rating, targets):
    table[-40:, select_midrange_items(table, targets)] = rating
    trust = compute_poll_trust(create_poll_data(table))
    assert trust[-40:].max() < 0.05
    assert trust[:-40].mean() > 0.98


def test_multiple_shill_groups_are_detected(create_poll_data, table):
    for group, targets in enumerate(select_midrange_items(table, 20).reshape(4, 5)):
        table[1 + 25 * group : 26 + 25 * group, targets] = 5 if group % 2 else 1
    trust = compute_poll_trust(create_poll_data(table))
    assert trust[:100].mean() < 0.05
    assert trust[100:].mean() > 0.97


def test_random_filler_profiles_get_zero_trust(create_poll_data, table):
    table[-40:] = np.where(np.random.default_rng(1).random((40, 1000)) < 0.05, 3, np.nan)
    trust = compute_poll_trust(create_poll_data(table))
    assert np.mean(trust[-40:] == 0) > 0.7
    assert np.mean(trust[:-40] == 0) < 0.02


def test_copies_of_own_profile_share_one_weight(create_poll_data, generate_ratings):
    table = generate_ratings(50, 100)
    table[-5:] = table[0]
    assert compute_poll_trust(create_poll_data(table))[-5:].sum() == pytest.approx(1)


def test_statistics_weight_each_profile_by_its_trust(create_poll_data, generate_ratings):
    data, trust = (
        create_poll_data(generate_ratings(50, 30)),
        np.random.default_rng(0).choice([0, 0.3, 1], 49),
    )
    statistics = weight_by_trust(
        compute_item_statistics(data.profiles, data.catalogue), data.profiles, trust, data.catalogue
    )
    assert statistics.counts == pytest.approx(trust @ ~np.isnan(data.other_rows), abs=1e-4)
    assert statistics.sums == pytest.approx(
        trust @ np.nan_to_num((data.other_rows - 1) / 4), abs=1e-4
    )
