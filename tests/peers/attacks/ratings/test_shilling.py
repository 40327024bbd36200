import numpy as np
import pytest

import whofriends

WORLD = {"users": 400, "items": 600, "ratings": 16_000, "watch": 5}
MEAN_PREDICTOR = {"predict": "mean", "friends": 100}


def measure_shift(run_ratings, protocol, *attacks, **keys):
    """Return the change in each user's mean prediction for the targets, by user id."""
    means = []
    for byzantine in ([], list(attacks)):
        result = run_ratings(WORLD, protocol, byzantine=byzantine, **keys)
        watched = result.summary["world"]["watched"]
        rows = result.table("predictions")
        rows = rows.filter(rows["item"].is_in(watched)).drop("item").group_by("user").mean()
        means.append(dict(rows.select("user", "prediction").iter_rows()))
    assert result.summary["world"]["targets"] == watched
    return {int(user): after - means[0][user] for user, after in means[1].items()}


@pytest.mark.parametrize(
    ("attack", "sign"),
    [
        ({"kind": "push"}, 1),
        ({"kind": "push", "filler": "own"}, 1),
        ({"kind": "nuke", "filler": "popular"}, -1),
        ({"kind": "copy"}, 1),
    ],
    ids=str,
)
def test_default_predictor_shifts_under_a_third_as_far_as_the_mean(run_ratings, attack, sign):
    attack = attack | {"share": 0.1, "items": 5}
    paper, default = (
        np.mean([*measure_shift(run_ratings, keys, attack).values()])
        for keys in (MEAN_PREDICTOR, {})
    )
    assert sign * paper > 0.1
    assert abs(default) < abs(paper) / 3


def test_nuke_succeeds_without_the_guard(run_ratings):
    shift = measure_shift(
        run_ratings,
        {"guard": False},
        {"kind": "nuke", "filler": "random", "share": 0.1, "items": 5},
    )
    assert np.mean([*shift.values()]) < -0.5


def test_attack_affects_only_victims(run_ratings):
    attack = {"kind": "copy", "share": 0.1, "items": 5, "victims": [3, 8]}
    assert {
        user
        for user, shift in measure_shift(run_ratings, MEAN_PREDICTOR, attack).items()
        if abs(shift) > 1e-5
    } == {3, 8}


def test_late_attack_affects_only_later_predictions(run_ratings):
    attack = {"kind": "nuke", "share": 0.1, "items": 5, "filler": "own", "start": "30s"}
    result = run_ratings(
        WORLD, MEAN_PREDICTOR | {"refresh": "1min"}, byzantine=[attack], duration="100s"
    )
    watched = dict(result.timeline.select("time_ms", "accuracy.watched").iter_rows())
    assert watched[50_000] == pytest.approx(watched[20_000], abs=0.02)
    assert watched[100_000] < watched[50_000] - 0.5


@pytest.mark.slow
def test_guard_limits_push_on_movielens(shared):
    def get_watched_mean(name, **keys):
        result = whofriends.run(shared / f"scenarios/{name}.toml", set={"world.watch": 10} | keys)
        return result.figures["accuracy.watched"]

    push = [{"kind": "push", "share": 0.1}]
    paper, default = (
        get_watched_mean(name, byzantine=push) - get_watched_mean(name)
        for name in ("ratings-paper", "ratings-best")
    )
    assert abs(default) < paper / 3
