"""Converts whole graphs to edge lists: NetworkX graphs, GraphML, GML and adjacency matrices."""

import re
from typing import Any, NamedTuple

import numpy as np
lazy import networkx as nx
lazy from scipy.sparse import coo_array

from whofriends.protocol.base.types import Array
from whofriends.sim.readers.tables.cells import Origin
from whofriends.sim.readers.tables.frame_table import FrameTable
from whofriends.sim.readers.tables.table import TextFile

GRAPH_FORMATS = ("GraphML", "GML")
_MAX_MATRIX_NODES = 20_000_000


class EdgeList(NamedTuple):
    """Edge i leads from `ids[sources[i]]` to `ids[targets[i]]`. `ids` includes isolated nodes."""

    ids: Array
    sources: Array
    targets: Array

    def add_reverse_edges(self, mask: Array | slice = slice(None)) -> EdgeList:
        """Return a copy that also has the reverse of each edge that `mask` selects."""
        sources = np.concatenate([self.sources, self.targets[mask]])
        return EdgeList(self.ids, sources, np.concatenate([self.targets, self.sources[mask]]))


def parse_graph_file(file: TextFile) -> nx.Graph:
    """Return the graph of a GraphML or GML file. Raise `BadInput` if it is malformed.

    A GML node is identified by its label if all nodes have distinct ones, and otherwise by its id.
    """
    text = file.read_text()
    try:
        if file.format_name == "GraphML":
            return nx.parse_graphml(text.lstrip())
        # NetworkX rejects a repeated edge, which published files contain, except in a multigraph.
        graph = nx.parse_gml(re.sub(r"\bgraph\s*\[", r"\g<0> multigraph 1 ", text, count=1), None)
    except Exception as error:  # these parsers raise many built-in types for malformed input
        raise file.origin.create_error(f"invalid {file.format_name}: {error}") from None
    labels = {node: str(label) for node, label in nx.get_node_attributes(graph, "label").items()}
    return nx.relabel_nodes(graph, labels) if len(set(labels.values())) == len(graph) else graph


def convert_graph(graph: nx.Graph, origin: Origin) -> EdgeList:
    """Return the edges of `graph`, in both directions if it is undirected.

    A node's id is its string form. Raises `BadInput` if two nodes have the same one.
    """
    indices = {node: index for index, node in enumerate(graph)}
    nodes_by_id: dict[str, Any] = {}
    for node in indices:
        node_id = str(node).removesuffix(".0") if isinstance(node, float) else str(node)
        if (other := nodes_by_id.setdefault(node_id, node)) is not node:
            raise origin.create_error(f"the nodes {other!r} and {node!r} have the same id")
    pairs = [(indices[node], indices[other]) for node, row in graph.adjacency() for other in row]
    sources, targets = np.array(pairs, np.int64).reshape(-1, 2).T
    return EdgeList(np.array(list(nodes_by_id), object), sources, targets)


def convert_adjacency_matrix(table: FrameTable) -> EdgeList:
    """Return an edge for each non-zero entry of a matrix, with nodes numbered from 0."""
    node_count = max(table.height, table.width)  # SciPy infers a shape from the largest indices
    if node_count > _MAX_MATRIX_NODES:
        cause = f"adjacency matrices are limited to {_MAX_MATRIX_NODES:,} nodes, got {node_count:,}"
        raise table.origin.create_error(cause)
    sources, targets = coo_array(table.data).nonzero()
    return EdgeList(np.arange(node_count).astype(str).astype(object), sources, targets)
