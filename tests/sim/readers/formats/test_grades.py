import numpy as np
import polars as pl
import pytest
from scipy import sparse

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.readers.formats.grades import read_grades

GRADES = [[0, 1, 1], [1, 0, 0], [0, 0, 1], [1, 1, 1]]


@pytest.mark.parametrize(
    ("content", "users", "objects"),
    [
        ("011\n100\n001\n111\n", None, None),
        ("Week 3\r\n011\r\n100\r\n\r\n001\r\n111\r\n", None, None),
        ("My grades\n011\n100\n001\n111\n", None, None),
        ("a 011\nb 100\nc 001\nd 111\n", list("abcd"), None),
        ("user,grades\n1,011\n2,100\n3,001\n4,111\n", list("1234"), None),
        ("0.0e+00 1.0e+00 1\n1 0 0\n0 0 1\n1 1 1\n", None, None),
        ("FALSE,TRUE,TRUE\nTrue,False,False\n0,0,1\n1,1,1\n", None, None),
        ("x,y,z\n0,1,1\n1,0,0\n0,0,1\n1,1,1\n", None, list("xyz")),
        (",0,1,2\n0,0,1,1\n1,1,0,0\n2,0,0,1\n3,1,1,1\n", list("0123"), list("012")),
        ("x,User,y,z\n0,8,1,1\n1,7,0,0\n0,6,0,1\n1,5,1,1\n", list("8765"), list("xyz")),
        ("5,0,1,1\n6,1,0,0\n7,0,0,1\n8,1,1,1\n", list("5678"), None),
    ],
)
def test_grades(write_file, content, users, objects):
    grades = read_grades(write_file(content))
    assert (grades.matrix.tolist(), grades.users, grades.objects) == (GRADES, users, objects)
    assert grades.matrix.dtype == np.uint8


def test_objects_numbered_by_pandas(write_file):
    grades = read_grades(write_file("0,1,2,3\n0,1,1,0\n"))
    assert (grades.matrix.tolist(), grades.objects) == ([[0, 1, 1, 0]], list("0123"))


def test_grades_from_python():
    array = np.array(GRADES)
    for source in (array, array > 0, sparse.coo_array(array), pl.DataFrame(array)):
        assert read_grades(source).matrix.tolist() == GRADES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("011\n10\n001\n", "line 2, column 1: expected 3 grades, found 2"),
        ("011\n102\n001\n", "line 2: expected 0 or 1, found '2' as grade 3"),
        ("0,1,1\n1,0\n0,0,1\n", "line 2: expected 3 cells, found 2"),
        ("0,1,1\n1,0,0.5\n", "line 2, column 3: expected 0 or 1, found '0.5'"),
        ("0,1,1\n1,,0\n", "line 2, column 2: expected 0 or 1, found an empty cell"),
        ("0,1,2\n1,0,0\n", "line 1, column 3: expected 0 or 1, found '2'"),
        ("x,y,note\n0,1,ok\n1,1,ok\n", "line 2, column 3: .* list it in columns.skip"),
        ("a,0,1\na,1,1\n", "line 2: 'a' is on line 1 too"),
    ],
)
def test_invalid_grades_are_rejected(write_file, content, message):
    with pytest.raises(BadInput, match=message):
        read_grades(write_file(content))
