import csv
import io

import polars as pl
import pytest

from whofriends.sim.results.csv_export import encode_csv


def round_trip(frame):
    return list(csv.reader(io.StringIO(encode_csv(frame).decode(), newline="")))


@pytest.mark.parametrize(
    "formula", ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1"]
)
def test_formula_is_escaped_in_cells_and_header(formula):
    assert round_trip(pl.DataFrame({formula: [formula]})) == [[f"'{formula}"]] * 2


def test_numbers_and_plain_text_are_unchanged():
    frame = pl.DataFrame({"difference": [-0.5], "name": ['a=b, "c";=d\n=e']})
    assert round_trip(frame)[1] == ["-0.5", 'a=b, "c";=d\n=e']
