"""Means over seeds, with confidence intervals from Student's t distribution."""

lazy import polars as pl
lazy from scipy.special import stdtrit

from whofriends.protocol.base.errors import BadInput

INTERVAL_COLUMNS = ("figure", "runs", "mean", "low", "high", "deviation")


def compute_intervals(
    samples: pl.DataFrame, group_columns: list[str], confidence: float
) -> pl.DataFrame:
    """Return `INTERVAL_COLUMNS` for each combination of `group_columns` and `figure`.

    The column `mean` of `samples` has one run's value. A single sample has a null interval. Raise
    `BadInput` unless `confidence` is strictly between 0 and 1.
    """
    if not 0 < confidence < 1:
        raise BadInput(f"confidence: expected between 0 and 1, such as 0.95, got {confidence}")
    mean = pl.col("mean")
    table = samples.group_by(*group_columns, "figure", maintain_order=True).agg(
        runs=pl.len().cast(pl.Int64), mean=mean.mean(), deviation=mean.std()
    )
    quantiles = pl.Series(stdtrit(table["runs"].to_numpy() - 1, (1 + confidence) / 2))
    half_width = quantiles * table["deviation"] / table["runs"].sqrt()
    table = table.with_columns(low=mean - half_width, high=mean + half_width)
    return table.select(*group_columns, *INTERVAL_COLUMNS)
