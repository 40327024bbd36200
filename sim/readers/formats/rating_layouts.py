"""Parsers for the layouts of ratings: long, wide, the Netflix Prize's, and a sparse matrix."""

import json
import re
from collections.abc import Iterable

import numpy as np
lazy import polars as pl

from whofriends.protocol.base.types import Array
from whofriends.sim.readers.formats.rating_blocks import RatingBlocks
from whofriends.sim.readers.formats.rating_columns import (
    ROLE_NAMES,
    find_long_columns,
    get_corner_role,
)
from whofriends.sim.readers.options import RatingsOptions
from whofriends.sim.readers.tables.cells import Cells, Origin, quote_value
from whofriends.sim.readers.tables.frame_table import FrameTable
from whofriends.sim.readers.tables.headers import match_columns
from whofriends.sim.readers.tables.ids import check_row_ids, encode_ids, parse_ids
from whofriends.sim.readers.tables.matrix import get_column_labels, has_label_column, is_enumeration
from whofriends.sim.readers.tables.numbers import NumberParser
from whofriends.sim.readers.tables.table import Table, reject_options
from whofriends.sim.readers.tables.text_table import TextTable
from whofriends.sim.readers.tables.times import TimeParser

_MOVIE_LINE = r"^[^\s:]+:$"
_UNSPLIT_ID = re.compile(r"[a-z]*\d+(?:[ ,;|][a-z]*[\d.]+)+|\w+:", re.IGNORECASE)
_LONG_ONLY_KEYS = [*ROLE_NAMES, "day_first"]


def read_long_layout(table: Table, options: RatingsOptions, need_time: bool) -> RatingBlocks:
    """Read a row per rating or, without a rating column, a row per like."""
    columns = find_long_columns(table, options, need_time)
    blocks = RatingBlocks(table.origin, options.unrated, likes_only="rating" not in columns)
    if table.is_header_unknown and options.separator is None:
        _reject_unsplit_ids(table, columns)
    if blocks.likes_only and options.unrated != "none":
        reject_options(options, ["unrated"], table.origin, "a table without a rating column")
    parser = NumberParser(table.separator)
    time_parser = _create_time_parser(table.separator, options)
    has_times, masks = need_time and "time" in columns, []
    for rows in table.iter_rows(min_width=max(columns.values()) + 1):
        users, items = (parse_ids(rows.get_column(columns[r]), r) for r in ("user", "item"))
        if blocks.likes_only:
            values, mask = np.ones(len(rows)), np.ones(len(rows), bool)
        else:
            cells = rows.get_column(columns["rating"])
            values = parser.parse_required(cells, "a rating")
            mask = blocks.select_ratings(values, cells)
        _append_selected(blocks, users, items, values, mask)
        if has_times:
            time_parser.add_cells(rows.get_column(columns["time"]))
            masks.append(mask)
    blocks.times = [t[mask] for t, mask in zip(time_parser.get_blocks(), masks, strict=True)]
    if table.is_header_unknown and not blocks.likes_only:
        _reject_count_line(table, blocks, columns["rating"])
    blocks.reject_sentinels()
    return blocks


def read_wide_layout(table: Table, options: RatingsOptions) -> RatingBlocks:
    """Read a row per user and a column per item, or the transpose if the corner cell says so."""
    reject_options(options, _LONG_ONLY_KEYS, table.origin, 'the layout "wide"')
    row_role = get_corner_role(table.header[0]) if table.header else None
    if row_role is None and (user_columns := match_columns(table.header or [], ["user"])):
        cause = "a wide table's user ids must be in its first column"
        raise table.origin.create_error(cause, table.line_number, user_columns[0])
    is_labelled = row_role is not None or _has_id_column(table)
    columns = range(int(is_labelled), table.width)
    blocks, parser = RatingBlocks(table.origin, options.unrated), NumberParser(table.separator)
    row_ids: list[str] = []
    line_numbers = []
    for rows in table.iter_rows():
        if not row_ids:
            if _has_count_column(rows.get_cells(columns), options):
                cause = "skipped a column that holds each row's number of ratings"
                table.origin.log_warning(cause, table.line_number)
                columns = columns[1:]
            labels = get_column_labels(table, columns) or range(len(columns))
            column_ids = pl.Series(labels).cast(str)
        if is_labelled:
            ids = parse_ids(rows.get_column(0), row_role or "user")
        elif table.row_labels is not None:
            ids = table.row_labels.slice(len(row_ids), len(rows))
        else:
            ids = pl.Series(np.arange(len(row_ids), len(row_ids) + len(rows))).cast(str)
        row_ids += ids.to_list()
        line_numbers.append(rows.line_numbers)
        cells = rows.get_cells(columns)
        values = parser.parse_optional(cells, "a rating or an empty cell")
        indices = np.flatnonzero(blocks.select_ratings(values, cells))
        row_indices, column_indices = np.divmod(indices, len(columns))
        axes = encode_ids(ids.gather(row_indices)), encode_ids(column_ids.gather(column_indices))
        users, items = axes[::-1] if row_role == "item" else axes
        blocks.append_block(users, items, values[indices])
    hint = "; if the table is not wide, set columns.user, columns.item and columns.rating"
    check_row_ids(row_ids, np.concatenate(line_numbers), table.origin, hint)
    blocks.reject_sentinels(is_dense_matrix=blocks.rating_count == len(row_ids) * len(columns))
    return blocks


def read_sparse_layout(table: FrameTable, options: RatingsOptions) -> RatingBlocks:
    """Read each stored entry as a rating, including a stored zero."""
    reject_options(options, _LONG_ONLY_KEYS, table.origin, "a sparse matrix")
    if options.layout not in (None, "wide"):
        reject_options(options, ["layout"], table.origin, "a sparse matrix")
    entries, blocks = table.data.tocoo(), RatingBlocks(table.origin, options.unrated)
    cells = Cells(pl.Series(entries.data.astype(np.float64)), table.origin, entries.row + 1, None)
    values = NumberParser("").parse_required(cells, "a rating")
    users, items = (pl.Series(indices).cast(str) for indices in (entries.row, entries.col))
    _append_selected(blocks, users, items, values, blocks.select_ratings(values, cells))
    blocks.reject_sentinels()
    return blocks


def read_netflix_layout(
    origin: Origin, tables: Iterable[Table], options: RatingsOptions, need_time: bool
) -> RatingBlocks:
    """Read, for each movie, a line `movie:` and then a row `user,rating,date` per rating."""
    reject_options(options, [*ROLE_NAMES, "header", "skip"], origin, 'the layout "netflix"')
    blocks, time_parser = RatingBlocks(origin, options.unrated), _create_time_parser(",", options)
    masks = []
    for table in tables:
        if not isinstance(table, TextTable):
            raise table.origin.create_error('only delimited text has the layout "netflix"')
        table.skip_to_row(
            lambda cells: len(cells) == 1 and re.match(_MOVIE_LINE, cells[0]) is not None,
            'a line such as "1:", which starts a movie in the netflix layout',
        )
        parser, movies = NumberParser(table.separator), pl.Series([""])
        for block in table.iter_ragged_rows():
            first_cells = block.get_column(0).values
            is_movie = first_cells.str.contains(_MOVIE_LINE).to_numpy()
            is_movie = is_movie & (block.trimmed_widths == 1)
            # The previous block's last movie continues into this one.
            movies = movies.tail(1).append(first_cells.filter(is_movie).str.strip_suffix(":"))
            rows = block.filter_rows(~is_movie)
            table.check_widths(rows, 2, 3)
            users, cells = parse_ids(rows.get_column(0), "user"), rows.get_column(1)
            values = parser.parse_required(cells, "a rating")
            mask = blocks.select_ratings(values, cells)
            items = movies.gather(np.cumsum(is_movie)[~is_movie])
            _append_selected(blocks, users, items, values, mask)
            if need_time:
                time_parser.add_cells(rows.get_column(2))
                masks.append(mask)
    blocks.times = [t[mask] for t, mask in zip(time_parser.get_blocks(), masks, strict=True)]
    blocks.reject_sentinels()
    return blocks


def _create_time_parser(separator: str, options: RatingsOptions) -> TimeParser:
    return TimeParser(separator, 1000, options.day_first, "set columns.day_first = true or false")


def _append_selected(
    blocks: RatingBlocks, users: pl.Series, items: pl.Series, values: Array, mask: Array
) -> None:
    if not mask.all():
        users, items, values = users.filter(mask), items.filter(mask), values[mask]
    blocks.append_block(encode_ids(users), encode_ids(items), values)


def _reject_unsplit_ids(table: Table, columns: dict[str, int]) -> None:
    """Raise `BadInput` if most ids of a column look like several cells."""
    for role in ("user", "item"):
        ids = [row[columns[role]] for row in table.sample]
        if 2 * sum(_UNSPLIT_ID.fullmatch(cell[:100]) is not None for cell in ids) > len(ids):
            cause = (
                f"{role} ids such as {quote_value(ids[0])} seem to contain a second separator; "
                f"use only one, or set columns.separator = {json.dumps(table.separator)} to confirm"
            )
            raise table.origin.create_error(cause, table.line_number, columns[role])


def _reject_count_line(table: Table, blocks: RatingBlocks, rating_column: int) -> None:
    """Raise `BadInput` if the first row may hold the numbers of users, items and ratings."""
    if table.sample[0][rating_column] != str(blocks.rating_count - 1):
        return
    first_value, values = blocks.rating_count - 1, np.concatenate(blocks.values)
    if len(values) > 2 and first_value > 2 * np.abs(values[1:]).max():
        cause = (
            "this line may hold the counts of users, items and ratings; if so, set "
            f"columns.skip_lines = {table.line_number}, and otherwise columns.header = false"
        )
        raise table.origin.create_error(cause, table.line_number)


def _has_id_column(table: Table) -> bool:
    """Return whether the first column of a wide table holds row ids."""
    if table.header is not None and (table.separator or not table.header[0]):
        return True
    first_cells = [row[0] for row in table.sample]
    is_counter = bool(table.separator) and len(first_cells) > 3 and is_enumeration(first_cells)
    return is_counter or has_label_column(table)


def _has_count_column(cells: Cells, options: RatingsOptions) -> bool:
    """Return whether the first column counts the ratings in the others, as in the Jester files."""
    values = cells.values.cast(str).str.replace(",", ".").cast(float, strict=False).to_numpy()
    values = values.reshape(len(cells.line_numbers), -1)
    counts = (~np.isnan(values[:, 1:]) & (values[:, 1:] != options.unrated)).sum(axis=1)
    return len(values) > 3 and len(set(counts)) > 1 and np.array_equal(values[:, 0], counts)
