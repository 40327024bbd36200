"""Reads the files of the central baselines, whose interpreters may not have whofriends."""

import csv
from itertools import islice
from pathlib import Path

Rows = list[tuple[str, str, float]]


def read_split(train_path: Path, test_path: Path) -> tuple[Rows, Rows]:
    """Return the training and test (user, item, rating) rows. A pair in both is only tested."""
    test = _read_ratings(test_path)
    test_pairs = {row[:2] for row in test}
    return [row for row in _read_ratings(train_path) if row[:2] not in test_pairs], test


def _read_ratings(path: Path) -> Rows:
    with path.open(newline="", encoding="utf-8") as file:
        is_csv = path.suffix == ".csv"
        rows = islice(csv.reader(file), 1, None) if is_csv else (row.split("::") for row in file)
        return [(user, item, float(rating)) for user, item, rating, *_ in rows]
