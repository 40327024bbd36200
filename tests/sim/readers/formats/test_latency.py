import numpy as np
import polars as pl
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.readers.formats.latency import read_latency_matrix
from whofriends.sim.readers.options import LatencyOptions

LATENCIES = [[0, 5, 7], [6, 0, 8], [9, 4, 0]]


@pytest.mark.parametrize(
    "content",
    [
        "0 5 7\n6 0 8\n9 4 0\n",
        "a,b,c\n0,5,7\n6,0,8\n9,4,0\n",
        "a,0,5,7\nb,6,0,8\nc,9,4,0\n",
        "RTT, in ms\n0,5,7\n6,0,8\n9,4,0\n",
        "0,1,2\n0,5,7\n6,0,8\n9,4,0\n",
        "1,0,5,7\n2,6,0,8\n3,9,4,0\n",
        ",0,1,2\n0,0,5,7\n1,6,0,8\n2,9,4,0\n",
        "from/to,17,4,23\n17,0,5,7\n4,6,0,8\n23,9,4,0\n",
        ",a,b,c\n0,0,5,7\n1,6,0,8\n2,9,4,0\n",
        "  a b c\na 0 5 7\nb 6 0 8\nc 9 4 0\n",
        "c,b,a,host\n7,5,0,a\n8,0,6,b\n0,4,9,c\n",
        "host,c,a,b\na,7,0,5\nb,8,6,0\nc,0,9,4\n",
        ",10.0.0.1,10.0.0.2,10.0.0.3\n10.0.0.1,0,5,7\n10.0.0.2,6,0,8\n10.0.0.3,9,4,0\n",
    ],
)
def test_latency_labels(write_file, content):
    assert_array_equal(read_latency_matrix(write_file(content)), LATENCIES)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0,,NA\n-1,0,0\n3,n/a,0\n", [[0, nan, nan], [nan, 0, nan], [3, nan, 0]]),
        (",5,7\n5,,8\n7,8,\n", [[nan, 5, 7], [5, nan, 8], [7, 8, nan]]),
        ("0\t\t7\n\t0\t8\n9\t4\t\n", [[0, nan, 7], [nan, 0, 8], [9, 4, nan]]),
        ("0,,\n6,0,\n9,4,0\n", [[0, nan, nan], [6, 0, nan], [9, 4, 0]]),
    ],
)
def test_missing_latencies(write_file, content, expected):
    assert_array_equal(read_latency_matrix(write_file(content)), expected)


def test_latency_from_python():
    array = np.array([[0, 5.0], [-1, 0]])
    for source in (array, array.tolist(), pl.DataFrame(array)):
        assert_array_equal(read_latency_matrix(source), [[0, 5], [nan, 0]])
    assert array[1, 0] == -1


def test_planetlab(shared):
    path = shared / "data/planetlab/PlanetLabData_1"
    assert_array_equal(read_latency_matrix(path), np.loadtxt(path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,5,7\n6,0,8\n", "found 2 rows of 3 latencies"),
        ("0,5,7\n6,0\n9,4,0\n", "line 2: expected 3 cells, found 2"),
        ("0,5,7\n6,0,-8\n9,4,0\n", "line 2, column 3: '-8' is negative"),
        ("0,5x,7\n6,0,8\n9,4,0\n", "line 1, column 2: expected a latency, found '5x'"),
        ("0,0\n0,0\n", "no latency between two different hosts"),
        ("1,2,5\n1,3,7\n2,3,8\n", 'line 1: .* columns.layout = "matrix" or "pairs"'),
        ("1,2,10\n2,1,20\n", "may be a matrix or pairs"),
        ("src,dst,min,max\na,b,1,2\n", "line 1: .* one column of latencies, .* columns.skip"),
        ("a,b,5\nb,a,-3\n", "line 2, column 3: '-3' is negative"),
        (",a,b\na,0,1\nc,1,0\n", "line 3: this host has no column"),
    ],
)
def test_invalid_latencies_are_rejected(write_file, content, message):
    with pytest.raises(BadInput, match=message):
        read_latency_matrix(write_file(content))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("source,destination,avg\n1,2,5\n2,1,6\n2,3,8\n", {}),
        ("To,From,loss,rtt_ms\nc,b,0,8\nb,a,0,5\na,b,0,6\n", {}),
        ("src,dst,min,avg,max\na,b,1,5,9\nb,a,1,6,9\nb,c,1,8,9\n", {}),
        ("a,c,NA\na,b,5\nb,a,6\nb,c,8\n", {}),
        ("1 2 4\n1 2 6\n1 2 -1\n2 1 6\n2 3 8\n", {}),
        ("u,v,w\n1,2,5\n2,1,6\n2,3,8\n3,3,0\n", {}),
        ("1,2,5\n2,1,6\n2,3,8\n", {"layout": "pairs"}),
        ("src,dst,min,max\na,b,5,9\nb,a,6,9\nb,c,8,9\n", {"skip": ["max"]}),
    ],
)
def test_rows_of_source_target_and_value(write_file, content, options):
    matrix = read_latency_matrix(write_file(content), LatencyOptions(**options))
    assert_array_equal(matrix, [[nan, 5, nan], [6, nan, 8], [nan, nan, nan]])
