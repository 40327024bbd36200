import numpy as np
import pytest

from whofriends.protocol.ratings.counts import detect_log_scale
from whofriends.protocol.ratings.recommendation import RecommenderConfig, compute_recommendation


def test_stars_are_not_counts(create_poll_data, generate_ratings):
    data = create_poll_data(generate_ratings(50, 40))
    assert detect_log_scale(data.profiles, data.catalogue) is None


def test_predictions_estimate_the_mean_count_in_any_unit(create_poll_data):
    rng = np.random.default_rng(0)
    table = rng.lognormal(0, 1.5, (100, 400))
    table[rng.random(table.shape) < 0.3] = np.nan
    table[0, ::2] = np.nan
    predictions = []
    for unit in (1, 60):
        data = create_poll_data(unit * table, 0.0, unit * 1e4)
        assert detect_log_scale(data.profiles, data.catalogue) is not None
        config = RecommenderConfig(data.catalogue, "common", "regression", has_guard=True)
        senders = np.arange(99, dtype=np.int32)
        result = compute_recommendation(data.own, senders, data.encoded, config, 99)
        predictions.append(result.predictions / unit)
    assert predictions[0] == pytest.approx(predictions[1], abs=0.01)
    # The mean is 3.1 and the median is 1. The peer's own 140 counts move it by about 0.5.
    assert predictions[0].mean() == pytest.approx(np.exp(1.5**2 / 2), abs=1)
