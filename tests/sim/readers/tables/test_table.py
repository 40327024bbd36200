"""The parsing that all readers share: text, titles, options, numbers and times."""

import gzip
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.readers.formats import rating_blocks
from whofriends.sim.readers.formats.grades import read_grades
from whofriends.sim.readers.formats.points import read_points
from whofriends.sim.readers.formats.ratings import read_ratings
from whofriends.sim.readers.options import RatingsOptions
from whofriends.sim.readers.tables import frame_table, text_blocks, text_table

HEADER = "user,item,rating\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data.csv: the file is empty"),
        (",,\n,,\n", "no rows of data"),
        (HEADER, "no rows below the header"),
        ((HEADER + "a,b,1\nZoë,b,2\n").encode("cp1252"), "line 3: .* columns.encoding"),
        (HEADER.encode("utf-16"), "line 1: this is not UTF-8"),
        (HEADER.encode("utf-16-le"), "line 1: this is not UTF-8"),
        (b"PK\x03\x04...", "workbook"),
        (b"PAR1 and no more", "Parquet file is corrupt"),
        (gzip.compress(HEADER.encode() * 50, mtime=0)[:-12], "corrupt or truncated"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 x\n", "invalid Matrix Market"),
        ('{"user": 1, "item": 2}\n\n{"user": 1,\n', "line 3: expected JSON Lines"),
        ('{"user": 1, "item": 2}\n\n{"user": 1}\n', "line 3, column 2: the item is missing"),
        ("[1, 2, 3]\n[1, 3, 4]\n", "this is JSON"),
        ('[{"user": 1, "item": 2}]', "this is JSON"),
        (HEADER + 'a,"12\\" LP",1\n', "line 2: .* columns.escape"),
        ("ann tea\t5\nbob jam\t4\n", "line 1: .* mix spaces and tabs, .* columns.separator"),
        (HEADER + 'a,b,1\n"c,d,2\ne,f,3\n', "line 3: a quote is not closed"),
        (HEADER + "a,b,1\n\nc,2\n", "line 4: expected 3 cells, found 2"),
        (HEADER + "a,b,3,5\nc,d,4,5\n", "line 2: expected 3 cells, found 4; .* needs quotes"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1: expected 3 cells, found 2"),
        ("ann 5\nbob 7 4\ncy 8 3\n", "line 1: expected 3 cells, found 2"),
        ("user,item,rating,time\n1,2,3,99\n1,3,99\n", "line 3: expected 4 cells, found 3"),
        (HEADER + "a,b,\x1b[0m\n", r"found '\\x1b\[0m'"),
    ],
)
def test_malformed_file_is_rejected_with_line_number(write_file, content, message):
    with pytest.raises(BadInput, match=message):
        read_ratings(write_file(content))


def test_unsupported_source_is_rejected(tmp_path):
    with pytest.raises(BadInput, match=r"gone\.csv: no such file"):
        read_points(tmp_path / "gone.csv")
    with pytest.raises(BadInput, match="the directory holds no data files"):
        read_points(tmp_path)
    with pytest.raises(BadInput, match="got dict"):
        read_points({})


@pytest.mark.parametrize(
    ("module", "limit", "read"),
    [
        (text_blocks, "MAX_TEXT_BYTES", read_ratings),
        (text_blocks, "MAX_LINE_LENGTH", read_ratings),
        (rating_blocks, "MAX_RATING_COUNT", read_ratings),
        (frame_table, "MAX_CELLS", read_grades),
        (text_table, "MAX_COLUMNS", read_grades),
    ],
)
def test_limits_apply_to_decompressed_text(write_file, monkeypatch, module, limit, read):
    rows = "0,1,1\n" * 300 if limit == "MAX_RATING_COUNT" else ("1," * 400 + "1\n") * 3
    path = write_file(gzip.compress(rows.encode()))
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 256)
    monkeypatch.setattr(module, limit, 200)
    with pytest.raises(BadInput, match="limited to 200"):
        read(path)


def test_ambiguous_title_logs_warning(write_file, caplog):
    read_ratings(write_file("Survey\n" + HEADER + "a,b,1\n"))
    assert not caplog.text
    read_ratings(write_file("ann\nbob,b,1\ncy,b,2\n"))
    assert "line 1: skipped 'ann' as a title" in caplog.text


@pytest.mark.parametrize(
    "preamble",
    ["Source:,lab\nRows:,2\n\n", "Who,,Verdict\n", "Ratings, by user and movie\n", "% KONECT\n"],
)
def test_preamble_is_skipped(write_file, preamble):
    assert read_ratings(write_file(preamble + HEADER + "a,b,1\nc,d,2\n")).values.tolist() == [1, 2]


def test_id_may_start_with_comment_marker(write_file):
    table = read_ratings(write_file(HEADER + "#1,b,1\n# a remark\n%2,b,2\n"))
    assert table.user_ids.tolist() == ["#1", "%2"]


def test_repeated_header_is_skipped(write_file):
    table = read_ratings(write_file("user,item\na,b\n\ufeffuser,item\nc,d\n"))
    assert table.user_ids.tolist() == ["a", "c"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x;y\n1.234,5;1.500\n", [1234.5, 1500]),
        ('x,y\n"1,234.5","1,500"\n', [1234.5, 1500]),
        ("x;y\n1,500;2\n", [1.5, 2]),
        ("x;y\n1.500;2\n", [1.5, 2]),
        ("x\ty\n0,125\t1,500\n", [0.125, 1.5]),
        ("x;y\n1 234,5;−2,5e1\n", [1234.5, -25]),
        ("x;y\n0.5;2,5\n", [0.5, 2.5]),
        ("7 0,5\n", [7, 0.5]),
    ],
)
def test_numbers(write_file, content, expected):
    assert read_points(write_file(content)).coordinates.tolist() == [expected]


@pytest.mark.parametrize("content", ['x,y\n"1,500",2\n', "x;y\n1.500;2,5\n", "x;y\n1,500;2.5\n"])
def test_ambiguous_decimal_mark_is_rejected(write_file, content):
    with pytest.raises(BadInput, match=r"line 2, column 1: '1.500' may have a decimal mark or"):
        read_points(write_file(content))


def read_times(write_file, *texts, **options):
    rows = "".join(f"u;{item};1;{time}\n" for item, time in enumerate(texts))
    path = write_file("user;item;rating;date\n" + rows)
    return read_ratings(path, RatingsOptions(**options), need_time=True).times.tolist()


def to_unix_time(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp())


@pytest.mark.parametrize(
    "text",
    [
        "1710345900",
        "1.7103459e9",
        "2024-03-13 16:05:00",
        "2024-03-13T16:05:00.000Z",
        "2024-03-13T17:05:00+01:00",
        "2024-03-13 10:35 -0530",
        "2024/3/13 16:05",
        "13.03.2024 16:05",
        "13/03/24 16:05:00",
        "3/13/2024 4:05 PM",
        "13-Mar-24 16:05",
        "March 13th, 2024 at 4:05 p.m.",
        "Wed, 13 Mar 2024 16:05:00 GMT",
    ],
)
def test_time_formats(write_file, text):
    assert read_times(write_file, text) == [to_unix_time(2024, 3, 13, 16, 5)]


def test_midnight_and_noon(write_file):
    texts = "2024-03-13 12:00 AM", "2024-03-13 12:00 PM"
    assert read_times(write_file, *texts) == [
        to_unix_time(2024, 3, 13),
        to_unix_time(2024, 3, 13, 12),
    ]


def test_day_or_month_first(write_file, monkeypatch):
    february, january = to_unix_time(2024, 2, 1), to_unix_time(2024, 1, 2)
    assert read_times(write_file, "01/02/2024", day_first=True) == [february]
    assert read_times(write_file, "01/02/2024", day_first=False) == [january]
    assert read_times(write_file, "01.02.2024") == [february]
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 100)  # the row that decides is blocks away
    assert read_times(write_file, *["01/02/2024"] * 20, "13/02/2024")[0] == february
    assert read_times(write_file, *["01/02/2024"] * 20, "02/13/2024")[0] == january


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["02/02/2024", "01/02/2024"], "line 3, column 4: '01/02/2024' may have .*day_first"),
        (["13/02/2024", "02/13/2024"], "line 3, column 4: .* like those before it"),
        (["2024-02-01", "2024-02-30"], "line 3, .* found '2024-02-30'"),
        (["2024-02-01", "17"], "line 3, .* expected a date"),
        (["17", "2024-02-01"], "line 3, .* is a date, but"),
        (["17", ""], "line 3, .* found an empty cell"),
        (["24-02-13"], "line 2, .* found '24-02-13'"),
        (["2024-02-01 25:00"], "line 2"),
    ],
)
def test_ambiguous_or_invalid_times_are_rejected(write_file, texts, message):
    with pytest.raises(BadInput, match=message):
        read_times(write_file, *texts)


def test_importing_readers_does_not_import_heavy_libraries():
    readers = "edges, grades, latency, points, ratings, sessions"
    code = f"import sys; from whofriends.sim.readers.formats import {readers}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"polars", "pandas", "scipy", "networkx"} & set(modules)


@pytest.mark.parametrize(
    "template", ["0.00{}", "1700000000.00{}", "2024-03-13T16:05:00.00000{}", "3/13/24 16:05:00.{}"]
)
def test_fractional_times_keep_their_order(write_file, template):
    first, second, third = read_times(write_file, *map(template.format, [1, 2, 3]))
    assert first < second < third


@pytest.mark.parametrize(
    ("separator", "users"), [("\t", ["ann lee", "bob ek"]), (" ", ["ann", "bob"])]
)
def test_separator_option_resolves_mixed_whitespace(write_file, separator, users):
    path = write_file("ann lee\t5\nbob ek\t4\n")
    assert read_ratings(path, RatingsOptions(separator=separator)).user_ids.tolist() == users


def test_tab_separated_cells_may_contain_spaces(write_file):
    table = read_ratings(write_file("user\titem\trating\nann lee\tRocky 2\t5\n"))
    assert (table.user_ids.tolist(), table.item_ids.tolist()) == (["ann lee"], ["Rocky 2"])


@pytest.mark.parametrize(
    "content", ['"x" "age" "y"\n"a" 1 40 2\n"b" 3 50 4\n', "# x age y\n1 40 2\n3 50 4\n"]
)
def test_skip_by_name_with_omitted_corner_or_commented_header(write_file, content):
    points = read_points(write_file(content), RatingsOptions(skip=["age"]))
    assert points.coordinates.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "klingon"}, "columns.encoding = 'klingon' is not a known text encoding"),
        ({"encoding": "hex"}, "not a known text encoding"),
        ({"encoding": "utf-16"}, "this is not utf-16 text"),
        ({"escape": "ab"}, "columns.escape = 'ab' must be one character"),
        ({"separator": ""}, "columns.separator must not be empty"),
        ({"skip": [5]}, "columns.skip lists 5, but the columns are numbered 1 to 4"),
        ({"skip": ["age"]}, "columns.skip lists 'age', but the header has 'n', 'user'"),
        ({"skip": [1, 2, 3, 4]}, "columns.skip lists every column"),
        ({"skip": [1]}, "line 2, column 4: expected a rating"),
    ],
)
def test_option_errors_name_key_or_file_column(write_file, options, message):
    with pytest.raises(BadInput, match=message):
        read_ratings(write_file("n," + HEADER + "1,a,b,x\n"), RatingsOptions(**options))


def test_text_options_are_rejected_for_arrays():
    with pytest.raises(BadInput, match=r"columns\.encoding does not apply"):
        read_ratings([[1, 2, 3]], RatingsOptions(encoding="cp1252"))
