import numpy as np
import pytest

from whofriends.protocol.friends.closed_forms import (
    compute_discovery_accuracy,
    compute_refined_accuracy,
    compute_threshold,
)

# λ, Δ, then ρ and τ of discovery, of Theorem 1 and of Section V, computed independently.
EXACT_MEANS = [
    (20, 10, (0.6010, 0.3498), (0.6856, 0.2619), (0.4264, 0.0630)),
    (100, 50, (0.6258, 0.3642), (0.8562, 0.0955), (0.5599, 0.0296)),
    (50, 50, (0.4237, 0.0663), (0.9164, 0.0998), (0.4088, 0.0100)),
    (400, 400, (0.4313, 0.0675), (0.9698, 0.0326), (0.4268, 0.0040)),
]


@pytest.mark.parametrize(
    ("spread", "resolution", "discovery", "theorem", "case_study"), EXACT_MEANS
)
def test_closed_forms_match_independently_computed_means(
    spread, resolution, discovery, theorem, case_study
):
    assert compute_discovery_accuracy(10**5, spread, resolution, 1) == pytest.approx(
        discovery, abs=1e-4
    )
    assert compute_refined_accuracy(spread, resolution, 1) == pytest.approx(theorem, abs=2e-4)
    assert compute_refined_accuracy(spread, resolution, 1, True) == pytest.approx(
        case_study, abs=2e-4
    )


def test_threshold_is_the_expected_overlap_at_the_resolution():
    others = np.setdiff1d(np.arange(-3000, 3000), [0, 50])
    overlap = np.exp(-2 * (abs(others) + abs(others - 50)) / 100).sum()
    assert compute_threshold(100, 50) == pytest.approx(overlap, abs=0.01)
