"""Every reader returns the same result for every CSV dialect and container format."""

import contextlib
import csv
import gzip
import io
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.base.types import NEVER
from whofriends.sim.readers.formats.edges import read_edges
from whofriends.sim.readers.formats.grades import read_grades
from whofriends.sim.readers.formats.latency import read_latency_matrix
from whofriends.sim.readers.formats.points import read_points
from whofriends.sim.readers.formats.ratings import read_ratings
from whofriends.sim.readers.formats.sessions import read_sessions
from whofriends.sim.readers.options import EdgeOptions, LatencyOptions, RatingsOptions, TableOptions
from whofriends.sim.readers.tables import text_blocks


def read_endpoints(path, options=None):
    ids, sources, targets = read_edges(path, options)
    return [ids[sources], ids[targets]]


def read_triples(path, options=None):
    table = read_ratings(path, options)
    return [table.user_ids[table.users], table.item_ids[table.items], table.values]


RATING_ROWS = [["Zoë", "007", 3.5], ["Zoë", "12", 0], ["Åsa", "12", -1.5]]
RATINGS = [["Zoë", "Zoë", "Åsa"], ["007", "12", "12"], [3.5, 0, -1.5]]
LATENCIES = [[0, 1.5, 20], [2.25, 0, 7], [1200.5, 8, 0]]
GRADES = [[0, 1, 1], [1, 0, 0]]
KINDS = {
    "long": (read_triples, [["userId", "movieId", "rating"], *RATING_ROWS], RATINGS),
    "bare": (read_triples, RATING_ROWS, RATINGS),
    "wide": (read_triples, [["user", "007", "12"], ["Zoë", 3.5, 0], ["Åsa", "NA", -1.5]], RATINGS),
    "netflix": (
        read_triples,
        [["007:"], ["Zoë", 3.5, "2005-01-02"], ["12:"], ["Zoë", 0, ""], ["Åsa", -1.5, ""]],
        RATINGS,
    ),
    "latency": (read_latency_matrix, LATENCIES, LATENCIES),
    "labelled latency": (
        read_latency_matrix,
        [["", "é", "b", "c"], *([host, *row] for host, row in zip("ébc", LATENCIES, strict=True))],
        LATENCIES,
    ),
    "sessions": (
        read_sessions,
        [["peer", "up", "down"], ["é", 0.5, 30], ["a", 2, ""], ["é", 40, 41.25]],
        [["a", "é"], [0, 1, 1], [2000, 500, 40_000], [NEVER, 30_000, 41_250]],
    ),
    "grades": (read_grades, GRADES, [GRADES, None, None]),
    "labelled grades": (
        read_grades,
        [["user", "thé", "jam", "ham"], ["Zoë", *GRADES[0]], ["7", *GRADES[1]]],
        [GRADES, ["Zoë", "7"], ["thé", "jam", "ham"]],
    ),
    "points": (
        read_points,
        [["id", "x", "y"], ["é", 0.5, -2], ["07", 3, 4.25]],
        [["é", "07"], [[0.5, -2], [3, 4.25]]],
    ),
    "edges": (
        read_endpoints,
        [["source", "target"], ["é", "07"], ["07", "b"]],
        [["é", "07"], ["07", "b"]],
    ),
}


def format_csv(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return stream.getvalue()


def use_decimal_commas(rows):
    return [[str(c).replace(".", ",") if type(c) is float else c for c in row] for row in rows]


DIALECTS = {
    "clean": format_csv,
    "crlf": lambda rows: format_csv(rows, lineterminator="\r\n"),
    "cr": lambda rows: format_csv(rows, lineterminator="\r"),
    "byte-order mark": lambda rows: "\ufeff" + format_csv(rows),
    "no last newline": lambda rows: format_csv(rows).rstrip("\n"),
    "gzip": lambda rows: gzip.compress(format_csv(rows).encode()),
    "tabs": lambda rows: format_csv(rows, delimiter="\t"),
    "bars": lambda rows: format_csv(rows, delimiter="|"),
    "padded": lambda rows: format_csv(rows).replace(",", " , "),
    "semicolons": lambda rows: format_csv(use_decimal_commas(rows), delimiter=";"),
    "quoted": lambda rows: format_csv(rows, quoting=csv.QUOTE_ALL),
    "quoted decimal commas": lambda rows: format_csv(use_decimal_commas(rows)),
    "blank rows": lambda rows: "\n" + format_csv(rows).replace("\n", "\n\n,,\n  \n"),
    "trailing separators": lambda rows: format_csv([*row, ""] for row in rows),
    "title": lambda rows: "Export of 4 March\n\n" + format_csv(rows),
    "padded title": lambda rows: format_csv([["Lab data, 2024", "", ""], ["", "", ""], *rows]),
    "comments": lambda rows: "# made by a script\n" + format_csv(rows) + "# the end\n",
    "excel": lambda rows: (
        "\ufeffsep=;\r\nÜbersicht;;\r\n"
        + format_csv(use_decimal_commas(rows), delimiter=";", lineterminator="\r\n")
    ),
}


def to_lists(result):
    return [part.tolist() if isinstance(part, np.ndarray) else part for part in result]


@pytest.mark.parametrize("dialect_name", DIALECTS)
@pytest.mark.parametrize("kind", KINDS)
def test_dialect_does_not_affect_result(write_file, kind, dialect_name):
    read, rows, expected = KINDS[kind]
    assert to_lists(read(write_file(DIALECTS[dialect_name](rows)))) == expected


OPTIONS_CLASSES = {
    read_triples: RatingsOptions,
    read_latency_matrix: LatencyOptions,
    read_endpoints: EdgeOptions,
}


def read_with_options(kind, path, **options):
    read = KINDS[kind][0]
    return to_lists(read(path, OPTIONS_CLASSES.get(read, TableOptions)(**options)))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-8-sig"])
@pytest.mark.parametrize("kind", KINDS)
def test_encoding_option(write_file, monkeypatch, kind, encoding):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 33)  # splits characters and line ends
    _, rows, expected = KINDS[kind]
    path = write_file(format_csv(rows, lineterminator="\r\n").encode(encoding))
    assert read_with_options(kind, path, encoding=encoding) == expected


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "netflix"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_NONE])
@pytest.mark.parametrize("extra_cell", ["", 'a "b, c'])
def test_skip_and_escape_options(write_file, kind, quoting, extra_cell):
    _, rows, expected = KINDS[kind]
    rows = [[extra_cell, row[0], "7", *row[1:]] for row in rows]
    path = write_file(format_csv(rows, quoting=quoting, doublequote=False, escapechar="\\"))
    assert read_with_options(kind, path, skip=(1, 3), escape="\\") == expected


@pytest.mark.parametrize("kind", ["long", "wide", "sessions", "labelled grades", "points", "edges"])
def test_json_lines(write_file, kind):
    _, (header, *rows), expected = KINDS[kind]
    lines = [json.dumps(dict(zip(header, row, strict=True)) | {"note": [1]}) for row in rows]
    assert read_with_options(kind, write_file("\r\n".join(lines)), skip=["note"]) == expected


FAST_SETTINGS = settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
ids = st.text("ab0é,;\"' \n:|", min_size=1, max_size=5).filter(lambda name: name == name.strip())


@FAST_SETTINGS
@given(
    st.dictionaries(st.tuples(ids, ids), st.integers(-20, 20), min_size=1, max_size=12),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_module_output_round_trips(write_file, ratings, delimiter, quoting):
    rows = [["user", "item", "rating"], *([*pair, value / 2] for pair, value in ratings.items())]
    path = write_file(format_csv(rows, delimiter=delimiter, quoting=quoting))
    users, items, values = read_triples(path, RatingsOptions(unrated="none"))
    assert dict(zip(zip(users, items, strict=True), 2 * values, strict=True)) == ratings


@pytest.mark.parametrize("kind", KINDS)
@settings(FAST_SETTINGS, max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 70), st.integers(0, 9), st.text('01,;"\n a.:#-', max_size=3)))
)
def test_corrupted_file_raises_only_bad_input(write_file, kind, edits):
    read, rows, _ = KINDS[kind]
    content = format_csv(rows)
    for start, length, new in edits:
        content = content[:start] + new + content[start + length :]
    with contextlib.suppress(BadInput):
        assert len(read(write_file(content))) > 1


@pytest.mark.parametrize("size", [90, 257, 1000])
def test_block_size_does_not_affect_result(write_file, monkeypatch, size):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", size)
    rows = [[f"{n:03}", f'é "{n % 7}"\nsequel' if n % 3 else "plain", n / 4] for n in range(100)]
    content = format_csv([["user", "item", "rating"], *rows], lineterminator="\r\n")
    assert to_lists(read_triples(write_file(content))) == [
        list(column) for column in zip(*rows, strict=True)
    ]
    line = content.count("\n") + 1
    with pytest.raises(BadInput, match=f"line {line}, column 3: expected a rating, found 'x'"):
        read_triples(write_file(content + "a,b,x\r\n"))
