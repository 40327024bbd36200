"""Fit a Surprise model on all the training ratings, and print its test error as JSON.

Needs only scikit-surprise. The files are CSV with a header, or `::` files without; user, item and
rating come first. Test pairs are excluded from training, so the first file may hold every rating.

    python benchmarks/surprise_baseline.py train.csv test.csv --model item-knn
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import surprise
from rating_files import read_split

MODELS: dict[str, Callable[[], surprise.AlgoBase]] = {
    "item-knn": lambda: surprise.KNNBaseline(
        sim_options={"name": "pearson_baseline", "user_based": False},
        verbose=False,
    ),
    "user-knn": lambda: surprise.KNNBaseline(verbose=False),
    "svd": lambda: surprise.SVD(random_state=0),
    "biases": lambda: surprise.BaselineOnly(verbose=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--model", choices=MODELS, default="item-knn")
    arguments = parser.parse_args()
    train, test = read_split(arguments.train, arguments.test)
    ratings = [rating for _, _, rating in train]
    dataset = surprise.Dataset(surprise.Reader(rating_scale=(min(ratings), max(ratings))))
    trainset = dataset.construct_trainset([(*row, None) for row in train])
    predictions = MODELS[arguments.model]().fit(trainset).test(test)
    rmse = surprise.accuracy.rmse(predictions, verbose=False)
    mae = surprise.accuracy.mae(predictions, verbose=False)
    print(json.dumps({"model": arguments.model, "rmse": rmse, "mae": mae}))


if __name__ == "__main__":
    main()
