"""Fit Bayesian SVD++ flipped on all the training ratings, and print its test error as JSON.

Needs only myfm. The files are CSV with a header, or `::` files without; user, item and rating come
first. Test pairs are excluded from training, so the first file may hold every rating.

    python benchmarks/myfm_baseline.py train.csv test.csv
"""

import argparse
import json
from pathlib import Path

import myfm
import numpy as np
from rating_files import read_split
from scipy import sparse


def build_features(is_rated: sparse.csr_matrix) -> sparse.csr_matrix:
    """Return each row's one-hot id, followed by the row scaled to unit length."""
    scales = 1 / np.sqrt(np.maximum(is_rated.getnnz(axis=1), 1))
    return sparse.hstack([sparse.identity(len(scales)), sparse.diags(scales) @ is_rated], "csr")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--rank", type=int, default=10)
    parser.add_argument("--iterations", type=int, default=200)
    arguments = parser.parse_args()
    train, test = read_split(arguments.train, arguments.test)
    user_ids, item_ids, ratings = map(np.array, zip(*train, *test, strict=True))
    users, items = (np.unique(ids, return_inverse=True)[1] for ids in (user_ids, item_ids))
    user_count, item_count = users.max() + 1, items.max() + 1
    train_rows, test_rows = slice(len(train)), slice(len(train), None)
    is_rated = sparse.csr_matrix(
        (np.ones(len(train)), (users[train_rows], items[train_rows])), (user_count, item_count)
    )
    features = build_features(is_rated), build_features(is_rated.T.tocsr())

    def build_blocks(rows: slice) -> list[myfm.RelationBlock]:
        return [*map(myfm.RelationBlock, (users[rows], items[rows]), features, strict=True)]

    # The priors of myFM assume ratings of about unit variance.
    known = ratings[train_rows]
    mean, std = known.mean(), known.std()
    model = myfm.MyFMRegressor(rank=arguments.rank).fit(
        None,
        (known - mean) / std,
        X_rel=build_blocks(train_rows),
        n_iter=arguments.iterations,
        group_shapes=[user_count, item_count, item_count, user_count],
    )
    predictions = mean + std * model.predict(None, X_rel=build_blocks(test_rows))
    errors = predictions.clip(known.min(), known.max()) - ratings[test_rows]
    print(json.dumps({"rmse": np.sqrt(np.mean(errors**2)), "mae": np.abs(errors).mean()}))


if __name__ == "__main__":
    main()
