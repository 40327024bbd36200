"""The "Peers" section of a run's report: scores by role, and the worst peers."""

from collections.abc import Iterator

import polars as pl

from whofriends.sim.reports.page import ReportTable, Section
from whofriends.sim.reports.statistics import estimate_mean
from whofriends.sim.reports.view import ROLE_COLUMN, RunView

_DETAIL_COLUMNS = ("position", "cluster", "ratings", "tests", "degree", "links", "liars", "sent")


def build_peers_section(run: RunView) -> Section:
    """Return the section, which is empty if all peers have one role and no per-peer score."""
    intro = "Every honest peer is a victim, so none is marked as one." * run.are_all_victims
    return Section("Peers", intro, tables=[*_tabulate_roles(run), *_tabulate_ranked_peers(run)])


def _tabulate_roles(run: RunView) -> Iterator[ReportTable]:
    peers, role = run.peers, pl.col(ROLE_COLUMN)
    label, sort_keys = role.cast(pl.String), [role]
    if "prevalent" in peers:
        suffix = pl.when("prevalent").then(pl.lit(", prevalent")).otherwise(pl.lit(", esoteric"))
        label += pl.when(pl.col("honest") & pl.col("online")).then(suffix).otherwise(pl.lit(""))
        sort_keys.append(~pl.col("prevalent"))
    groups = list(peers.sort(sort_keys).group_by(label, maintain_order=True))
    if len(groups) < 2:
        return
    score_columns = list(dict.fromkeys(run.columns_by_metric.values()))
    score_columns += [name for name in ("stale", "liars") if run.get_finite_values(name).any()]
    max_columns = [run.error_column] if run.error_column else []
    cost_columns = ["sent"] if run.metrics["messages.sent"] else []
    rows = []
    for (name,), members in groups:
        honest = members.filter("honest")  # a Byzantine peer's output has no meaningful score
        rows.append(
            [
                name,
                members.height,
                *(estimate_mean(honest, column)[0] for column in score_columns),
                *(honest[column].max() for column in max_columns),
                *(members[column].mean() for column in cost_columns),
            ]
        )
    columns = ["role", "peers", *map(run.get_title, score_columns)]
    columns += [f"max {run.get_title(column)}" for column in max_columns]
    columns += map(run.get_title, cost_columns)
    caption = "Means over the peers in each role at the end of the run. A dash means not scored."
    yield ReportTable("Peers by role", columns, rows, caption=caption)


def _tabulate_ranked_peers(run: RunView) -> Iterator[ReportTable]:
    if run.rank_column is None or len(set(run.get_finite_values(run.rank_column))) < 2:
        return
    columns = list(run.columns_by_metric.values())
    for name in ("group", *_DETAIL_COLUMNS):
        values = run.scored_peers.get_column(name, default=pl.Series([])).drop_nulls()
        if len(values) and (not values.dtype.is_numeric() or (values != 0).any()):
            columns.append(name)
    columns = list(dict.fromkeys(columns))
    titles = list(map(run.get_title, columns))
    if (run.scored_peers[ROLE_COLUMN] == "victim").any():
        columns, titles = [ROLE_COLUMN, *columns], ["role", *titles]
    for label, peers in run.ranked_peers.items():
        names = peers["name" if "name" in peers else "peer"]
        yield ReportTable(
            f"{label} peers by {run.get_title(run.rank_column)}",
            ["peer", *titles],
            [[str(name), *row] for name, row in zip(names, peers[columns].rows(), strict=True)],
            peer_ids=peers["peer"].to_list(),
        )
