"""Reads a graph from any supported source as a list of directed edges."""

import re
from functools import partial

import numpy as np
lazy import networkx as nx
lazy import polars as pl

from whofriends.sim.readers.formats.adjacency import (
    is_adjacency_list,
    parse_adjacency_list,
    skip_adjacency_header,
)
from whofriends.sim.readers.formats.edge_rows import is_edge_header, read_edge_rows
from whofriends.sim.readers.formats.graphs import (
    GRAPH_FORMATS,
    EdgeList,
    convert_adjacency_matrix,
    convert_graph,
    parse_graph_file,
)
from whofriends.sim.readers.options import EdgeOptions
from whofriends.sim.readers.tables.cells import Origin
from whofriends.sim.readers.tables.frame_table import FrameTable
from whofriends.sim.readers.tables.table import TextFile, open_source, reject_options, unwrap_source
from whofriends.sim.readers.tables.text_table import TextTable

_UNDIRECTED_COMMENT = re.compile(r"(?i)^[%#]+\s*sym\b|(?<!not )\bundirected\b")  # KONECT, SNAP
_BIPARTITE_COMMENT = re.compile(r"%\s*bip\b")
_MIN_EDGES_TO_WARN = 10
_DIRECTION_HINT = "set directed = false if the graph is undirected, or else directed = true"


def read_edges(
    source: object,
    options: EdgeOptions | None = None,
    *,
    directed: bool | None = None,
    options_key: str = "columns",
) -> EdgeList:
    """Return the edges of a file, NetworkX graph, sparse matrix, frame or list of pairs.

    An undirected edge is returned in both directions. If `directed` is None, edges are directed
    unless the source declares otherwise. `options_key` names `options` in error messages.
    Raises `BadInput` if the source is malformed or ambiguous.
    """
    source, options = unwrap_source(source), options or EdgeOptions()
    edges = _read_source(source, options, directed, options_key)
    return edges.add_reverse_edges() if directed is False else edges


def _read_source(
    source: object, options: EdgeOptions, directed: bool | None, options_key: str
) -> EdgeList:
    if hasattr(source, "is_directed"):
        origin = Origin("the graph", options_key=options_key)
        reject_options(options, options.__struct_fields__, origin, "a NetworkX graph")
        return _read_graph(source, origin, directed)
    opened = open_source(source, options, options_key)
    format_name = opened.format_name if isinstance(opened, TextFile) else None
    if isinstance(opened, TextFile) and format_name in GRAPH_FORMATS:
        keys = ["separator", "escape", "header", "skip", "layout"]
        reject_options(options, keys, opened.origin, format_name)
        return _read_graph(parse_graph_file(opened), opened.origin, directed)
    table = opened.parse_table() if isinstance(opened, TextFile) else opened
    is_undirected = False
    if isinstance(table, TextTable):
        is_undirected = _is_declared_undirected(table, options)
        if options.layout == "adjacency" or _infer_adjacency(source, options, table):
            edges = _read_adjacency_list(table, options, directed is None and not is_undirected)
            return edges.add_reverse_edges() if is_undirected and directed is None else edges
    elif table.is_sparse or format_name == "Matrix Market":
        reject_options(options, ["layout"], table.origin, "an adjacency matrix")
        if format_name and table.height != table.width:
            cause = f"expected a square adjacency matrix, found {table.height} × {table.width}"
            raise table.origin.create_error(cause)
        return convert_adjacency_matrix(table)
    elif options.layout == "adjacency":
        raise table.origin.create_error('only delimited text has the layout "adjacency"')
    edges = read_edge_rows(table, is_layout_stated=options.layout is not None)
    if directed is None and is_undirected:
        return edges.add_reverse_edges()
    if directed is None and len(edges.sources) >= _MIN_EDGES_TO_WARN and _is_one_way(edges):
        table.origin.log_warning(f"no edge is listed in both directions; {_DIRECTION_HINT}")
    return edges


def _read_graph(graph: nx.Graph, origin: Origin, directed: bool | None) -> EdgeList:
    if directed and not graph.is_directed():
        raise origin.create_error("directed = true, but this graph's edges have no direction")
    return convert_graph(graph, origin)


def _is_declared_undirected(table: TextTable, options: EdgeOptions) -> bool:
    if options.layout is None and any(map(_BIPARTITE_COMMENT.match, table.comments)):
        cause = (
            "the graph is declared bipartite, so equal ids in the two columns are different "
            f'nodes; to treat them as one, set {table.origin.qualify_key("layout")} = "edges"'
        )
        raise table.origin.create_error(cause)
    return any(map(_UNDIRECTED_COMMENT.search, table.comments))


def _infer_adjacency(source: object, options: EdgeOptions, table: TextTable) -> bool:
    rows = table.ragged_sample
    may_be_adjacency = table.max_width > 2 or re.search(r":(\s|$)", rows[-1][0])
    has_header = options.header or any(is_edge_header(row, table) for row in rows[:10])
    if options.layout or has_header or not may_be_adjacency:
        return False
    # Classifying consumes rows, so it needs a second table.
    file = open_source(source, options, table.origin.options_key)
    copy = file.parse_table() if isinstance(file, TextFile) else file
    assert not isinstance(copy, FrameTable)
    skip_adjacency_header(copy, lambda _: False)
    is_adjacency = is_adjacency_list(copy)
    if is_adjacency:
        key = table.origin.qualify_key("layout")
        table.origin.log_warning(f'read as an adjacency list; {key} = "edges" reads two columns')
    return is_adjacency


def _read_adjacency_list(table: TextTable, options: EdgeOptions, needs_direction: bool) -> EdgeList:
    if options.header:
        table.discard_rows(1)
    elif options.header is None:
        skip_adjacency_header(table, partial(is_edge_header, table=table))
    graph = parse_adjacency_list(table)
    # NetworkX writes each edge of an undirected graph once, from the earlier node to the later.
    if needs_direction and nx.is_directed_acyclic_graph(graph):
        raise table.origin.create_error(f"each edge is listed once; {_DIRECTION_HINT}")
    return convert_graph(graph, table.origin)


def _is_one_way(edges: EdgeList) -> bool:
    sources, targets = edges.sources.astype(np.int64), edges.targets.astype(np.int64)
    forward = (sources * len(edges.ids) + targets)[sources != targets]
    backward = pl.Series(targets * len(edges.ids) + sources)
    return not pl.Series(forward).is_in(backward.implode()).any()
