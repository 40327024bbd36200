"""CSV files that a spreadsheet opens without evaluating any cell."""

lazy import polars as pl

# The characters that start a formula, including their full-width forms.
_FORMULA_PREFIX = r"^([\t\r\n]|\s*[=+\-@＝＋－＠])"


def encode_csv(frame: pl.DataFrame) -> bytes:
    """Return `frame` as CSV, with an apostrophe before any string that starts like a formula."""
    header = pl.Series(frame.columns, dtype=pl.String).str.replace(_FORMULA_PREFIX, "'${1}")
    strings = pl.col(pl.String, pl.Categorical).cast(pl.String)
    escaped = frame.with_columns(strings.str.replace(_FORMULA_PREFIX, "'${1}"))
    escaped.columns = header.to_list()
    return escaped.write_csv(quote_style="non_numeric").encode()
