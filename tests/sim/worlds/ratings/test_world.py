import numpy as np
import pytest

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.settings import DataSource
from whofriends.sim.worlds.base import InvalidOutputError, PeerMasks
from whofriends.sim.worlds.noise import NoiseSettings
from whofriends.sim.worlds.ratings import RatingsSettings, SyntheticSettings

TRAIN = "ann,007,4\nann,b,2\nbo,007,5\ncy,c,1\n"
TEST = "ann,c,5\nann,d,1\nann,e,4\nbo,b,3\n"


@pytest.fixture
def build_world(tmp_path):
    def build_world(noise=0.0, **keys):
        for key in {"path", "train", "test"} & set(keys):
            header = ["user", "item", "rating", "time"][: keys[key].split()[0].count(",") + 1]
            (tmp_path / f"{key}.csv").write_text(",".join(header) + "\n" + keys[key])
            keys[key] = DataSource(str(tmp_path / f"{key}.csv"))
        settings = RatingsSettings(**keys)
        settings.validate_keys()
        return settings.build_world(1, NoiseSettings(ratings=noise))

    return build_world


def create_masks(size):
    return PeerMasks(np.ones(size, bool), np.ones(size, bool))


OUTPUTS = [
    {"predictions": [2, 3, 4], "covered": [1, 0, 1], "friends": [1, 2], "similarity": [0.25, 0.5]},
    {"predictions": np.array([4.0])},
    {"predictions": []},
]


def test_metrics_match_a_manual_calculation(build_world):
    score = build_world(train=TRAIN, test=TEST, top=2).compute_score(OUTPUTS, create_masks(3))
    expected = {
        "accuracy.rmse": (14 / 4) ** 0.5,
        "accuracy.mae": 6 / 4,
        "accuracy.coverage": 3 / 4,
        "accuracy.precision": 1 / 2,  # Ann's best two are e and d; c and e are relevant.
        "accuracy.recall": 1 / 2,
        "accuracy.ndcg": 1 / (1 + 1 / np.log2(3)),
        "accuracy.friends": 2 / 3,
        "accuracy.unanswered": 0,
        "baselines.own_mean.rmse": (13 / 4) ** 0.5,
    }
    assert {key: score.overall[key] for key in expected} == pytest.approx(expected)
    assert score.per_peer["rmse"] == pytest.approx([(13 / 3) ** 0.5, 1, np.nan], nan_ok=True)


def test_only_honest_online_peers_are_scored(build_world):
    world = build_world(train=TRAIN, test=TEST)
    online = np.array([False, True, True])
    assert (
        world.compute_score(OUTPUTS, PeerMasks(np.ones(3, bool), online)).overall["accuracy.rmse"]
        == 1
    )
    assert world.compute_score(OUTPUTS, PeerMasks(~online, online)).overall["accuracy.rmse"] is None


def test_a_peer_without_an_output_is_counted_and_scored_at_its_mean_rating(build_world):
    score = build_world(train=TRAIN, test=TEST).compute_score([None, *OUTPUTS[1:]], create_masks(3))
    assert score.overall["accuracy.unanswered"] == 1
    assert score.per_peer["rmse"][0] == score.per_peer["own_mean.rmse"][0] == pytest.approx(3**0.5)


VALID = OUTPUTS[0]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (7, "a dict whose 'predictions' has 3 numbers, one per asked item, got int 7"),
        ([2, 3, 4], "a dict whose 'predictions' has 3 numbers"),
        ({"prediction": [2, 3, 4]}, r"got a dict with the keys \['prediction'\]"),
        ({"predictions": 3}, "3 finite numbers in 'predictions', one per asked item, got int 3"),
        ({"predictions": [1]}, "got a list of length 1"),
        ({"predictions": np.ones((3, 1))}, r"with shape \(3, 1\)"),
        ({"predictions": [1, np.nan, 1]}, "got the value nan"),
        ({"predictions": [1, 1e300, 1]}, r"got the value 1e\+300"),
        ({"predictions": ["a", 1, []]}, "3 finite numbers in 'predictions'"),
        (VALID | {"covered": [1]}, "3 finite numbers in 'covered'"),
        (VALID | {"friends": [1, 3]}, "from 0 to 2 in 'friends', got the id 3"),
        (VALID | {"friends": [1.0, 2.0]}, "peer ids from 0 to 2 in 'friends'"),
        (VALID | {"similarity": [1]}, "2 finite numbers in 'similarity', one per friend"),
        ({"predictions": [2, 3, 4], "freinds": [1]}, "the key 'friends', got 'freinds'"),
    ],
)
def test_an_invalid_output_is_rejected_with_the_expected_shape(build_world, output, message):
    with pytest.raises(InvalidOutputError, match=message):
        build_world(train=TRAIN, test=TEST).validate_output(0, output)


def test_valid_outputs_may_have_further_keys(build_world):
    outputs = [output | {"rounds": 2} for output in OUTPUTS]
    assert build_world(train=TRAIN, test=TEST).find_invalid_outputs(outputs, np.arange(3)) == {}


def test_tables_keep_the_original_ids(build_world):
    tables = build_world(train=TEST, test=TRAIN, scale=(1, 5)).build_tables(
        [{**OUTPUTS[0], "predictions": [1, 2], "covered": None}, OUTPUTS[1], None], create_masks(3)
    )
    predictions, neighbours = (list(zip(*table.values(), strict=True)) for table in tables.values())
    assert [row[:4] for row in predictions] == [
        ("ann", "007", 4, 1),
        ("ann", "b", 2, 2),
        ("bo", "007", 5, 4),
    ]
    assert neighbours == [("ann", "cy", 0.5), ("ann", "bo", 0.25)]


def test_peer_inputs_do_not_depend_on_test_ratings(build_world):
    first, second = (
        build_world(train=TRAIN, test=test) for test in (TEST, TEST.replace(",5", ",9"))
    )
    assert first.known == second.known
    for peer in range(3):
        assert all(map(np.array_equal, first.own(peer), second.own(peer), strict=True))


def test_a_pair_in_both_files_is_removed_from_training(build_world):
    world = build_world(train=TRAIN + "bo,b,3\n", test=TEST)
    assert (
        world.get_metadata()["leaked"],
        world.get_metadata()["train"],
        len(world.own(1).items),
    ) == (1, 4, 1)


@pytest.mark.parametrize(("split", "expected"), [("time", [3, 4]), ("user-time", [2, 4])])
def test_splits_by_time_hold_out_the_latest(build_world, split, expected):
    rows = "a,x,1,10\na,y,2,20\nb,x,4,40\nb,y,3,30\n"
    assert (
        sorted(build_world(path=rows, split=split, holdout=0.5, scale=(1, 5)).data.test.values)
        == expected
    )


def test_validation_splits_only_the_training_ratings():
    world = SyntheticSettings(users=50, items=80).build_world(1, NoiseSettings())
    parts = world.create_validation_world().data
    pairs = np.concatenate((parts.train.encode_pairs(80), parts.test.encode_pairs(80)))
    assert np.array_equal(np.sort(pairs), world.train.encode_pairs(80))


def test_noise_has_the_stated_deviation_and_does_not_change_the_test_ratings():
    clean, noisy = (
        SyntheticSettings().build_world(1, NoiseSettings(ratings=sd)) for sd in (0, 0.25)
    )
    errors = (noisy.train.values - clean.train.values)[clean.train.values == 3]
    assert errors.std() == pytest.approx(0.25, abs=4 * 0.25 / np.sqrt(2 * len(errors)))
    assert (noisy.train.values.min(), noisy.train.values.max()) == (1, 5)
    for peer in 2 * list(range(noisy.size)):
        noisy.own(peer)
    assert noisy.fault_counts["ratings"] == np.sum(noisy.train.values != clean.train.values)
    assert np.array_equal(noisy.queries.rows.values, clean.queries.rows.values)


PRESPLIT = {"train": TRAIN, "test": TEST}
LIKES = "a,x\na,y\nb,x\nb,z\nc,y\n"


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({}, "world.path"),
        ({"train": TRAIN}, "world.test"),
        ({"path": TRAIN, "test": TEST}, "world.path"),
        (PRESPLIT | {"holdout": 0.1}, "world.holdout"),
        (PRESPLIT | {"scale": (2, 5)}, "world.scale"),
        (PRESPLIT | {"scale": (5, 1)}, "world.scale"),
        (PRESPLIT | {"relevant": 6}, "world.relevant"),
        (PRESPLIT | {"watch": ("7",)}, "world.watch"),
        (PRESPLIT | {"watch": 9}, "world.watch"),
        ({"train": TRAIN, "test": TRAIN}, "world.train"),
        ({"path": TRAIN, "holdout": 0.01}, "world.holdout"),
        ({"path": TRAIN, "folds": 2, "holdout": 0.5}, "world.holdout"),
        ({"path": TRAIN, "folds": 2, "fold": 3}, "world.fold"),
        ({"path": TRAIN, "fold": 1}, "world.fold"),
        ({"path": TRAIN, "folds": 2, "split": "time"}, "world.split"),
        ({"path": "a,x,1\na,y,2\na,z,3\n"}, "world.path"),
        ({"path": LIKES, "noise": 0.1}, "noise.ratings"),
        ({"path": LIKES, "negatives": 0}, "world.negatives"),
    ],
)
def test_invalid_settings_are_rejected(build_world, keys, key):
    with pytest.raises(BadSetting) as error:
        build_world(**keys)
    assert error.value.key == key
