import numpy as np
import polars as pl
import pytest

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.readers.formats.points import read_points

POINTS = [[0.5, 2], [3, -4], [5, 6]]


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("0.5 2\n3 -4\n5 6\n", None),
        ("lat,lon\n0.5,2\n3,-4\n5,6\n", None),
        ("a,0.5,2\nb,3,-4\nc,5,6\n", list("abc")),
        ("Y,X,Node ID,note\n2,0.5,1,\n-4,3,2,far\n6,5,3,\n", list("123")),
        (",x,y\n0,0.5,2\n1,3,-4\n2,5,6\n", list("012")),
        (",0,1\n0,0.5,2\n1,3,-4\n2,5,6\n", list("012")),
        ("id,name,lat,lon\n7,Oslo,0.5,2\n8,Rome,3,-4\n9,Bern,5,6\n", list("789")),
    ],
)
def test_points(write_file, content, ids):
    points = read_points(write_file(content))
    assert (points.ids, points.coordinates.tolist()) == (ids, POINTS)


def test_points_from_python_and_on_a_line(write_file):
    assert read_points(np.array(POINTS)).coordinates.tolist() == POINTS
    assert read_points(pl.DataFrame({"peer": ["a"], "x": [2]})).ids == ["a"]
    assert read_points(write_file("x\n1\n2.5\n")).coordinates.tolist() == [[1], [2.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,0.5,2\n2,3,4\n3,5,6\n", "line 1: the first column may hold ids or coordinates"),
        ("x,y\n1,2\n3,\n", "line 3, column 2: expected a coordinate"),
        ("id,x\na,1\na,2\n", "line 3: 'a' is on line 2 too"),
        ("2 2\n0.5 1\n7 3\n", "line 1: this line may hold the counts"),
        ("id\n1\n2\n", "no coordinates"),
    ],
)
def test_invalid_points_are_rejected(write_file, content, message):
    with pytest.raises(BadInput, match=message):
        read_points(write_file(content))
