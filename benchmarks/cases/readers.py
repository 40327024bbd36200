"""Every reader. Ratings are read in the MovieLens format and in a European spreadsheet's."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import data
from benchmarks.case import Case, Size
from benchmarks.commands import build_python_command
from whofriends.sim.readers.formats.edges import read_edges
from whofriends.sim.readers.formats.grades import read_grades
from whofriends.sim.readers.formats.latency import read_latency_matrix
from whofriends.sim.readers.formats.points import read_points
from whofriends.sim.readers.formats.ratings import read_ratings
from whofriends.sim.readers.formats.sessions import read_sessions

RATING_COUNTS = {"small": 100_000, "usual": 1_000_000, "large": 10_000_000, "targets": 10_000_000}


def generate_cases(size: Size, temporary_directory: Path) -> Iterator[Case]:
    """Yield a case per file format. Files other than ratings have a tenth as many cells."""
    rating_count, cell_count = RATING_COUNTS[size], RATING_COUNTS[size] // 10

    def build_case(
        name: str, reader: Callable[..., object], generate_text: data.TextGenerator, count: int
    ) -> Case:
        path = temporary_directory / f"{generate_text.__name__}.csv"
        code = f"from {reader.__module__} import {reader.__name__} as read; read({str(path)!r})"
        return Case(
            name,
            f"{rating_count:,} ratings" if reader is read_ratings else f"{cell_count:,} cells",
            build_python_command(code),
            prepare=partial(data.write_if_missing, path, generate_text, count),
            count_work=lambda _: path.stat().st_size,
            format_remark=lambda run: f"{path.stat().st_size / run.wall_s / 1e6:.1f} MB/s",
        )

    user_count, matrix_size = rating_count // 100, math.isqrt(cell_count)
    european_name = "ratings with semicolons, decimal commas and quotes"
    yield build_case("ratings as CSV", read_ratings, data.generate_ratings, user_count)
    yield build_case(european_name, read_ratings, data.generate_european_ratings, user_count)
    yield build_case("latencies", read_latency_matrix, data.generate_latencies, matrix_size)
    yield build_case("grades", read_grades, data.generate_grades, matrix_size)
    yield build_case("sessions", read_sessions, data.generate_sessions, cell_count // 6)
    yield build_case("points", read_points, data.generate_points, cell_count // 2)
    yield build_case("edges", read_edges, data.generate_edges, cell_count // 100)
