"""Selects the parser for a source of ratings, from its options or its first rows."""

import os
import re

from whofriends.sim.readers.formats.rating_blocks import RatingBlocks
from whofriends.sim.readers.formats.rating_columns import (
    ROLE_NAMES,
    get_configured_columns,
    get_corner_role,
    is_ratings_header,
)
from whofriends.sim.readers.formats.rating_layouts import (
    read_long_layout,
    read_netflix_layout,
    read_sparse_layout,
    read_wide_layout,
)
from whofriends.sim.readers.options import RatingsOptions
from whofriends.sim.readers.tables.cells import Origin
from whofriends.sim.readers.tables.frame_table import FrameTable
from whofriends.sim.readers.tables.headers import count_roles
from whofriends.sim.readers.tables.numbers import is_number, is_word
from whofriends.sim.readers.tables.parquet import PARQUET_MAGIC
from whofriends.sim.readers.tables.table import Table, list_directory, open_table, unwrap_source
from whofriends.sim.readers.tables.text_blocks import read_magic

_MAX_LONG_WIDTH = 30


def read_rating_blocks(source: object, options: RatingsOptions, need_time: bool) -> RatingBlocks:
    """Parse `source`. Raise `BadInput` if it has no ratings, or no times although `need_time`."""
    need_time = need_time or options.time is not None or options.day_first is not None
    source = unwrap_source(source)
    files = list_directory(source) if isinstance(source, str) and os.path.isdir(source) else []
    if files and read_magic(files[0]) != PARQUET_MAGIC:
        origin = Origin(str(source))
        if options.layout not in (None, "netflix"):
            raise origin.create_error('a directory of text files must have the layout "netflix"')
        tables = (open_table(file, options) for file in files)
        blocks = read_netflix_layout(origin, tables, options, need_time)
    else:
        blocks = _read_table(open_table(source, options), options, need_time)
    if not blocks.rating_count:
        raise blocks.origin.create_error("it holds no ratings")
    if need_time and not blocks.times:
        raise blocks.origin.create_error("times are needed, but it has no time column")
    return blocks


def _read_table(table: Table, options: RatingsOptions, need_time: bool) -> RatingBlocks:
    if isinstance(table, FrameTable) and table.is_sparse:
        return read_sparse_layout(table, options)
    if options.layout == "netflix" or (options.layout is None and _is_netflix(table)):
        return read_netflix_layout(table.origin, [table], options, need_time)
    table.find_header(lambda cells: is_ratings_header(cells, options))
    is_wide = options.layout == "wide" or (options.layout is None and _is_wide(table, options))
    if table.is_header_unknown and _has_unrecognized_header(table, options, is_wide):
        table.consume_header()
    if is_wide:
        return read_wide_layout(table, options)
    return read_long_layout(table, options, need_time)


def _is_netflix(table: Table) -> bool:
    rows = ([cell for cell in row if cell] for row in table.sample[:10])
    return any(len(row) == 1 and re.fullmatch(r"\d+:", row[0]) for row in rows)


def _is_wide(table: Table, options: RatingsOptions) -> bool:
    if get_configured_columns(options) or table.width < 3:
        return False
    if table.header is None and not table.separator:
        return table.width > 4 or any("" in row for row in table.sample)
    corner, *names = table.header or table.sample[0]
    row_role = get_corner_role(corner)
    other_roles = {r: ROLE_NAMES[r] for r in ("user", "item", "rating") if r != row_role}
    # Among many items, one may be named "Game" or "Score".
    is_long = table.width <= _MAX_LONG_WIDTH and count_roles(names, other_roles) > 0
    has_row_ids = row_role is not None or (not corner and any(row[0] for row in table.sample))
    return has_row_ids and not is_long


def _has_unrecognized_header(table: Table, options: RatingsOptions, is_wide: bool) -> bool:
    first_row, *other_rows = table.sample
    if is_wide:
        corner, *names = first_row
        has_corner = get_corner_role(corner) is not None or (not corner and all(names))
        return has_corner or any(map(is_word, names))
    configured = get_configured_columns(options).values()
    if any(isinstance(name, str) and name.lower() != "none" for name in configured):
        return True
    has_numeric_column = any(all(map(is_number, cells)) for cells in zip(*other_rows, strict=True))
    return all(map(is_word, first_row)) and has_numeric_column
