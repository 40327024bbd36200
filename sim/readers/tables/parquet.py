"""Reads a Parquet file or a directory of parts, restoring the index that pandas stored."""

import json
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

lazy import polars as pl

from whofriends.sim.readers.tables.cells import Origin
from whofriends.sim.readers.tables.frame_table import (
    FrameTable,
    check_cell_count,
    create_indexed_table,
)
from whofriends.sim.readers.tables.headers import format_names

PARQUET_MAGIC = b"PAR1"
_UNNAMED_INDEX_FIELD = "__index_level_0__"


def read_parquet(origin: Origin, parts: Sequence[str]) -> FrameTable:
    """Return the rows of `parts` in order, with a column for each `key=value` subdirectory.

    Raises `BadInput` if a part is corrupt, the parts' columns differ, or the table is too large.
    """
    frames: list[pl.DataFrame] = []
    row_count = 0
    for part in parts:
        part_origin = Origin(part)
        try:
            scan = pl.scan_parquet(part, glob=False, hive_partitioning=False)
            row_count += scan.select(pl.len()).collect().item()
            check_cell_count(row_count, len(scan.collect_schema()), origin)
            frame, index_names = _restore_index(scan.collect(), part, row_count)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = f"the Parquet file is corrupt: {str(error).splitlines()[0]}"
            raise part_origin.create_error(cause) from None
        for directory in Path(part).relative_to(origin.name).parts[:-1]:
            key, is_partition, value = map(unquote, directory.partition("="))
            if is_partition and key not in frame.columns:
                frame = frame.with_columns(pl.lit(value).alias(key))
        if frames and set(frame.columns) != set(frames[0].columns):
            cause = f"expected the columns of {parts[0]}, found {format_names(frame.columns)}"
            raise part_origin.create_error(cause)
        frames.append(frame)
    try:
        frame = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise origin.create_error(f"the parts' column types differ: {error}") from None
    columns = [(field, frame[field]) for field in frame.columns if field not in index_names]
    index_levels = [(name, frame[field]) for field, name in index_names.items()]
    return create_indexed_table(origin, columns, index_levels)


def _restore_index(
    frame: pl.DataFrame, path: str, end_row: int
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Return `frame` with any range index materialized, and the name of each index field."""
    index_names = {_UNNAMED_INDEX_FIELD: ""} if _UNNAMED_INDEX_FIELD in frame.columns else {}
    encoded = pl.read_parquet_metadata(path).get("pandas")
    if encoded is None:
        return frame, index_names
    try:
        metadata = json.loads(encoded)
        names = {column.get("field_name"): column["name"] for column in metadata["columns"]}
        index_names = {}
        for level in metadata["index_columns"]:
            if isinstance(level, dict):
                values = range(level["start"], level["stop"], level["step"])
                if len(values) != len(frame):  # a writer sliced the table and kept its metadata
                    values = range(end_row - len(frame), end_row)
                frame = frame.with_columns(pl.Series(_UNNAMED_INDEX_FIELD, values, pl.Int64))
                index_names[_UNNAMED_INDEX_FIELD] = str(level["name"] or "")
            elif level in frame.columns:
                name = str(names.get(level, level) or "")
                index_names[level] = "" if name.startswith("__") else name  # __null_dask_index__
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Origin(path).create_error(f"its pandas metadata is malformed: {error!r}") from None
    return frame, index_names
