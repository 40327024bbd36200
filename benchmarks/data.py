"""Synthetic input files for every reader. Each `generate_` function returns a file's text."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import default_rng

TextGenerator = Callable[[int], str]
_EDGES_PER_PEER = 50
_RATINGS_PER_USER = 100


def write_if_missing(path: Path, generate_text: TextGenerator, count: int) -> None:
    """Write `generate_text(count)` to `path`, unless that file exists."""
    if not path.exists():
        path.write_text(generate_text(count), newline="")


def generate_ratings(user_count: int) -> str:
    """Return 100 ratings per user in the MovieLens CSV format."""
    return _build_ratings_frame(user_count).write_csv()


def generate_european_ratings(user_count: int) -> str:
    """Like `generate_ratings`, with semicolons, decimal commas, quotes and CRLF."""
    decimal_commas = pl.col("rating").cast(str).str.replace(".", ",", literal=True)
    frame = _build_ratings_frame(user_count).with_columns(decimal_commas)
    return frame.write_csv(separator=";", line_terminator="\r\n", quote_style="always")


def _build_ratings_frame(user_count: int) -> pl.DataFrame:
    """The rows are in random order, so that the reader must sort them."""
    rng, row_count = default_rng(1), _RATINGS_PER_USER * user_count
    return pl.DataFrame(
        {
            "userId": rng.integers(1, user_count + 1, row_count),
            "movieId": rng.integers(1, 4000, row_count),
            "rating": rng.integers(1, 11, row_count) / 2,
            "timestamp": rng.integers(900_000_000, 1_500_000_000, row_count),
        }
    )


def generate_latencies(site_count: int) -> str:
    """Return a square matrix of latencies in milliseconds."""
    return _format_csv(default_rng(1).integers(20, 300, (site_count, site_count)))


def generate_grades(user_count: int) -> str:
    """Return a square 0/1 matrix whose rows differ from one of three centres in one column."""
    centres = default_rng(1).integers(0, 2, (3, user_count), np.int8)
    return _format_csv(centres[np.arange(user_count) % 3] ^ np.eye(user_count, dtype=np.int8))


def generate_sessions(peer_count: int) -> str:
    """Return two sessions per peer, separated by one second within the first twenty."""
    peers, gap_starts = np.arange(peer_count), default_rng(1).integers(1, 20, peer_count)
    first = np.c_[peers, np.zeros_like(peers), gap_starts]
    second = np.c_[peers, gap_starts + 1, gap_starts + 3600]
    return _format_csv(np.r_[first, second], "peer", "up", "down")


def generate_points(peer_count: int) -> str:
    """Return uniform points in a square, one per unit of area."""
    points = default_rng(1).uniform(0, peer_count**0.5, (peer_count, 2))
    return _format_csv(points.round(4), "x", "y")


def generate_edges(peer_count: int) -> str:
    """Return 50 edges from each peer to random peers among the next 100 ids."""
    sources = np.arange(peer_count).repeat(_EDGES_PER_PEER)
    targets = (sources + default_rng(1).integers(1, 101, len(sources))) % peer_count
    return _format_csv(np.c_[sources, targets], "source", "target")


def _format_csv(rows: np.ndarray, *header: str) -> str:
    frame = pl.DataFrame(rows, schema=header or None, orient="row")
    return frame.write_csv(include_header=bool(header))
