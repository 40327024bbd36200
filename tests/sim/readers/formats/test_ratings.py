import csv
from collections import defaultdict
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.readers.formats.ratings import (
    _sort_keys,
    read_ratings,
    read_ratings_with_shared_ids,
)
from whofriends.sim.readers.options import RatingsOptions
from whofriends.sim.readers.tables import text_blocks

EXPECTED = {("2", "0104257"): 3.5, ("10", "7"): 0, ("10", "0104257"): -1}
COLUMNS = {"movie": ["0104257", "7", "0104257"], "User ID": [2, 10, 10], "rating": [3.5, 0, -1]}


def to_dict(table):
    pairs = zip(table.user_ids[table.users], table.item_ids[table.items], strict=True)
    return dict(zip(pairs, table.values.tolist(), strict=True))


def read_dict(source, **options):
    return to_dict(read_ratings(source, RatingsOptions(**options)))


@pytest.mark.parametrize(
    "content",
    [
        "2\t0104257\t3.5\t88\n10\t7\t0\t89\n10\t0104257\t-1\t90\n",
        "2::0104257::3.5::88\n10::7::0::89\n10::0104257::-1::90\n",
        "  2 0104257  3.5\n 10       7  0\n 10 0104257 -1\n",
        "The ratings of my friends\n2 0104257 3,5\n10 7 0\n10 0104257 -1\n",
        "RATING,Movie ID,user_id\n3.5,0104257,2\n0,7,10\n-1,0104257,10\n",
        ",user,item,rating\n0,2,0104257,3.5\n1,10,7,0\n2,10,0104257,-1\n",
        '"user" "item" "rating"\n"1" 2 "0104257" 3.5\n"2" 10 "7" 0\n"3" 10 "0104257" -1\n',
        "# item user rating\n0104257 2 3.5\n7 10 0\n0104257 10 -1\n",
        "user_id:token\titem_id:token\trating:float\n2\t0104257\t3.5\n10\t7\t0\n10\t0104257\t-1\n",
        "user,wine,stars\n2,0104257,3.5\n10,7,0\n10,0104257,-1\n",
        'user,title,movieId,genres,rating\n2,"A, B",0104257,a|b,3.5\n10,12" C,7,c|d,0\n'
        '10,"A, B",0104257,a|b,-1\n',
        "0104257:\n2,3.5,2005-09-06\n10,-1,2005-05-13\n7:\n10,0,2005-10-19\n",
        "2 0104257 3.5\t7\n10 7 0\t3\n10 0104257 -1\t3\n",
        "2\t0104257 3.5\n10\t7 0\n10\t0104257 -1\n",
        "2 0104257 3.5\n10\t7\t0\n10 0104257\t-1\n",
        "item user rating\n0104257\t2\t3.5\n7\t10\t0\n0104257\t10\t-1\n",
        "2\t0104257\t3.5\t1 Mar 2024\n10\t7\t0\t2 Mar 2024\n10\t0104257\t-1\t3 Mar 2024\n",
        "2.0,0104257,3.5\n10,7.00,0\n10.0,0104257,-1\n",
        "2.000000000000000000e+00 0104257 3.5\n1.000000000000000000e+01 7 0\n10 0104257 -1\n",
        '{"user": 2, "item": "0104257", "rating": 3.5}\n\n{"rating": 0, "user": 10, "item": 7}\n'
        '{"user": "10", "item": "0104257", "rating": -1, "tags": ["a"]}\n',
        ",7.0,0104257\n2,,3.5\n10,0,-1\n",
        ",7,0104257\n2,,3.5\n10,0,-1\n",
        "movieId,2,10\n7,,0\n0104257,3.5,-1\n",
    ],
)
def test_layout_is_inferred(write_file, content):
    assert read_dict(write_file(content)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b,c\n3.5,2,0104257\n0,10,7\n-1,10,0104257\n", {"rating": "A", "user": "b", "item": 3}),
        ("a,b,c\n3.5,2,0104257\n0,10,7\n-1,10,0104257\n", {"rating": 1, "user": 2, "item": 3}),
        ("0104257,2,3.5\n7,10,0\n0104257,10,-1\n", {"item": 1}),
        ("9,9,2,0104257,3.5\n9,9,10,7,0\n9,9,10,0104257,-1\n", {"user": 3, "item": 4, "rating": 5}),
        ("user,7,0104257\n2,99,3.5\n10,0,-1\n", {"unrated": 99}),
        ("2,0104257,3.5\n2,7,99\n10,7,0\n10,0104257,-1\n", {"unrated": 99}),
        ("9,2,9,0104257,3.5\n9,10,9,7,0\n9,10,9,0104257,-1\n", {"skip": [1, 3]}),
        ("9,0104257,2,3.5\n9,7,10,0\n9,0104257,10,-1\n", {"skip": [1], "item": 2, "user": 3}),
        ("user,age,7,0104257\n2,31,,3.5\n10,45,0,-1\n", {"skip": ["Age"]}),
        ("2 2 3\n2 0104257 3.5\n10 7 0\n10 0104257 -1\n", {"skip_lines": 1}),
        ("who,7,0104257\n2,,3.5\n10,0,-1\n", {"layout": "wide", "header": True}),
    ],
)
def test_options_define_layout(write_file, content, options):
    assert read_dict(write_file(content), **options) == EXPECTED


def test_netflix_directory(write_file, tmp_path):
    write_file("0104257:\n2,3.5,1970-01-02\n10,-1,1970-01-03\n", "set/mv_1.txt")
    write_file("7:\n10,0,1970-01-04\n", "set/mv_2.txt")
    write_file(b"\0", "set/.DS_Store")
    table = read_ratings(tmp_path / "set", need_time=True)
    assert to_dict(table) == EXPECTED
    assert (table.times // 86_400).tolist() == [1, 3, 2]
    write_file("1,2,3\n", "set/other.txt")
    with pytest.raises(BadInput, match=r'other\.txt, line 1: expected a line such as "1:"'):
        read_ratings(tmp_path / "set")


def test_netflix_movie_spans_blocks(write_file, monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 64)
    rows = "".join(f"{user},4,2005-01-01\n" for user in range(20))
    assert set(read_dict(write_file(f"1:\n{rows}2:\n{rows}"))) == {
        (str(u), m) for u in range(20) for m in "12"
    }


def test_frames_and_parquet(tmp_path):
    frame = pl.DataFrame(COLUMNS).with_columns(time=datetime(1970, 1, 2), tags=pl.lit([1]))
    frame.write_parquet(path := tmp_path / "ratings[1].parquet")
    for source in (frame, frame.lazy(), frame.cast({"movie": pl.Categorical}), path):
        assert read_dict(source) == EXPECTED
        assert read_ratings(source, need_time=True).times.tolist() == [86_400] * 3
    with pytest.raises(BadInput, match="the data frame, row 2, column 3: expected a rating"):
        read_dict(frame.with_columns(rating=pl.Series([1, None, 2])))


def test_pandas_frames():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(COLUMNS)
    assert (
        read_dict(frame)
        == read_dict(frame.convert_dtypes())
        == read_dict(frame.iloc[::-1])
        == EXPECTED
    )
    assert read_dict(frame.set_index(["User ID", "movie"])) == EXPECTED
    wide = frame.pivot(index="User ID", columns="movie", values="rating")
    assert (
        read_dict(wide)
        == read_dict(wide.T)
        == read_dict(wide.rename_axis(None), layout="wide")
        == EXPECTED
    )
    timed = frame.assign(date=pandas.Timestamp("1970-01-01 02:00", tz="Etc/GMT-1"))
    assert read_ratings(timed, need_time=True).times.tolist() == [3600] * 3


def test_arrays_and_sparse_matrices():
    expected = {("0", "2"): 0, ("1", "0"): 4.5}
    assert read_dict(np.array([[0, 2, 0], [1, 0, 4.5]])) == expected
    assert read_dict(np.array([[np.nan, np.nan, 0], [4.5, np.nan, np.nan]])) == expected
    assert read_dict(np.array([[9, 9, 0], [4.5, 9, 9]]), layout="wide", unrated=9) == expected
    entries = sparse.coo_array(([0, 4, 5], ([0, 1, 1], [2, 0, 0])))
    assert read_dict(entries) == expected
    assert read_dict(sparse.csr_matrix(([0, 4.5], ([0, 1], [2, 0])))) == expected


def test_likes(write_file):
    for content, options in [
        ("ann,tea\nbob,jam\n", {}),
        ("user,item,timestamp\nann,tea,5\nbob,jam,6\n", {}),
        ("user,item,plays\nann,tea,5\nbob,jam,6\n", {"rating": "none"}),
    ]:
        table = read_ratings(write_file(content), RatingsOptions(**options))
        assert table.likes_only
        assert to_dict(table) == {("ann", "tea"): 1, ("bob", "jam"): 1}


def test_ids_are_ordered_as_numbers_only_if_all_are_digits(write_file):
    table = read_ratings(write_file(f"10,10\n9,9\n{10**30},b\n09,NA\n"))
    assert table.user_ids.tolist() == ["09", "9", "10", str(10**30)]
    assert table.item_ids.tolist() == ["10", "9", "NA", "b"]


def test_unicode_forms_of_id_are_merged(write_file):
    table = read_ratings(write_file("Zoe\u0308,e\u0301,1\nZoë,f,2\n"))
    assert table.user_ids.tolist() == ["Zoë"]
    assert table.item_ids.tolist() == ["f", "e\u0301"]  # unchanged, and sorted as é


def test_duplicates_get_mean_rating_and_latest_time_in_any_row_order(write_file):
    rng = np.random.default_rng(3)
    rows = rng.integers(0, [12, 12, 6, 1000], (300, 4))
    groups = defaultdict(list)
    for user, item, *rest in rows.tolist():
        groups[user, item].append(rest)
    for _ in range(2):
        content = "".join(",".join(map(str, row)) + "\n" for row in rng.permutation(rows))
        table = read_ratings(write_file(content), need_time=True)
        assert table.duplicate_count == len(rows) - len(groups)
        assert list(zip(table.users, table.items, strict=True)) == sorted(groups)
        assert np.allclose(table.values, [np.mean(groups[p], axis=0)[0] for p in sorted(groups)])
        assert table.times.tolist() == [np.max(groups[p], axis=0)[1] for p in sorted(groups)]
    assert (table.users.dtype, table.values.dtype, table.times.dtype) == ("i4", "f4", "f8")


@pytest.mark.parametrize("max_key", [100, 2**62])
def test_sort_with_and_without_free_key_bits(max_key):
    keys = np.random.default_rng(1).integers(0, max_key, 500)
    before = keys.copy()
    assert _sort_keys(keys).tolist() == np.argsort(before, kind="stable").tolist()
    assert keys.tolist() == sorted(before)


def test_files_share_ids(write_file):
    train, test = read_ratings_with_shared_ids(
        [write_file("3,b,1\n1,c,2\n", "a"), write_file("2,a,4\n3,c,5\n", "b")]
    )
    assert train.user_ids.tolist() == test.user_ids.tolist() == ["1", "2", "3"]
    assert (train.users.tolist(), train.items.tolist()) == ([0, 2], [2, 1])
    assert (test.users.tolist(), test.items.tolist()) == ([1, 2], [0, 2])
    with pytest.raises(BadInput, match="no rating column, but"):
        read_ratings_with_shared_ids([write_file("3,b,1\n", "a"), write_file("3,b\n", "b")])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("1,2,3\n1,3,\n", {}, "line 2, column 3: expected a rating, found an empty cell"),
        ("1,2,x\n1,3,4\n", {}, "line 1, column 3: expected a rating, found 'x'"),
        ("1,2,3\n1,3,nan\n", {}, "line 2, column 3: expected a rating"),
        ("1,2,3\n,3,4\n", {}, "line 2, column 1: the user is missing"),
        ("1,2,964982703\n", {}, "too large for a rating; if it is a time"),
        ("1,2,3,4,5\n", {}, "5 columns have no header"),
        ("a,b,c\n1,2,3\n", {}, "line 1: found no user among the columns 'a', 'b', 'c'"),
        ("user,item,plays\n1,2,3\n", {}, "'plays' may be the rating"),
        ("user,movie,book,rating\n1,2,3,4\n", {}, "the item may be any of 'movie', 'book'"),
        ("user,wine,mark\n1,2,3\n1,3,4\n", {}, "line 3: '1' is on line 2 too; if .* not wide"),
        ("user,a,a\n1,2,3\n", {}, "line 1, column 3: two columns are named 'a'"),
        ("user,a,b\n1,2,3\nTotal,2,3\n", {}, "line 3: 'Total' looks like totals"),
        ("user,a,b,Mean\n1,2,4,3\n", {}, "line 1: 'Mean' looks like totals"),
        ("user,a,b\n1,,\n", {}, "holds no ratings"),
        ("1:\n5,3,2005-01-01\n6\n", {}, "line 3: expected 3 cells, found 1"),
        ("user,item\n1,2\n", {"rating": "mark"}, "rating = 'mark', but the header has 'user'"),
        ("1,2,3\n", {"user": 0}, "numbered 1 to 3"),
        ("1,2,3\n", {"user": 1, "item": 1}, "the same column"),
        ("a,b,user\n1,2,7\n", {"layout": "wide"}, "column 3: .* must be in its first column"),
        ("u1 i1,5\nu1 i2,4\n", {}, "line 1, column 1: .* second separator; .* columns.separator"),
        ("1 1,5\n1 2,4\n", {}, "line 1, column 2: .* second separator"),
        ("user,a,b\n1,88,\n2,1,88\n3,4,5\n", {}, "columns.unrated = 88"),
        ("1,2\n", {"unrated": 0}, "unrated does not apply"),
        ("9,1,2,3\n", {"skip": [1], "user": 1}, "columns.skip lists that column"),
        ("user,a,b\n1,99,3.4\n2,-7,9\n", {}, "line 2, column 2: '99' .* columns.unrated = 99"),
        ("user,a,b\n1,2,\n2,-999,4\n", {}, "line 3, column 2: .* columns.unrated = -999"),
        ("user,a,b\n1,5,0\n2,0,3\n3,0,1\n", {}, "line 2, column 3: .* columns.unrated = 0"),
        ("user,a,b\n1,5,9\n2,9,3\n3,9,1\n", {}, "columns.unrated = 9,"),
        ("1,2,8\n1,3,-1\n2,3,10\n", {}, "line 2, column 3: .* columns.unrated = -1"),
        ("1,2,4\n1,3,99\n", {}, "line 2, column 3: .* columns.unrated = 99"),
        ("2 2 3\n1 1 1\n1 2 0\n2 2 1\n", {}, "line 1: .* counts .* columns.skip_lines = 1"),
        ("1,2,3\n", {"day_first": True}, "no time column"),
        ("user,a,b\n1,2,3\n", {"layout": "wide", "item": 2}, "item does not apply"),
    ],
)
def test_invalid_input_is_rejected(write_file, content, options, message):
    with pytest.raises(BadInput, match=message):
        read_dict(write_file(content), **options)


def test_public_files_match_reference_parser(shared):
    path = shared / "data/ml-latest-small/train.csv"
    rows = list(csv.reader(path.read_text().splitlines()))[1:]
    assert read_dict(path) == {(user, item): float(value) for user, item, value, _ in rows}
    path = shared / "data/movietweetings-100k/ratings.dat"
    rows = [line.split("::") for line in path.read_text().splitlines()]
    assert read_dict(path) == {(user, item): float(value) for user, item, value, _ in rows}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("1,2,4\n1,3,99\n", {"unrated": "none"}, [4, 99]),
        ("1,2,40\n1,3,99\n1,4,75\n", {}, [40, 99, 75]),
        ("1,2,-1\n1,3,1\n1,4,0\n", {}, [-1, 1, 0]),
        ("user,a,b\n1,0,\n2,0,5\n3,0,4\n", {}, [0, 0, 5, 0, 4]),
    ],
)
def test_extreme_ratings_are_kept(write_file, content, options, expected):
    assert read_ratings(write_file(content), RatingsOptions(**options)).values.tolist() == expected


def test_unrated_rows_are_dropped_with_their_times(write_file):
    path = write_file("1,1,4,10\n1,2,-1,20\n1,3,5,30\n")
    table = read_ratings(path, RatingsOptions(unrated=-1), need_time=True)
    assert (table.item_ids.tolist(), table.times.tolist()) == (["1", "3"], [10, 30])


@pytest.mark.parametrize("skip", [None, [1]])
def test_column_of_rating_counts_is_not_an_item(write_file, skip):
    path = write_file("1,99,3.5\n2,-7,6\n1,1,99\n2,4,5\n")
    assert read_dict(path, layout="wide", unrated=99, skip=skip) == {
        ("0", "1"): 3.5,
        ("1", "0"): -7,
        ("1", "1"): 6,
        ("2", "0"): 1,
        ("3", "0"): 4,
        ("3", "1"): 5,
    }


def test_column_of_row_numbers_is_not_an_item(write_file):
    ratings = read_dict(write_file("1,5,\n2,,4\n3,3,\n4,,2\n"), layout="wide")
    assert ratings == {("1", "0"): 5, ("2", "1"): 4, ("3", "0"): 3, ("4", "1"): 2}


def test_matrix_market_file(write_file):
    path = write_file("%%MatrixMarket matrix coordinate real general\n2 3 2\n1 3 4.5\n2 1 0\n")
    assert read_dict(path) == {("0", "2"): 4.5, ("1", "0"): 0}
