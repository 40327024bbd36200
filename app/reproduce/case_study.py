"""Reproduction of Wong and Marbach's Section V: the three panels of Figure 2."""

import math
from typing import Any

import numpy as np

from whofriends.peers.ratings.settings import MIN_RELATIVE_COVERAGE
from whofriends.protocol.base.types import Array
from whofriends.reproduce.ratings_source import PAPER_USER_COUNT
from whofriends.reproduce.runner import ExperimentRunner, Measurement, build_cases, decide_verdict
from whofriends.sim.reports import charts
from whofriends.sim.reports.charts import Axis, Series
from whofriends.sim.reports.page import Claim, Figure, Section

RMSE, COVERAGE = "accuracy.rmse", "accuracy.coverage"
DISCOVERY_ONLY, REFINED = "discovery alone", "refined"
METHOD_COLOURS = {DISCOVERY_ONLY: charts.ORANGE, REFINED: charts.BLUE}
PAPER_FRIEND_COUNT, PAPER_RMSE_GAIN = 136, 0.01
COVERAGE_CRITERION = f"{MIN_RELATIVE_COVERAGE:.0%} of the coverage"
SIGNIFICANCE_CRITERION = (
    f"the mean change is −{PAPER_RMSE_GAIN:.0%} or better, with {COVERAGE_CRITERION} retained"
)


def reproduce_figure_2a(lab: ExperimentRunner) -> Section:
    """Reproduce Figure 2 (a): the RMSE against λ, with k tuned."""
    sizes = _scale_friend_counts(lab, lab.select_size([68, 136, 272], [34, 68, 136, 204, 272, 408]))
    measured = lab.run_sweep(
        "figure-2a",
        _create_scenario(lab),
        method={
            DISCOVERY_ONLY: {"protocol.refine": "none"},
            REFINED: {"protocol.refine": "case-study"},
        },
        friends=build_cases("protocol.friends", sizes),
    )
    change = _compute_rmse_change(measured)
    is_significant = _is_significant(change, _compute_relative_coverage(measured))
    claim = Claim(
        "Figure 2 (a)",
        "With k tuned, refinement lowers the RMSE by at least 1%.",
        f"Over λ from {sizes[0]} to {sizes[-1]}, it changes the RMSE by {min(change.y):+z.2%} at "
        f"best and {max(change.y):+z.2%} at worst. The claim holds at {is_significant.sum()} of "
        f"{len(sizes)} values.",
        f"at each λ, {SIGNIFICANCE_CRITERION}.",
        decide_verdict(is_significant),
    )
    x_axis = Axis("friends, λ")
    return Section(
        "Figure 2 (a): set size",
        f"The paper used Netflix ratings of {PAPER_USER_COUNT:,} users. This uses "
        f"{lab.ratings_source.description}. Each seed holds out a random fifth of the ratings, "
        "and k is tuned on the training ratings alone. Where no neighbour rated an item, the "
        "prediction is the user's own mean.",
        [claim],
        [
            *_plot_rmse_and_coverage(measured, x_axis, "2 (a)"),
            _plot_change(change, x_axis, "2 (a)"),
        ],
    )


def reproduce_figure_2b(lab: ExperimentRunner) -> Section:
    """Reproduce Figure 2 (b): the RMSE against k."""
    (friend_count,) = _scale_friend_counts(lab, [PAPER_FRIEND_COUNT])
    k_values = sorted({round(part / 32 * friend_count) for part in (0, 1, 2, 3, 4, 6, 8, 12, 16)})
    measured = lab.run_sweep(
        "figure-2b",
        _create_scenario(lab, friends=friend_count, refine="case-study"),
        threshold=build_cases("protocol.threshold", k_values),
    )
    rmse, coverage = measured.get_means(RMSE), measured.get_means(COVERAGE)
    usable = np.flatnonzero(coverage >= MIN_RELATIVE_COVERAGE * coverage[0])
    relative_range = rmse[usable].max() / rmse[usable].min() - 1
    claim = Claim(
        "Figure 2 (b)",
        "The RMSE is robust to the choice of k.",
        f"For k from 0 to {k_values[usable[-1]]}, the RMSE stays within {relative_range:.2%} of "
        f"its minimum, which is at k = {k_values[usable[rmse[usable].argmin()]]}.",
        f"over the k that retain {COVERAGE_CRITERION}, the RMSE varies by under 1%. A refinement "
        "with little effect passes this too.",
        decide_verdict([relative_range < 0.01] if len(usable) > 1 else []),
    )
    return Section(
        "Figure 2 (b): threshold",
        f"λ = {friend_count}, and k is not tuned.",
        [claim],
        _plot_rmse_and_coverage(measured, Axis("threshold, k"), "2 (b)"),
    )


def reproduce_figure_2c(lab: ExperimentRunner) -> Section:
    """Reproduce Figure 2 (c): the RMSE against the mean degree of the meeting graph."""
    user_count = lab.ratings_source.user_count
    scale = min(math.sqrt(user_count / PAPER_USER_COUNT), user_count / 1000)
    degrees = [
        round(scale * m) for m in lab.select_size([200, 400, 800], [200, 300, 400, 600, 800])
    ]
    measured = lab.run_sweep(
        "figure-2c",
        _create_scenario(lab, discovery="sample", meet="gaussian"),
        method={
            DISCOVERY_ONLY: {"protocol.refine": "none"},
            REFINED: {"protocol.refine": "case-study", "protocol.threshold": 5},
        },
        mean_degree=build_cases("protocol.polls", degrees),
    )
    x_axis, change = Axis("mean degree, m"), _compute_rmse_change(measured)
    scaling_note = (
        " Random overlaps grow as m² over the number of users, so to keep the paper's k, its "
        f"degrees are multiplied by {scale:.2f}."
    )
    return Section(
        "Figure 2 (c): partial information",
        "A user polls only its neighbours in a random graph, and selects 30% of them as "
        f"friends.{scaling_note if scale != 1 else ''}",
        _evaluate_partial_information_claims(change, _compute_relative_coverage(measured), degrees),
        [
            *_plot_rmse_and_coverage(measured, x_axis, "2 (c)"),
            _plot_change(change, x_axis, "2 (c)"),
        ],
    )


def _evaluate_partial_information_claims(
    change: Series, relative_coverage: Array, degrees: list[int]
) -> list[Claim]:
    return [
        Claim(
            "Figure 2 (c)",
            "With partial information and an untuned k = 5, refinement is significantly better.",
            f"Over mean degrees from {degrees[1]} to {degrees[-1]}, it changes the RMSE by "
            f"{min(change.y[1:]):+z.2%} at best and {max(change.y[1:]):+z.2%} at worst.",
            f"at each, {SIGNIFICANCE_CRITERION}. That is what the paper calls significant.",
            decide_verdict(_is_significant(change, relative_coverage)[1:]),
        ),
        Claim(
            "Figure 2 (c)",
            "At a mean degree of 200, refinement leaves sets too small, and does no better.",
            f"At {degrees[0]}, it retains {relative_coverage[0]:.0%} of the coverage, and changes "
            f"the RMSE by {change.y[0]:+z.2%}. As coverage falls, the RMSE tends to that of each "
            "user's own mean.",
            f"it retains under {COVERAGE_CRITERION}, and the mean change is not below zero.",
            decide_verdict([relative_coverage[0] < MIN_RELATIVE_COVERAGE, change.y[0] >= 0]),
        ),
    ]


def _create_scenario(lab: ExperimentRunner, **protocol: str | int) -> dict[str, Any]:
    section_v = {"kind": "friends", "discovery": "all", "similarity": "paper", "predict": "mean"}
    return {"world": lab.ratings_source.world, "protocol": section_v | protocol}


def _scale_friend_counts(lab: ExperimentRunner, counts: list[int]) -> list[int]:
    """Return `counts`, scaled down if the ratings have too few users for the largest."""
    return [round(count * min(1, lab.ratings_source.user_count / 500)) for count in counts]


def _compute_rmse_change(measured: Measurement) -> Series:
    """Return the change in RMSE from refinement, paired by seed, relative to discovery's RMSE."""
    difference = measured.get_difference_series(RMSE, REFINED, DISCOVERY_ONLY)
    reference = measured.get_means(RMSE, DISCOVERY_ONLY)
    y, low, high = (np.array([difference.y, difference.low, difference.high]) / reference).tolist()
    return difference._replace(y=y, low=low, high=high)


def _compute_relative_coverage(measured: Measurement) -> Array:
    reference = np.maximum(measured.get_means(COVERAGE, DISCOVERY_ONLY), 1e-12)
    return measured.get_means(COVERAGE, REFINED) / reference


def _is_significant(change: Series, relative_coverage: Array) -> Array:
    return (np.array(change.y) <= -PAPER_RMSE_GAIN) & (relative_coverage >= MIN_RELATIVE_COVERAGE)


def _plot_change(change: Series, x_axis: Axis, panel: str) -> Figure:
    claimed = [-PAPER_RMSE_GAIN] * len(change.x)
    series = [change, Series("claimed", change.x, claimed, style="reference", colour=charts.GREY)]
    chart = charts.build_line_chart(
        series, x_axis, Axis("change in RMSE", percent=True), reference_value=0
    )
    return Figure.from_chart(
        chart, f"{panel}: effect of refinement", "Paired by seed. Lower is better."
    )


def _plot_rmse_and_coverage(measured: Measurement, x_axis: Axis, panel: str) -> list[Figure]:
    methods = measured.result.varied.get("method", [None])

    def create_series(metric: str) -> list[Series]:
        names = {method: method or REFINED for method in methods}
        return [
            measured.get_series(metric, method, name, colour=METHOD_COLOURS[name])
            for method, name in names.items()
        ]

    own_mean = measured.get_means("baselines.own_mean.rmse", methods[0]).tolist()
    fallback = Series(
        "own mean", measured.x_values, own_mean, style="reference", colour=charts.GREY
    )
    rmse_chart = charts.build_line_chart([*create_series(RMSE), fallback], x_axis, Axis("RMSE"))
    coverage_axis = Axis("predicted from neighbours", zero=True, percent=True)
    coverage_chart = charts.build_line_chart(create_series(COVERAGE), x_axis, coverage_axis)
    return [
        Figure.from_chart(rmse_chart, f"{panel}: RMSE"),
        Figure.from_chart(coverage_chart, f"{panel}: coverage"),
    ]
