"""Parquet files with the index metadata that pandas writes, and directories of parts."""

import json

import polars as pl
import pytest

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.readers.formats.grades import read_grades
from whofriends.sim.readers.formats.latency import read_latency_matrix
from whofriends.sim.readers.formats.points import read_points
from whofriends.sim.readers.formats.ratings import read_ratings
from whofriends.sim.readers.options import RatingsOptions

UNNAMED = "__index_level_0__"
COORDINATES = {"x": [0.5, 3.0], "y": [2.0, 4.0]}


@pytest.fixture
def write_parquet(tmp_path):
    def write_frame(columns, index, name="data.parquet"):
        fields = [{"field_name": c, "name": None if c == UNNAMED else c} for c in columns]
        metadata = {"pandas": json.dumps({"index_columns": index, "columns": fields})}
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(columns).write_parquet(path, metadata=metadata)
        return path

    return write_frame


def create_range_index(start, name=None):
    return [{"kind": "range", "name": name, "start": start, "stop": start + 2, "step": 1}]


@pytest.mark.parametrize(
    ("index_columns", "index", "ids"),
    [
        ({UNNAMED: ["a", "b"]}, [UNNAMED], ["a", "b"]),
        ({UNNAMED: [17, 4]}, [UNNAMED], ["17", "4"]),
        ({UNNAMED: [0, 0]}, [UNNAMED], None),
        ({"station": [17, 4]}, ["station"], ["17", "4"]),
        ({"station": [17, 4], "year": [2023, 2024]}, ["station", "year"], ["17", "4"]),
        ({}, create_range_index(0), None),
        ({}, create_range_index(5), ["5", "6"]),
        ({}, create_range_index(0, "station"), ["0", "1"]),
    ],
)
def test_index_is_id_and_not_coordinate(write_parquet, index_columns, index, ids):
    points = read_points(write_parquet(COORDINATES | index_columns, index))
    assert (points.ids, points.coordinates.tolist()) == (ids, [[0.5, 2], [3, 4]])


@pytest.mark.parametrize("field", [UNNAMED, "taster"])
def test_index_labels_matrix_rows(write_parquet, field):
    path = write_parquet({"4": [1, 0], "17": [0, 1], field: [17, 4]}, [field])
    grades = read_grades(path)
    assert (grades.matrix.tolist(), grades.users) == ([[1, 0], [0, 1]], ["17", "4"])
    assert read_latency_matrix(path).tolist() == [[0, 1], [1, 0]]
    ratings = read_ratings(path, RatingsOptions(layout="wide"))
    assert (ratings.user_ids.tolist(), ratings.values.tolist()) == (["4", "17"], [0, 1, 1, 0])


def test_shuffled_index_is_not_a_column_of_long_table(write_parquet):
    path = write_parquet({"0": [1, 2], "1": [7, 8], "2": [4, 5], UNNAMED: [9, 3]}, [UNNAMED])
    table = read_ratings(path)
    assert (table.user_ids.tolist(), table.values.tolist()) == (["1", "2"], [4, 5])


def test_parts_are_read_in_natural_order(write_parquet, write_file, tmp_path):
    for number in (10, 2):
        write_parquet({"x": [number, number + 1]}, create_range_index(0), f"set/part.{number}.pq")
    write_file("", "set/_SUCCESS")
    write_file("crc", "set/.part.2.pq.crc")
    points = read_points(tmp_path / "set")
    assert (points.ids, points.coordinates.ravel().tolist()) == (None, [2, 3, 10, 11])
    write_parquet({"z": [1]}, [], "set/part.11.pq")
    with pytest.raises(BadInput, match=r"part\.11\.pq: expected the columns of"):
        read_points(tmp_path / "set")


def test_partition_directories_become_columns(write_parquet, tmp_path):
    write_parquet({"item": [1], "rating": [4]}, [], "rating=1/user=007/part-0.parquet")
    write_parquet({"item": [1], "rating": [2.5]}, [], "rating=1/user=a%20b/part-0.parquet")
    table = read_ratings(tmp_path / "rating=1")
    assert (table.user_ids.tolist(), table.values.tolist()) == (["007", "a b"], [4, 2.5])
