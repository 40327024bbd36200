"""Conversion of a run's overlay to a NetworkX graph."""

import networkx as nx
import polars as pl


def build_overlay_graph(
    peers: pl.DataFrame, links: pl.DataFrame, *, name: str, seed: int
) -> nx.DiGraph:
    """Return a graph with a node for each row of `peers` and an edge for each row of `links`.

    Null attributes are omitted, since GraphML and GEXF cannot store them.
    """
    graph = nx.DiGraph(name=name, seed=seed)
    graph.add_nodes_from(
        (row.pop("peer"), {key: value for key, value in row.items() if value is not None})
        for row in peers.iter_rows(named=True)
    )
    graph.add_edges_from(links.select("peer", "neighbour").iter_rows())
    return graph
