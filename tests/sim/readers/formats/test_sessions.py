from datetime import timedelta

import polars as pl
import pytest

from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.base.types import NEVER
from whofriends.sim.readers.formats.sessions import read_sessions

EXPECTED = [("2", 90_000, NEVER), ("10", 0, 60_000), ("10", 120_000, 3_600_000)]


def list_sessions(source):
    hosts, host, up, down = read_sessions(source)
    return list(zip([hosts[index] for index in host], up.tolist(), down.tolist(), strict=True))


@pytest.mark.parametrize(
    "content",
    [
        "10,120,3600\n2,90,\n10,0,60\n",
        "10 120 3600\n2 90\n10 0 60\n",
        "End,Host,Start\n3600,10,120\nnever,2,90\n60,10,0\n",
        "peer;up;down\n10;2min;1h\n2;1,5 min;\n10;0;60000ms\n",
        "peer,up_ms,down (min)\n10,120000,60\n2,90000,inf\n10,0,1\n",
        "peer,up,down\n10,0:02:00,1:00:00\n2,0:01:30,\n10,0:00:00,0:01:00\n",
        "peer,up,down\n10,1700000120,1700003600\n2,1700000090,\n10,1700000000,1700000060\n",
        "peer,up,down\n10,2024-03-01 00:01,2024-03-01 00:59\n2,2024-03-01T00:00:30Z,\n"
        "10,29 Feb 2024 23:59,2024-03-01\n",
        "peer,up,down\n10,120,500\n10,500,3600\n2,90,100\n2,100,\n10,0,60\n10,70,70\n",
    ],
)
def test_time_formats(write_file, content):
    assert list_sessions(write_file(content)) == EXPECTED


def test_frame_of_durations():
    up, down = (
        [s and timedelta(seconds=s) for s in column] for column in ([120, 90], [3600, None])
    )
    assert list_sessions(pl.DataFrame({"peer": [10, 2], "up": up, "down": down})) == EXPECTED[::2]


def test_avt(write_file):
    path = write_file("# a trace\r\nb 2 0 1.5 3 4\r\n\r\nidle 0\r\na\t1\t2\t5\r\n", "trace.AVT")
    assert list_sessions(path) == [("a", 2000, 5000), ("b", 0, 1500), ("b", 3000, 4000)]
    assert read_sessions(path).hosts == ["a", "b", "idle"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "a,0,10\nb,0,5\na,9,20\n", "line 3: a session of 'a' overlaps one on line 1"),
        ("t.csv", "a,0,\na,9,20\n", "line 2: a session of 'a' overlaps"),
        ("t.csv", "a,0,10\nb,7,5\n", "line 2: the session ends before it starts"),
        ("t.csv", "a,-1,10\n", "line 1: the session starts before time 0"),
        ("t.csv", "a,0,1e300\n", "line 1: a trace is limited to ten years"),
        ("t.csv", "a,0,10\nb,,5\n", "line 2, column 2: expected a time"),
        ("t.csv", "a,0,10\nb,1,soon\n", "line 2, column 3: .* found 'soon'"),
        ("t.csv", "a,1:30,2:30\n", "line 1, column 2: .* found '1:30'"),
        ("t.csv", "a,01/02/2024,03/02/2024\n", "line 1, column 2: .* day or the month first"),
        ("t.csv", "a,45361.25,45362.5\n", "a spreadsheet's days"),
        ("t.csv", "0,10\n5,20\n", "expected the three columns"),
        ("t.csv", "peer,up,length\na,0,10\n", "line 1: expected columns named peer, up and down"),
        ("t.csv", "peer,up,down\na,5,5\n", "no host is ever up"),
        ("t.avt", "a 1 0 5\nb 2 0 5 7\n", "line 2: 2 sessions need 4 times, found 3"),
        ("t.avt", "a 1 0 5\nb 1 0 x\n", "line 2: expected a time in seconds, found 'x'"),
        ("t.avt", "a 1 0 5\na 1 7 9\n", "line 2: 'a' is on line 1 too"),
        ("t.avt", "a 0\n", "no host is ever up"),
    ],
)
def test_invalid_input_is_rejected(write_file, name, content, message):
    with pytest.raises(BadInput, match=message):
        read_sessions(write_file(content, name))
