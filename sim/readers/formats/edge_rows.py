"""Reads a table that has one edge per row."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
lazy import polars as pl

from whofriends.protocol.base.types import Array
from whofriends.sim.readers.formats.graphs import EdgeList
from whofriends.sim.readers.tables.cells import Cells, is_missing
from whofriends.sim.readers.tables.headers import (
    count_roles,
    find_role_columns,
    format_names,
    match_columns,
)
from whofriends.sim.readers.tables.ids import EncodedIds, encode_ids, merge_ids, parse_ids
from whofriends.sim.readers.tables.numbers import is_number, is_word
from whofriends.sim.readers.tables.table import Rows, Table
from whofriends.sim.readers.tables.text_table import MAX_COLUMNS, TextTable

_ROLE_NAMES = {
    "source": (
        "source src from fromnode sourcenode follower",
        "peer node user node1 user1 id1 nodea u",
    ),
    "target": (
        "target dst dest destination to tonode targetnode followee",
        "neighbour neighbor friend node2 user2 id2 nodeb v",
    ),
}
_ATTRIBUTE_NAMES = ["weight value count time timestamp"]
_NEIGHBOUR_COLUMN = r"(?i)(?:neighbou?r|friend|target)[ _]?\d*$"
_ARROW = r"^(?:<?[-=–—]+>?|<>|[<>→←↔⟷])$"
_ATTRIBUTE = r"(?i)^(?:[-+−]?[.,]?\d|\{|(?:true|false|-?inf)$)|="
# An arrow, a node that ends in a colon, an unbalanced bracket, or a list of numbers.
_NOT_AN_ID = rf"{_ARROW}|->|:(?:\s|$)|^[(\[{{][^)\]}}]*$|^\[?\d+(?:[ ,;|] ?\d+)+\]?$"


class _CountLine(NamedTuple):
    line_number: int | None
    counts: list[int]


def is_edge_header(cells: Sequence[str], table: Table) -> bool:
    """Return whether `cells` name the source and target columns, and are not themselves ids."""
    if count_roles(cells, _ROLE_NAMES) < 2:
        return False
    other_cells = {cell for row in table.sample if row[: len(cells)] != list(cells) for cell in row}
    return other_cells.isdisjoint(filter(None, cells))  # user1 and user2 may be peers


def read_edge_rows(table: Table, is_layout_stated: bool) -> EdgeList:
    """Return each row's edge, in both directions if its arrow or its `type` cell says so.

    Unless `is_layout_stated`, raises `BadInput` for a row that may be something other than an edge.
    """
    table.find_header(
        lambda cells: is_edge_header(cells, table) or _is_unrecognized_header(cells, table)
    )
    count_line = _find_count_line(table)
    has_arrows = table.width > 2 and all(re.match(_ARROW, row[1]) for row in table.sample)
    if not is_layout_stated and not has_arrows:
        _reject_other_layouts(table)
    columns = {"source": 0, "target": 2} if has_arrows else _find_endpoint_columns(table)
    type_columns = match_columns(table.header or [], ["type edgetype"])
    endpoints: list[EncodedIds] = []
    directions = []
    for rows in _iter_edge_rows(table, max(columns.values()) + 1, is_layout_stated):
        for role in ("source", "target"):
            cells = rows.get_column(columns[role])
            endpoints.append(encode_ids(parse_ids(cells, role)))
            if not is_layout_stated:
                _reject_non_ids(cells, endpoints[-1], endpoints[0].categories)
        if has_arrows:
            directions.append(_parse_arrows(rows.get_column(1)))
        elif type_columns:  # as Gephi writes it
            edge_types = rows.get_column(type_columns[0]).to_text().str.to_lowercase()
            directions.append((edge_types != "undirected").to_numpy().astype(np.int8))
    ids, codes = merge_ids(endpoints)
    edges = EdgeList(ids, np.concatenate(codes[0::2]), np.concatenate(codes[1::2]))
    if count_line or (table.separator and table.is_header_unknown):
        _check_counts(table, edges, count_line)
    if table.is_header_unknown and _is_first_edge_isolated(edges):
        key = table.origin.qualify_key("header")
        cause = f"read as an edge, but no other has its ids; if it is a header, set {key} = true"
        table.origin.log_warning(cause, table.line_number)
    return _orient_edges(edges, np.concatenate(directions)) if directions else edges


def _is_unrecognized_header(cells: Sequence[str], table: Table) -> bool:
    """Return whether `cells` are all words, and include "weight" or are above numeric ids."""
    ids = [cell for row in table.sample[1:] for cell in row[:2]]
    is_words = len(cells) == table.width > 1 and all(map(is_word, cells))
    if is_words and match_columns(cells, ["weight"]) and set(cells).isdisjoint(ids):
        return True
    return is_words and bool(ids) and all(map(is_number, ids))


def _is_first_edge_isolated(edges: EdgeList) -> bool:
    endpoints = [edges.sources[0], edges.targets[0]]
    others = [edges.sources[1:], edges.targets[1:]]
    is_words = all(map(is_word, edges.ids[endpoints]))
    return is_words and len(edges.sources) > 2 and not np.isin(others, endpoints).any()


def _find_count_line(table: Table) -> _CountLine | None:
    """Drop and return a first row of integers whose width no other row has."""
    if not isinstance(table, TextTable) or not table.is_header_unknown:
        return None
    first_row, *other_rows = table.ragged_sample
    widths = set(map(len, other_rows))
    is_counts = len(first_row) <= 3 and all(map(str.isdecimal, first_row))
    if not is_counts or len(widths) != 1 or len(first_row) in widths:
        return None
    line_number = table.line_number
    table.discard_rows(1)
    return _CountLine(line_number, [int(cell[:20]) for cell in first_row])


def _check_counts(
    table: Table,
    edges: EdgeList,
    count_line: _CountLine | None,
) -> None:
    """Verify a dropped `count_line`, or else check that the first edge is not a line of counts."""
    origin, edge_count = table.origin, len(edges.sources)
    line_number = count_line.line_number if count_line else table.line_number
    hint = f"if it is not an edge, set {origin.qualify_key('skip_lines')} = {line_number}"
    if count_line:
        counts = count_line.counts
        if counts[-1] != edge_count and counts != [len(edges.ids)]:
            cause = f"expected {table.width} cells, found {len(counts)}; {hint}"
            raise origin.create_error(cause, line_number)
        origin.log_warning("skipped the counts of nodes and edges", line_number)
        return
    first_row = table.sample[0]
    if len(first_row) > 3 or not all(map(str.isdecimal, first_row)):
        return
    # An undirected edge counts once, although it may be listed in both directions.
    is_edge_count = (edge_count - 1) in (int(first_row[-1][:20]) * copies for copies in (1, 2))
    is_square = len(set(first_row[:-1])) == 1
    if not (is_edge_count and is_square):
        return
    if 0 < len(np.union1d(edges.sources[1:], edges.targets[1:])) <= int(first_row[0][:20]):
        cause = f"this line may hold the counts of nodes and edges; {hint}"
        key = origin.qualify_key("header")
        raise origin.create_error(f"{cause}, and otherwise {key} = false", line_number)


def _reject_other_layouts(table: Table) -> None:
    sample, header = table.sample, table.header or []
    hint = f'if each row is an edge, set {table.origin.qualify_key("layout")} = "edges"'
    neighbour_names = [name for name in header if re.match(_NEIGHBOUR_COLUMN, name)]
    if len(neighbour_names) > 1:
        key = table.origin.qualify_key("layout")
        cause = (
            f'if {format_names(neighbour_names)} are neighbours, set {key} = "adjacency"; {hint}'
        )
        raise table.origin.create_error(cause, table.line_number)
    if table.width <= 2 or len(sample) <= 2:
        return
    zeros = ("0", "0.0", "")
    is_binary = {cell for row in sample for cell in row} <= {*zeros, "1", "1.0"}
    has_zero_diagonal = len(sample) <= table.width and all(
        row[index] in zeros for index, row in enumerate(sample)
    )
    if is_binary or has_zero_diagonal:
        cause = f"this looks like an adjacency matrix: make it sparse or Matrix Market; {hint}"
        raise table.origin.create_error(cause, table.line_number)
    first_cells, second_cells, third_cells = ({row[i] for row in sample} for i in range(3))
    has_numeric_ends = all(map(is_number, first_cells)) and not first_cells.isdisjoint(third_cells)
    if table.header is None and has_numeric_ends and not any(map(is_number, second_cells)):
        key = table.origin.qualify_key("skip")
        cause = f"column 2 looks like a relation between ids: set {key} = [2]; {hint}"
        raise table.origin.create_error(cause, table.line_number)
    if table.header is None and first_cells in ({"a"}, {"e"}) and is_number(sample[0][2]):
        key = table.origin.qualify_key("skip")
        cause = f"column 1 looks like a DIMACS line type: set {key} = [1]; {hint}"
        raise table.origin.create_error(cause, table.line_number)


def _find_endpoint_columns(table: Table) -> dict[str, int]:
    origin, header = table.origin, table.header or []
    if table.width < 2:
        cause = f"expected two ids on each line, found one; check {origin.qualify_key('separator')}"
        raise origin.create_error(cause, table.line_number)
    columns = find_role_columns(header, _ROLE_NAMES, origin, table.line_number)
    if len(columns) == 2:
        return columns
    if header and (table.width > 2 or match_columns(header, _ATTRIBUTE_NAMES)):
        cause = f"expected columns named source and target, found {format_names(header)}"
        hint = f"; or list all but two in {origin.qualify_key('skip')}" * (table.width > 2)
        raise origin.create_error(cause + hint, table.line_number)
    is_reversed = columns in ({"source": 1}, {"target": 0})
    return {"source": int(is_reversed), "target": int(not is_reversed)}


def _iter_edge_rows(table: Table, min_width: int, is_layout_stated: bool) -> Iterator[Rows]:
    """Yield the rows. Without a header or a stated layout, further cells must be attributes."""
    if table.header is not None:
        yield from table.iter_rows(min_width)
        return
    # NetworkX's attribute dictionaries contain any number of spaces.
    has_dictionaries = any(cell.startswith("{") for cell in table.sample[0][2:3])
    if is_layout_stated or has_dictionaries:
        if isinstance(table, TextTable):
            table.width = MAX_COLUMNS
        yield from table.iter_rows(min_width)
        return
    key = table.origin.qualify_key("layout")
    hint = (
        f'; set {key} = "adjacency" if a row lists neighbours, '
        f'or {key} = "edges" to read only two ids per row'
    )
    for rows in table.iter_rows(hint=hint):
        for column in range(min_width, table.width):
            cells = rows.get_column(column)
            text = cells.to_text()
            is_invalid = ~text.str.contains(_ATTRIBUTE)
            if is_invalid.any():
                cause = "{} is not a weight or an attribute"
                cells.reject_where(is_invalid & ~is_missing(text), cause + hint)
        yield rows


def _reject_non_ids(cells: Cells, ids: EncodedIds, known_ids: pl.Series) -> None:
    """Raise `BadInput` for a cell that is punctuation, or a list of numbers or of `known_ids`."""
    key = cells.origin.qualify_key("layout")
    cause = (
        f'{{}} does not look like one id; set {key} = "adjacency" if a row lists neighbours, '
        f'or {key} = "edges" if it is an id'
    )
    is_invalid = ids.categories.str.contains(_NOT_AN_ID).to_numpy(writable=True)
    compound_indices = ids.categories.str.contains(r"[ ,;|]").arg_true().to_list()
    known = set(known_ids) if compound_indices else set()
    for index in compound_indices:
        is_invalid[index] |= known.issuperset(re.split(r"[ ,;|]+", ids.categories[index]))
    cells.reject_where(is_invalid[ids.codes], cause)


def _parse_arrows(cells: Cells) -> Array:
    """Return 1 for an arrow that points right, -1 for one that points left, and otherwise 0."""
    arrows = cells.to_text()
    cells.reject_where(~arrows.str.contains(_ARROW), "expected an arrow, found {}")
    points_right, points_left = (arrows.str.contains(head).to_numpy() for head in ("[>→]", "[<←]"))
    return points_right.astype(np.int8) - points_left


def _orient_edges(edges: EdgeList, directions: Array) -> EdgeList:
    sources = np.where(directions < 0, edges.targets, edges.sources)
    targets = np.where(directions < 0, edges.sources, edges.targets)
    return EdgeList(edges.ids, sources, targets).add_reverse_edges(directions == 0)
