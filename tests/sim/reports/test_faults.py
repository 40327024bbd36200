import numpy as np
import pytest

from whofriends.sim.reports.faults import measure_recovery


@pytest.mark.parametrize(
    ("values", "end_s", "better", "expected"),
    [
        ([1, 1, 5, 4, 2, 1.3, 1], 25, "lower", "within 25 s"),
        ([1, 1, 1, 1, 5, 1, 1], 25, "lower", "within 25 s"),  # the effect is delayed
        ([1, 1, 5, 1, 1, 1, 1], 45, "lower", "within 5 s"),  # counted from the fault's end
        ([0, 0, 5, 1, 0.4, 0, 0], 15, "lower", "within 25 s"),
        ([1, 1, 5, 4, 3, 3, 3], 25, "lower", "not recovered after 35 s"),
        ([1, 1, 1.05, 0, 0, 0, 0], 25, "lower", "stayed within 10%"),
        ([1, 1, 0, 0.5, 2, 2, 2], 25, "higher", "within 15 s"),
        ([1, 1, 0, 0.5, 1.5, 1, 1], 25, None, "within 25 s"),
        ([1, 1, 5, 5, 5, 5, 5], 99, "lower", "unknown: no sample after the fault's end"),
        ([9, 8, 6, 4, 3, 2, 1], 25, None, "still lower after 35 s"),
        ([1, 1], 25, "lower", "unknown: no later sample"),
        ([], 25, "lower", "unknown: no earlier sample"),
    ],
)
def test_recovery_from_a_fault_that_starts_at_15_s(values, end_s, better, expected):
    times_ms = 10_000 * np.arange(len(values))
    assert (
        measure_recovery(times_ms, np.array(values), 15_000, end_s * 1000, better).text == expected
    )
