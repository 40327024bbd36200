import numpy as np
import pytest

from whofriends.protocol.ratings.baselines import fit_baselines
from whofriends.protocol.ratings.item_statistics import compute_item_statistics
from whofriends.protocol.ratings.similarity import (
    compute_similarities,
    count_common_items,
    select_most_similar,
)


def compute_cosine(a, b):
    norms = np.linalg.norm(a) * np.linalg.norm(b)
    return a @ b / norms if norms > 1e-9 else 0


DEFINITIONS = {
    "common": lambda a, b, either: len(a),
    "jaccard": lambda a, b, either: len(a) / either,
    "paper": lambda a, b, either: 1 - np.abs(a - b).sum() / (4 * len(a)),
    "cosine": lambda a, b, either: compute_cosine(a, b),
    "pearson": lambda a, b, either: compute_cosine(a - a.mean(), b - b.mean()),
    "residual": lambda a, b, either: compute_cosine(a, b) * len(a) / (len(a) + 100),
}


@pytest.mark.parametrize("kind", DEFINITIONS)
def test_similarity_matches_its_definition(kind, create_poll_data, generate_ratings):
    table = generate_ratings(60, 40, density=0.2) - 3  # includes zero and negative ratings
    table[5] = np.nan
    own_row, other_rows, catalogue, own, _, profiles = create_poll_data(table, -2.0, 2.0)
    baselines = fit_baselines(
        profiles, np.ones(59), compute_item_statistics(profiles, catalogue), catalogue
    )
    if kind == "residual":
        own_row = own_row - baselines.item_means - baselines.estimate_bias(own)
        other_rows = other_rows - baselines.item_means - baselines.user_biases[:, None]
    expected = []
    for row in other_rows:
        both, either = ~np.isnan(own_row + row), np.sum(~np.isnan(own_row) | ~np.isnan(row))
        expected.append(DEFINITIONS[kind](own_row[both], row[both], either) if both.any() else 0)
    common = count_common_items(own, profiles, catalogue)
    actual = compute_similarities(kind, own, profiles, common, catalogue, baselines)
    assert actual == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("count", [0, 1, 7, 30, 99])
def test_selection_breaks_ties_by_lower_index(count):
    rng = np.random.default_rng(count)
    scores, eligible = rng.integers(0, 5, 50).astype(float), rng.random(50) < 0.7
    ranked = sorted(np.flatnonzero(eligible), key=lambda index: (-scores[index], index))
    assert select_most_similar(scores, eligible, count).tolist() == sorted(ranked[:count])
