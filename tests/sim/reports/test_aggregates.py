"""The numbers on a run's page, recomputed from the rows of its Parquet files."""

import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy import stats

import whofriends
from whofriends.sim.reports.run import build_run_page

SET_COLUMNS = {
    "rho": "near peers found, ρ",
    "tau": "far peers accepted, τ",
    "error": "error, (1 − ρ) + τ",
}


class StoredPage:
    """The page of a stored result, and its Parquet files."""

    def __init__(self, result):
        self._directory = result.directory
        page = build_run_page(whofriends.Result.open(result.directory))
        self.render_export = page.render_export
        self.tiles = {tile.title: tile for tile in page.tiles}
        self.sections = {section.title: section for section in page.sections}
        self.figures = {figure.title: figure for _, figure in page.iter_named_figures()}
        self.tables = {table.title: table for section in page.sections for table in section.tables}
        self.peers = self.read_table("peers")
        self.scored = self.peers.filter("honest", "online")

    def read_table(self, name):
        return pl.read_parquet(self._directory / f"{name}.parquet")

    def get_rows(self, title):
        table = self.tables[title]
        return {row[0]: dict(zip(table.columns, row, strict=True)) for row in table.rows}

    def get_points(self, title, series=None):
        """Return the columns of a chart's data: x, y, and low and high if it has intervals."""
        rows = self.figures[title].table.rows
        rows = [[row[0], *row[2:]] for row in rows if row[1] == series] if series else rows
        assert rows
        return np.array(rows, float).T


def approximate(value):
    """A number in prose has three significant digits."""
    return pytest.approx(value, rel=0.005)


def parse_numbers(text):
    return [
        float(number.replace(",", ""))
        for number in re.findall(r"(?<!\w)\d[\d,]*(?:\.\d+)?(?!\w)", text)
    ]


@pytest.fixture(scope="module")
def ring(faulty_result):
    return StoredPage(faulty_result)


def test_tiles_and_comparison_are_means_of_scored_peers(ring):
    rows = list(ring.get_rows("Comparison").values())
    for column, title in SET_COLUMNS.items():
        mean = ring.scored[column].mean()
        assert float(ring.tiles[title[0].upper() + title[1:]].value) == approximate(mean)
        assert rows[-1][title] == approximate(mean)
        assert rows[0][title] == approximate(ring.scored[f"discovery.{column}"].mean())
    assert rows[-1]["stale links"] == pytest.approx(ring.scored["stale"].mean())
    assert rows[-1]["links to Byzantine peers"] == pytest.approx(ring.scored["liars"].mean())


def test_histogram_counts_and_percentiles(ring):
    title = "Error, (1 − ρ) + τ, across peers"
    starts, ends, *counts = ring.get_points(title)
    for column, stage_counts in zip(("discovery.error", "error"), counts, strict=True):
        values = ring.scored[column].drop_nulls()
        expected = [
            values.is_between(*bounds, "left").sum() for bounds in zip(starts, ends, strict=True)
        ]
        assert stage_counts.tolist() == expected and sum(expected) == len(values)
    expected = np.percentile(values, [50, 5, 95], method="nearest")
    assert parse_numbers(ring.figures[title].caption)[:3] == approximate(expected)


def test_in_degrees_and_link_probability(ring):
    links = ring.read_table("links").join(ring.scored, on="peer", how="semi")
    in_degrees = np.bincount(links["neighbour"], minlength=ring.peers.height)[ring.scored["peer"]]
    expected = [in_degrees.min(), in_degrees.mean(), in_degrees.max()]
    assert parse_numbers(ring.sections["Links"].intro)[1:] == approximate(expected)
    distances = ring.read_table("distances").filter(stage="discovery")
    x, y = ring.get_points("Link probability by distance", "discovery")
    assert [*zip(x, y, strict=True)] == distances.select("distance", "chance").rows()


def test_overlay_counts_agree_with_each_peers_scores(ring):
    figure = ring.figures["Overlay"]
    checked_count = 0
    for item in figure.overlay["peers"]:
        row = ring.peers.row(item["id"], named=True)
        for prefix, highlight in zip(("discovery.", ""), item["stages"], strict=True):
            if not (row["honest"] and row["online"]):
                assert "not scored" in highlight["lines"][1] and not highlight["paths"]["missed"]
            elif row["rho"] is not None:
                found_count, near_count, _ = parse_numbers(highlight["lines"][1])
                assert found_count / near_count == pytest.approx(row[f"{prefix}rho"])
                counts = {name: path.count("M") for name, path in highlight["paths"].items()}
                assert counts["missed"] == near_count - found_count
                assert counts["byzantine"] == row[f"{prefix}liars"]
                assert counts["stale"] == round(row[f"{prefix}stale"] * 12)
                link_counts = (counts[name] for name in ("near", "far", "byzantine", "stale"))
                assert sum(link_counts) == row[f"{prefix}links"]
                checked_count += 1
    assert checked_count > 300


def test_worst_peers_are_selectable_and_roles_are_marked(ring):
    overlay = ring.figures["Overlay"].overlay
    worst = ring.scored.drop_nulls("error").sort("error", descending=True, maintain_order=True)[:10]
    assert ring.tables["Worst peers by error, (1 − ρ) + τ"].peer_ids == worst["peer"].to_list()
    points = {item["id"]: item["point"] for item in overlay["peers"]}
    assert None in [points[peer] for peer in worst["peer"]]  # some are outside the main view
    assert all(overlay["markers"][role] for role in ("honest", "victim", "offline", "Byzantine"))


def test_roles_partition_the_peers(ring):
    members_by_role = {
        "honest": ring.scored.filter(~pl.col("victim")),
        "victim": ring.scored.filter("victim"),
        "offline": ring.peers.filter("honest", ~pl.col("online")),
        "Byzantine": ring.peers.filter(~pl.col("honest")),
    }
    rows = ring.get_rows("Peers by role")
    assert list(rows) == list(members_by_role)
    for role, members in members_by_role.items():
        assert rows[role]["peers"] == members.height
        assert rows[role]["messages sent"] == pytest.approx(members["sent"].mean())
        assert rows[role]["max error, (1 − ρ) + τ"] == members["error"].max()
        for column, title in SET_COLUMNS.items():
            assert rows[role][title] == pytest.approx(members[column].mean() or np.nan, nan_ok=True)


def test_export_has_title_units_bands_and_settings(ring):
    svg = ring.render_export(ring.figures["Near peers found, ρ, over time"])
    text = " ".join(" ".join(ElementTree.fromstring(svg).itertext()).split())
    for expected in (
        "Near peers found, ρ, over time",
        "simulated time (s)",
        "near peers found, ρ (fraction)",
        "140 peers crash",
        "Bands: 5th to 95th percentile.",
        "ρ: the fraction of",
        "peers=701",
        "refine=paper",
        "[byzantine] 0.kind=collude",
    ):
        assert expected in text


def test_timeline_and_its_band(ring):
    snapshots = ring.read_table("peer_timeline")
    for time_s, mean, low, high in ring.get_points("Near peers found, ρ, over time").T:
        values = snapshots.filter("honest", "online", time_ms=1000 * time_s)["rho"].drop_nulls()
        assert mean == pytest.approx(values.mean())
        for bound, fraction in ((low, 0.05), (high, 0.95)):
            assert (values < bound).mean() <= fraction + 0.002 <= (values <= bound).mean() + 0.004
    for time_s, online_count in ring.get_points("Online peers, over time").T:
        assert online_count == snapshots.filter(time_ms=1000 * time_s)["online"].sum()


def test_traffic_and_fault_counts_have_units(ring):
    sent_count = ring.peers["sent"].sum()
    times_s, rates = ring.get_points("Message rate", "sent")
    assert rates @ np.diff(times_s, prepend=0) == pytest.approx(sent_count)
    totals = {
        name: (row["total"], row["unit"]) for name, row in ring.get_rows("Message totals").items()
    }
    assert totals["sent"] == (sent_count, "messages")
    assert totals["bytes"] == (ring.peers["bytes"].sum(), "bytes")
    assert sum(row[1] for row in ring.tables["Messages by topic"].rows) == sent_count
    bars = ring.figures["Messages by topic"].table.rows
    assert sum(count for _, series, count in bars if series == "sent") == sent_count
    faults = {name: (count, unit) for name, count, unit in ring.tables["Injected faults"].rows}
    assert faults["mass failure"] == ((~ring.peers["online"]).sum(), "peers crashed")
    assert faults["liars"] == ((~ring.peers["honest"]).sum(), "Byzantine peers")
    dropped_counts = [
        count for count, unit in faults.values() if unit.startswith("messages dropped")
    ]
    assert sum(dropped_counts) == ring.read_table("timeline")["messages.lost"][-1] > 0


def test_recovery_is_stated_for_each_fault(ring):
    attack, _, stale_links = ring.tables["Recovery"].rows
    assert attack[1] == "not measured: active from the start"
    worst = ring.read_table("timeline")["accuracy.stale"].max()
    assert stale_links[1:] == ["not recovered after 22 s", "stale links", 0, worst]


@pytest.fixture(scope="module")
def ratings(tmp_path_factory):
    world = {"kind": "synthetic-ratings", "users": 240, "items": 200, "ratings": 8000, "watch": 5}
    scenario = {"world": world, "protocol": {"kind": "friends", "friends": 20}}
    return StoredPage(whofriends.run(scenario, out=tmp_path_factory.mktemp("runs") / "ratings"))


def get_test_errors(ratings):
    predictions = ratings.read_table("predictions").drop_nulls("rating")
    return predictions.with_columns(error=pl.col("prediction").cast(float) - pl.col("rating"))


def test_rmse_by_rating_count_is_pooled_with_a_bootstrap_interval(ratings):
    users = ratings.scored.drop_nulls("rmse")
    bins = stats.rankdata(users["ratings"], "min") * 8 // (users.height + 1)
    sums = (
        get_test_errors(ratings)
        .group_by(name="user")
        .agg(total=(pl.col("error") ** 2).sum(), count=pl.len())
    )
    points = ratings.get_points("RMSE by number of ratings", "this protocol").T
    for index, (_, rmse, low, high) in zip(np.unique(bins), points, strict=True):
        rows = users.filter(bins == index).join(sums, on="name", maintain_order="left")
        assert rmse == pytest.approx((rows["total"].sum() / rows["count"].sum()) ** 0.5)
        expected_low, expected_high = stats.bootstrap(
            (rows["total"], rows["count"]),
            lambda totals, counts, axis: np.sqrt(totals.sum(axis) / counts.sum(axis)),
            paired=True,
            n_resamples=2000,
            method="percentile",
            rng=1,
        ).confidence_interval
        assert high - low == pytest.approx(expected_high - expected_low, rel=0.25)


def test_baselines_have_rows_and_no_columns(ratings):
    rows, errors = ratings.get_rows("Comparison"), get_test_errors(ratings)["error"]
    protocol_row = [row for name, row in rows.items() if not name.startswith("baseline")][-1]
    assert not any("baseline" in title for title in (*protocol_row, *ratings.tiles))
    assert protocol_row["RMSE"] == pytest.approx((errors**2).mean() ** 0.5)
    assert protocol_row["MAE"] == pytest.approx(errors.abs().mean())
    assert protocol_row["prediction coverage"] == pytest.approx(
        get_test_errors(ratings)["covered"].mean()
    )
    assert protocol_row["NDCG"] == pytest.approx(ratings.scored["ndcg"].mean())
    users = ratings.scored.drop_nulls("bias.rmse")
    expected = np.average(users["bias.rmse"] ** 2, weights=users["tests"]) ** 0.5
    assert rows["baseline: bias"]["RMSE"] == pytest.approx(expected)


def test_calibration_uses_only_rated_items(ratings):
    rows = get_test_errors(ratings)
    assert rows.height < ratings.read_table("predictions").height
    bins = stats.rankdata(rows["prediction"], "min") * 16 // (rows.height + 1)
    expected = [
        rows.filter(bins == index).select("prediction", "rating").mean().row(0)
        for index in np.unique(bins)
    ]
    points = ratings.get_points("Calibration of predictions", "measured").T
    assert points == pytest.approx(np.array(expected), rel=1e-5)


def test_billboard_roles_and_clusters(tmp_path):
    settings = {"world.peers": 200, "world.objects": 200, "byzantine.0.victims": 0.2}
    page = StoredPage(whofriends.run("planted-liars", set=settings, out=tmp_path / "run"))
    rows = page.get_rows("Peers by role")
    assert rows.pop("Byzantine")["peers"] == 40 and len(rows) == 4
    for label, row in rows.items():
        members = page.scored.filter(victim="victim" in label, prevalent="prevalent" in label)
        assert (row["peers"], row["max errors"]) == (members.height, members["errors"].max())
        assert [row["errors"], row["probes"]] == pytest.approx(
            members["errors", "probes"].mean().row(0)
        )
    bars = {
        (label, series): value
        for label, series, value in page.figures["Errors by cluster"].table.rows
    }
    errors = page.scored.filter("victim", "prevalent", cluster=0)["errors"]
    assert bars["cluster 0, victims", "max"] == errors.max()
    assert bars["cluster 0, victims", "mean"] == pytest.approx(errors.mean())
    assert int(page.tiles["Max errors"].value) == page.scored.filter("prevalent")["errors"].max()


def test_records_cover_all_values_and_not_per_peer_means(tmp_path):
    result = whofriends.run("ping", set={"world.peers": 50}, out=tmp_path / "run")
    page = StoredPage(result)
    records = page.read_table("records")
    values = records["value"]
    x, fractions = page.get_points("Recorded round_trip_ms, CDF")
    assert (x[0], x[-1]) == (values.min(), values.max())
    assert fractions == pytest.approx(stats.ecdf(values.to_numpy()).cdf.evaluate(x))
    row = page.get_rows("Summary statistics")["round_trip_ms"]
    for statistic in ("count", "mean", "min", "max"):
        assert row[statistic] == pytest.approx(getattr(values, statistic)())
    windows = records.sort("time_ms").group_by(
        pl.col("time_ms") // -(-result["time_ms"] // 60), maintain_order=True
    )
    for percent in (50, 90, 99):
        assert row[f"p{percent}"] == result[f"records.round_trip_ms.p{percent}"]
        _, points = page.get_points("Recorded round_trip_ms, over time", f"p{percent}")
        assert points == pytest.approx(
            [np.percentile(rows["value"], percent, method="linear") for _, rows in windows]
        )
