from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy import stats

import whofriends
from whofriends.sim.reports.notebook import render_sweep_preview
from whofriends.sim.reports.sweep import build_sweep_page, choose_axis
from whofriends.sim.reports.sweep_view import SweepOptions

SEED_EFFECTS = {1: 0.0, 2: 0.3, 3: 0.1}


def get_sections(sweep, **options):
    page = build_sweep_page(sweep, SweepOptions(**options))
    return {section.title: section for section in page.sections}


def test_means_have_t_intervals_and_differences_are_paired(build_sweep, get_tooltips):
    varied = {"size": [1, 2], "rule": ["old", "new"]}
    sweep = build_sweep(
        varied, lambda size, rule, seed: size + SEED_EFFECTS[seed] - (rule == "new") / 8
    )
    sections, sample = get_sections(sweep), 2 + np.array(list(SEED_EFFECTS.values()))
    low, high = stats.t.interval(0.95, 2, sample.mean(), stats.sem(sample))
    expected = f"old at 2: {sample.mean():.3f} ({low:.3f} to {high:.3f})"
    assert expected in get_tooltips(sections["Means"].figures[0])
    # The variance between seeds exceeds the rule's effect, and cancels only in paired runs.
    assert get_tooltips(sections["Paired differences"].figures[0]) == [
        f"new at {size}: -0.1250 (-0.1250 to -0.1250)" for size in (1, 2)
    ]


@pytest.mark.parametrize(
    ("varied", "figure_count", "mark_count"),
    [
        ({}, 1, 1),
        ({"rule": ["a", "b", "c"]}, 1, 3),
        ({"shuffle": [True, False]}, 1, 2),
        ({"size": [5]}, 1, 1),
        ({"rule": ["a", "b"], "attack": ["x", "y", "z"]}, 1, 6),
        ({"a": [1, 2, 3], "b": [1, 2], "rule": ["x", "y"]}, 2, 12),
        ({"rule": ["a" * 40 + str(middle) + "a" * 40 for middle in (1, 2)], "b": [1, 2]}, 1, 4),
    ],
)
def test_every_setting_is_plotted(build_sweep, get_tooltips, varied, figure_count, mark_count):
    figures = get_sections(build_sweep(varied, lambda *run: SEED_EFFECTS[run[-1]]))["Means"].figures
    assert len(figures) == figure_count
    assert sum(len(set(get_tooltips(figure))) for figure in figures) == mark_count


def test_failed_runs_are_listed_with_replay_command(build_sweep):
    sweep = build_sweep({"size": [1, 2]}, lambda size, seed: None if (size, seed) == (2, 3) else 1)
    (listing,) = get_sections(sweep)["Failed runs"].listings
    assert listing.title == "size = 2, seed = 3" and listing.text.endswith("run x --seed 3")
    assert [(row[0], row[-2]) for row in get_sections(sweep)["Means"].tables[0].rows] == [
        ("1", 3),
        ("2", 2),
    ]


def test_page_reports_that_all_runs_failed(build_sweep):
    sweep = build_sweep({"size": [1, 2]}, lambda *_: None)
    assert "6 runs failed" in build_sweep_page(sweep).render_html()
    assert "6 runs failed" in render_sweep_preview(sweep)


def test_single_seed_has_no_confidence_interval(build_sweep, get_tooltips):
    sweep = build_sweep({"rule": ["a", "b"]}, lambda rule, _: ord(rule), seeds=(1,))
    assert "Confidence intervals need at least two seeds." in build_sweep_page(sweep).notes
    assert not any("(0" in label for label in get_tooltips(get_sections(sweep)["Means"].figures[0]))


@pytest.mark.parametrize(
    ("values", "is_log"), [([10, 100, 1000], True), ([1, 2, 3, 4, 5], False), ([0, 1, 100], False)]
)
def test_axis_is_logarithmic_for_geometric_values(values, is_log):
    assert choose_axis("x", values).log == is_log


RULE_ERRORS = {"old": 1.0, "new": 0.5, "broken": 100.0}


@pytest.fixture(scope="module")
def outlier_sweep(build_sweep):
    return build_sweep(
        {"rule": list(RULE_ERRORS), "size": [1, 2]},
        lambda rule, size, seed: (
            RULE_ERRORS[rule] * size + SEED_EFFECTS[seed] * RULE_ERRORS[rule] / 10
        ),
    )


def list_markers(figure):
    """Return the colour and the path of the markers of each series."""
    marks = ElementTree.fromstring(figure.panels[0]).iterfind(".//*[@aria-roledescription='point']")
    return {
        mark.get("aria-label").split()[0]: (mark.get("stroke"), mark.get("d")) for mark in marks
    }


def test_every_pair_matches_a_paired_t_test(outlier_sweep):
    table = get_sections(outlier_sweep)["Paired differences"].tables[1]
    cells = {row[0]: row[1] for row in table.rows}
    assert len(cells) == 6
    for first, second in combinations(RULE_ERRORS, 2):
        first_errors, second_errors = (
            outlier_sweep.runs.filter(rule=rule, size=2)["accuracy.error"]
            for rule in (first, second)
        )
        low, high = stats.ttest_rel(second_errors, first_errors).confidence_interval()
        mean, _, half_width, verdict = cells[f"{second} − {first}, 2"].replace("−", "-").split()
        assert float(mean) == pytest.approx((low + high) / 2, rel=1e-3)
        assert float(half_width) == pytest.approx((high - low) / 2, rel=0.05, abs=1e-9)
        assert verdict == ("higher" if low > 0 else "lower")


def test_verdict_follows_the_direction_of_a_known_metric(build_sweep):
    sweep = build_sweep(
        {"rule": ["a", "b", "c"]}, lambda rule, seed: {"a": 1, "b": 0, "c": seed / 2}[rule]
    )
    sweep.runs = sweep.runs.with_columns(pl.lit(0.0).alias("accuracy.tau"))
    section = get_sections(sweep)["Paired differences"]
    assert [row[1] for row in section.tables[0].rows] == ["-1 ± 0\nbetter", "0 ± 1.2"]
    assert "Negative means better than with a." in section.figures[0].caption


@pytest.mark.parametrize(
    ("baseline", "label"),
    [("new", "old − new, 1"), ("2.0", "old, 1 − 2"), ("size=2", "old, 1 − 2")],
)
def test_baseline_selects_the_compared_key_and_value(outlier_sweep, baseline, label):
    row = get_sections(outlier_sweep, baseline=baseline)["Paired differences"].tables[0].rows[0]
    assert row[0] == label and float(row[1].split()[0]) == pytest.approx(
        0.5 if baseline == "new" else -1, rel=0.02
    )


def test_series_keep_their_markers_when_others_are_absent(outlier_sweep):
    sections = get_sections(outlier_sweep)
    markers = list_markers(sections["Means"].figures[0])
    assert len({path for _, path in markers.values()}) == 3
    assert list_markers(sections["Paired differences"].figures[0]).items() < markers.items()
    means = get_sections(outlier_sweep, hide=["new"])["Means"]
    del markers["new"]
    assert list_markers(means.figures[0]) == markers
    assert "Not shown: rule = new." in means.figures[0].caption and len(means.tables[0].rows) == 6


def test_log_scale_is_named_and_keeps_every_point(outlier_sweep, get_tooltips):
    sections = get_sections(outlier_sweep, log=True)
    means, differences = (sections[title].figures[0] for title in ("Means", "Paired differences"))
    assert "error, log scale" in means.panels[0] and len(get_tooltips(means)) == 6
    assert "symmetric log" in differences.panels[0] and len(get_tooltips(differences)) == 4


@pytest.mark.parametrize("smallest_error", [0, 0.001])
def test_log_scale_clips_intervals_and_keeps_their_data(build_sweep, get_tooltips, smallest_error):
    sweep = build_sweep({"size": [0, 1]}, lambda size, seed: smallest_error + size * 10**seed)
    figure = get_sections(sweep, log=True)["Means"].figures[0]
    assert len(get_tooltips(figure)) == 2 and "is clipped" in figure.caption
    assert figure.table.rows[1][2] < 0 and "−" not in figure.panels[0]


def test_constant_metric_has_no_chart(build_sweep):
    sections = get_sections(build_sweep({"size": [1, 2]}, lambda *_: 0.5))
    assert not sections["Means"].figures and not sections["Paired differences"].figures
    assert "not plotted: error" in sections["Means"].intro


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "3"}, r"--baseline: '3' is not a varied value \(a: 1, 2; b: 2, 4; c: 9\)"),
        ({"baseline": 2}, "several keys; write a=2 or b=2"),
        ({"baseline": 9}, "c has no other value"),
        ({"hide": [1, "a=2"]}, "every value of a is hidden"),
        ({"hide": "other"}, "--hide: 'other' is not a varied value"),
    ],
)
def test_invalid_options_are_rejected(build_sweep, tmp_path, options, message):
    sweep = build_sweep({"a": [1, 2], "b": [2, 4], "c": [9]}, lambda *_: 0.5)
    with pytest.raises(whofriends.BadInput, match=message):
        whofriends.report(sweep, tmp_path / "page.html", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [{"baseline": 0}, {"hide": ["a"]}, {"log": True}])
def test_sweep_options_are_rejected_for_a_run(ring_result, tmp_path, options):
    with pytest.raises(whofriends.BadInput, match="applies only to a sweep"):
        whofriends.report(ring_result.directory, tmp_path / "page.html", **options)
