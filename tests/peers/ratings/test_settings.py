from whofriends.peers.ratings.settings import RatingFriendsSettings


def test_tuning_selects_the_best_threshold_that_retains_coverage():
    def run_trial(settings):
        k = settings.threshold
        is_empty = k > 40  # the fallback predictor then has the lowest error
        accuracy = {
            "rmse": 0 if is_empty else 1 + abs(k - 20),
            "coverage": 0.5 if is_empty else 0.9,
        }
        return {"accuracy": accuracy | {"friends": 80}}

    assert RatingFriendsSettings(refine="case-study").tune_parameters(run_trial).threshold == 20
