"""Reads adjacency lists, and distinguishes them from edge lists with attributes."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

lazy import networkx as nx

from whofriends.sim.readers.tables.ids import normalize_ids
from whofriends.sim.readers.tables.numbers import is_word
from whofriends.sim.readers.tables.text_table import TextTable

_NODE_TERMINATOR = re.compile(r":(?:\s+|$)|\s*(?:-+>|→)\s*")  # as in "a: b c" and "a -> b c"
_MIN_CONCLUSIVE_ROWS = 4
_DELIMITER = "\x1f"


def skip_adjacency_header(table: TextTable, is_header: Callable[[Sequence[str]], bool]) -> None:
    """Drop leading rows that `is_header` accepts, or that are words above numeric ids."""
    rows = table.ragged_sample
    has_numeric_ids = not any(is_word(row[0]) for row in rows[len(rows) // 2 :])
    for index, row in enumerate(rows):
        if not (is_header(row) or (has_numeric_ids and all(map(is_word, row)))):
            table.discard_rows(index)
            return


def is_adjacency_list(table: TextTable) -> bool:
    """Return whether the cells after a row's second are neighbours rather than edge attributes.

    Consumes `table`. Raises `BadInput`, naming the `layout` key, if they may be either.
    """
    if all(re.search(r":(\s|$)", row[0]) for row in table.ragged_sample):
        return True
    rows: dict[str, list[str]] = {}
    for node, *neighbours in _iter_rows(table):
        if node in rows or len({node, *neighbours}) <= len(neighbours):
            return False  # an adjacency list repeats neither a row's node nor a cell of a row
        rows[node] = neighbours
    lengths = {len(neighbours) for neighbours in rows.values()}
    cells = set(chain.from_iterable(rows.values()))
    if cells <= rows.keys() and len(rows) >= _MIN_CONCLUSIVE_ROWS and lengths != {2}:
        return True
    ids = {*rows, *(neighbours[0] for neighbours in rows.values() if neighbours)}
    extra_cells = {cell for neighbours in rows.values() for cell in neighbours[1:]}
    if all(map(str.isdigit, cells)) and not ids.isdisjoint(extra_cells):
        key = table.origin.qualify_key("layout")
        cause = (
            "the cells after the second may be neighbours or weights; "
            f'set {key} = "adjacency" for neighbours, or {key} = "edges" for weights'
        )
        raise table.origin.create_error(cause, table.line_number)
    return False


def parse_adjacency_list(table: TextTable) -> nx.DiGraph:
    """Return the graph in which each row's first cell has an edge to each of its other cells."""
    rows = list(_iter_rows(table))
    nodes = {row[0] for row in rows}

    def split_cell(cell: str) -> list[str]:
        # One cell may hold all neighbours, as in `a,"b c"`, but an id may contain spaces too.
        tokens = re.findall(r"[^\s,;|\[\]]+", cell)
        is_list = cell not in nodes and all(token in nodes or token.isdigit() for token in tokens)
        return tokens if is_list else [cell]

    lines = (_DELIMITER.join([row[0], *chain(*map(split_cell, row[1:]))]) for row in rows)
    # The table has removed comments already, and "#" may be part of an id.
    return nx.parse_adjlist(lines, comments="\0", delimiter=_DELIMITER, create_using=nx.DiGraph)


def _iter_rows(table: TextTable) -> Iterator[list[str]]:
    for block in table.iter_ragged_rows():
        values = normalize_ids(block.values)
        for start, width in zip(block.starts.tolist(), block.widths.tolist(), strict=True):
            cells = map(_NODE_TERMINATOR.split, values.slice(start, width).to_list())
            if row := [token for token in chain.from_iterable(cells) if token]:
                yield row
