import numpy as np
import pytest

from whofriends.protocol.ratings import predictors, regression
from whofriends.protocol.ratings.baselines import fit_baselines
from whofriends.protocol.ratings.item_statistics import compute_item_statistics
from whofriends.protocol.ratings.recommendation import RecommenderConfig, compute_recommendation

nan = np.nan


def fit_poll_baselines(data, trust=None):
    trust = np.ones(len(data.other_rows)) if trust is None else trust
    return fit_baselines(
        data.profiles, trust, compute_item_statistics(data.profiles, data.catalogue), data.catalogue
    )


def test_mean_falls_back_to_own_mean(create_poll_data):
    data = create_poll_data(np.array([[1, 2, nan, nan], [1, nan, 5, nan], [nan, 2, 4, nan]]))
    predictions, covered = predictors.predict_mean(
        data.own, data.profiles, np.ones(2), data.catalogue
    )
    assert (predictions.tolist(), covered.tolist()) == ([4.5, 1.5], [True, False])


def test_votes_are_weighted_fractions(create_poll_data):
    data = create_poll_data(
        np.array([[1, nan, nan, nan], [1, 1, 1, nan], [1, nan, 1, nan]]), 1.0, 1.0
    )
    fractions, _ = predictors.predict_vote(
        data.own, data.profiles, np.array([1.0, 3.0]), data.catalogue
    )
    assert fractions.tolist() == [0.25, 1, 0]


def test_weighted_adds_friend_residuals_to_the_baseline(create_poll_data, generate_ratings):
    data = create_poll_data(generate_ratings(30, 40))
    weights, baselines = np.random.default_rng(1).random(29), fit_poll_baselines(data)
    residuals = data.other_rows - baselines.item_means - baselines.user_biases[:, None]
    weight_sums = weights @ ~np.isnan(residuals) + predictors.BASELINE_WEIGHT * weights.mean()
    expected = baselines.item_means + baselines.estimate_bias(data.own)
    expected = expected + weights @ np.nan_to_num(residuals) / weight_sums
    actual, _ = predictors.predict_weighted(
        data.own, data.profiles, weights, baselines, data.catalogue
    )
    assert actual == pytest.approx(expected[data.own.asked], abs=1e-5)


def test_baselines_remove_selection_bias_from_item_means(create_poll_data):
    rng = np.random.default_rng(2)
    items, users = rng.uniform(2.5, 3.5, 80), rng.uniform(-1, 1, 400)
    table = users[:, None] + items
    is_censored = (users[:, None] < 0) & (np.arange(80) < 10)
    table[is_censored | (rng.random(table.shape) < 0.3)] = nan
    assert np.abs(np.nanmean(table, axis=0) - items).max() > 0.45
    assert np.abs(fit_poll_baselines(create_poll_data(table)).item_means - items).max() < 0.15


def test_regression_matches_a_direct_solution(create_poll_data, generate_ratings):
    data = create_poll_data(generate_ratings(80, 120))
    trust = np.random.default_rng(3).random(79)
    baselines = fit_poll_baselines(data, trust)
    is_rated = ~np.isnan(data.other_rows)
    residuals = np.nan_to_num(
        data.other_rows - baselines.item_means - baselines.user_biases[:, None]
    )
    raters = trust @ is_rated
    variance = (trust @ residuals**2).sum() / raters.sum()
    sizes, common_counts = is_rated.sum(axis=1), is_rated[:, data.own.items].sum(axis=1)
    size_factors = np.sqrt((np.average(sizes, weights=sizes) + 10) / (sizes + 10))
    implicit = is_rated * np.sqrt(trust * size_factors)[:, None]
    implicit *= np.sqrt(
        regression.IMPLICIT_VARIANCE / ((implicit**2).sum(axis=0) + regression.IMPLICIT_SHRINKAGE)
    )
    explicit = residuals * np.sqrt(trust)[:, None]
    explicit *= np.sqrt(
        regression.EXPLICIT_VARIANCE / variance / (raters + regression.EXPLICIT_SHRINKAGE)
    )
    cross = regression.TERM_CORRELATION * implicit.T @ explicit
    kernel = implicit.T @ implicit + explicit.T @ explicit + cross + cross.T
    popularity, item_biases = baselines.log_popularity, baselines.item_means - baselines.global_mean
    kernel += regression.BIAS_VARIANCE
    kernel += regression.POPULARITY_VARIANCE * np.outer(popularity, popularity)
    kernel += regression.ITEM_MEAN_VARIANCE / variance * np.outer(item_biases, item_biases)
    overlaps = common_counts * size_factors
    local = (overlaps / np.average(overlaps, weights=sizes)) ** 2
    local = trust * np.minimum(local, regression.MAX_LOCAL_WEIGHT)
    local_means = local @ residuals / (local @ is_rated + regression.LOCAL_MEAN_SHRINKAGE)
    prior = baselines.item_means + regression.LOCAL_MEAN_FRACTION * local_means
    noise = 1 - regression.MAX_EXPLAINED_NOISE * raters / (raters + regression.EXPLICIT_SHRINKAGE)
    rated, asked = data.own.items, data.own.asked
    noisy = (kernel + np.diag(noise))[np.ix_(rated, rated)]
    solved = np.linalg.solve(noisy, data.own.values - prior[rated])
    actual, covered = regression.predict_regression(
        data.own, data.profiles, trust, common_counts, baselines
    )
    expected = prior[asked] + kernel[np.ix_(asked, rated)] @ solved
    assert actual == pytest.approx(expected, abs=0.01)
    assert covered.tolist() == is_rated.any(axis=0)[asked].tolist()


def compute_predictions(data, predict="regression", similarity="common"):
    senders = np.arange(len(data.other_rows), dtype=np.int32)
    config = RecommenderConfig(data.catalogue, similarity, predict, has_guard=True)
    return compute_recommendation(data.own, senders, data.encoded, config, 30).predictions


@pytest.mark.parametrize(
    ("predict", "similarity"), [("regression", "common"), ("weighted", "residual")]
)
def test_predictions_are_invariant_to_the_rating_scale(
    create_poll_data, generate_ratings, predict, similarity
):
    table = generate_ratings(100, 80)
    expected = compute_predictions(create_poll_data(table), predict, similarity)
    rescaled = compute_predictions(
        create_poll_data(50 * table - 150, -100.0, 100.0), predict, similarity
    )
    assert (rescaled + 150) / 50 == pytest.approx(expected, abs=2e-3)


def test_large_catalogue_is_compacted(create_poll_data, generate_ratings):
    data = create_poll_data(generate_ratings(100, 80))
    large = data._replace(catalogue=data.catalogue._replace(items=10**12))
    assert compute_predictions(large) == pytest.approx(compute_predictions(data), abs=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("predict", ["regression", "weighted", "mean"])
@pytest.mark.parametrize(
    "table",
    [
        [[nan, nan], [2, 4]],
        [[4, nan]],
        [[4, nan], [nan, nan]],
        [[nan, nan], [nan, nan]],
        [[3, nan], [3, 3], [3, 3]],
        [[5] * 20 + [nan]] + [[5] * 21] * 12,
    ],
    ids=["no ratings", "no answers", "empty answers", "nothing", "no variance", "all copies"],
)
def test_degenerate_inputs_give_predictions_on_the_scale(create_poll_data, table, predict):
    actual = compute_predictions(create_poll_data(np.array(table, float)), predict)
    assert len(actual) and ((actual >= 1) & (actual <= 5)).all()
