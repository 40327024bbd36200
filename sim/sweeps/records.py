"""The stored structures of a sweep. Their field names are keys in the JSON files."""

from typing import Annotated, Any

import msgspec

from whofriends.protocol.base.version import FORMAT_VERSION, VERSION

# The columns of the runs table that describe a run and are not metrics.
METADATA_COLUMNS = ("seed", "failed", "error", "replay", "notes", "seconds")


class SweepManifest(msgspec.Struct, kw_only=True):
    """`sweep.json`. `runs` lists each run's cache key, in grid order with the seeds innermost."""

    format: int = FORMAT_VERSION
    version: str = VERSION
    name: str
    varied: dict[str, list[Any]]
    seeds: list[int]
    headline: list[str] = []
    runs: list[Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}$")]] = []


class RunRecord(msgspec.Struct, kw_only=True):
    """The outcome of one run: its metrics in `figures`, or an `error` if it failed."""

    figures: dict[str, Any] = {}
    headline: list[str] = []
    notes: list[str] = []
    seconds: float = 0.0
    error: str | None = None
    is_bad_input: bool = False
    replay: str | None = None
    # These make the file self-describing. Tables take both from the sweep manifest.
    setting: dict[str, Any] = {}
    seed: int | None = None
