from benchmarks import tables
from benchmarks.case import Bound, Case, CaseResult
from benchmarks.harness import Measurement


def make_result(wall_s, work=None, peak_gb=1.0, reference_s=None, **case):
    own, reference = (
        seconds and Measurement(seconds, seconds, peak_gb, "", "")
        for seconds in (wall_s, reference_s)
    )
    return CaseResult(Case("ring", "101 peers", [], **case), own, reference, work)


def parse_cells(row):
    return [cell.strip() for cell in row.split("|")[1:-1]]


def test_case_row_compares_time_per_unit_of_work():
    row = tables.format_case_row(
        make_result(3.0, 10, baseline_name="first"), {"first": make_result(2.0, 100)}
    )
    assert (
        dict(zip(tables.CASE_COLUMNS, parse_cells(row), strict=True))[tables.CASE_COLUMNS[-2]]
        == "15.00"
    )


def test_growth_pairs_cases_by_name_and_cancels_start_up():
    # Start-up takes 1 s in both; a unit of work takes 0.01 s and 0.5 s.
    usual = {"fast": make_result(2.0, 100), "slow": make_result(2.0, 2)}
    large = {
        "fast": make_result(11.0, 1000, peak_gb=3.0),
        "slow": make_result(11.0, 20, baseline_name="fast"),
        "only large": make_result(1.0),
    }
    assert list(map(parse_cells, tables.format_growth_rows(usual, large))) == [
        ["fast", "10.00", "5.50", "3.00", ""],
        ["slow", "10.00", "5.50", "1.00", "50.00"],
    ]


def test_bound_rows_report_met_missed_and_missing_reference():
    bounds = [
        Bound("wall s", lambda own: own.wall_s, at_most=2),
        Bound(
            "speed",
            lambda own, reference: reference.wall_s / own.wall_s,
            at_least=4,
            is_relative=True,
        ),
    ]
    results = [make_result(2.0, reference_s=7.0, bounds=bounds), make_result(2.5, bounds=bounds)]
    assert [parse_cells(row)[3:] for row in tables.format_bound_rows(results)] == [
        ["2", "≤ 2", "met"],
        ["3.5", "≥ 4", "**missed**"],
        ["2.5", "≤ 2", "**missed**"],
        ["", "≥ 4", "needs --against"],
    ]
