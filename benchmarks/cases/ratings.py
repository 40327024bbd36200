"""Predicting ratings: by full polling and by gossip, and compared with Surprise.

The comparison needs WHOFRIENDS_RATINGS, a directory with train.csv and test.csv, and
SURPRISE_PYTHON, an interpreter that has scikit-surprise.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.case import Case, Size
from benchmarks.commands import build_run_command, build_script_command
from benchmarks.harness import Measurement, get_message_count

# Users, items and ratings.
WORLD_SIZES = {
    "small": (100, 500, 5_000),
    "usual": (600, 4_000, 100_000),
    "large": (6_000, 3_700, 1_000_000),
    "huge": (70_000, 10_000, 10_000_000),
}


def generate_cases(size: Size, temporary_directory: Path) -> Iterator[Case]:
    """Yield both discovery modes, and at the size "targets" the comparison with Surprise."""
    if size == "targets":
        yield from _generate_surprise_cases(temporary_directory)
    for discovery in ("all", "gossip"):
        yield _build_synthetic_case("large" if size == "targets" else size, discovery)
    if size == "targets":
        yield _build_synthetic_case("huge", "gossip")


def _build_synthetic_case(world: str, discovery: str) -> Case:
    user_count, item_count, rating_count = WORLD_SIZES[world]
    overrides = {
        "world.users": user_count,
        "world.items": item_count,
        "world.ratings": rating_count,
    }
    command = build_run_command("ratings", {**overrides, "protocol.discovery": discovery})
    scale = f"{rating_count:,} ratings, {user_count:,} users"
    return Case(
        f"discovery by {discovery}",
        scale,
        command,
        count_work=get_message_count,
        format_remark=_format_accuracy,
    )


def _generate_surprise_cases(temporary_directory: Path) -> Iterator[Case]:
    directory, python = os.environ.get("WHOFRIENDS_RATINGS"), os.environ.get("SURPRISE_PYTHON")
    if not directory or not python:
        return
    train, test = str(Path(directory, "train.csv")), str(Path(directory, "test.csv"))
    scenario = temporary_directory / "ratings-files.toml"
    scenario.write_text('[world]\nkind = "ratings"\n[protocol]\nkind = "friends"\n')
    yield Case(
        "against Surprise's item-based KNNBaseline",
        "user-supplied ratings",
        build_run_command(scenario, {"world.train": train, "world.test": test}),
        reference=build_script_command("surprise_baseline.py", train, test, python=python),
        format_remark=_format_accuracy,
    )


def _format_accuracy(measurement: Measurement) -> str:
    metrics = measurement.metrics
    return f"RMSE {metrics['accuracy.rmse']:.4f}, {metrics['messages.polls']:,} polls"
