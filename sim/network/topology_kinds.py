"""The kinds of `[topology]`. A new one is a class here and a member of `TopologySettings`."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import Annotated

import numpy as np
lazy import networkx as nx

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.rng import create_rng, derive_key
from whofriends.protocol.base.settings import DataSource, SettingsTable, describe_key
from whofriends.protocol.base.types import Array
from whofriends.sim.network.topology import Topology, match_nodes
from whofriends.sim.readers.options import EdgeOptions
lazy from whofriends.sim.readers.formats.edges import read_edges

_BYTES_PER_LINK = 200  # at the peak, while NetworkX holds the graph
_MAX_INLINE_EDGES = 50_000  # beyond this, parsing the table would slow every load


class _GeneratedTopology(SettingsTable, frozen=True, kw_only=True, tag_field="kind"):
    degree: int

    def validate_size(self, population: int) -> None:
        """Raise `BadSetting` if no such graph has `population` nodes."""
        if self.degree >= population:
            cause = f"must be less than the number of peers, {population:,}; got {self.degree}"
            raise BadSetting("topology.degree", cause)

    def estimate_bytes_per_peer(self) -> float:
        return self.degree * _BYTES_PER_LINK

    def build_topology(self, population: int, seed: int, names: Array | None) -> Topology:
        """Return the graph for `seed`. Raise `BadSetting` as `validate_size` does."""
        self.validate_size(population)
        rows = self._sample_rows(population, derive_key(seed, "topology"))
        return Topology(population, *_flatten_rows(rows))

    @abstractmethod
    def _sample_rows(self, population: int, seed: int) -> Sequence[Sequence[int]]:
        """Return the neighbours of each peer."""


class RandomRegularTopology(_GeneratedTopology, frozen=True, kw_only=True, tag="random-regular"):
    """An undirected random graph in which every peer has the same degree."""

    degree: Annotated[int, describe_key("The number of neighbours of each peer.", ge=1)]

    def validate_size(self, population: int) -> None:
        super().validate_size(population)
        if self.degree * population % 2:
            cause = f"degree × peers must be even, got {self.degree} × {population:,}"
            raise BadSetting("topology.degree", cause)

    def _sample_rows(self, population: int, seed: int) -> list[list[int]]:
        # The generator restarts until its pairing is a simple graph, which a dense one rarely is.
        sparse_degree = min(self.degree, population - 1 - self.degree)
        graph = nx.random_regular_graph(sparse_degree, population, seed)
        return _list_rows(graph if sparse_degree == self.degree else nx.complement(graph))


class KOutTopology(_GeneratedTopology, frozen=True, kw_only=True, tag="k-out"):
    """A directed graph in which each peer links to distinct, uniformly random peers."""

    degree: Annotated[int, describe_key("The out-degree of each peer, k.", ge=1)]

    def _sample_rows(self, population: int, seed: int) -> list[list[int]]:
        # NetworkX's k-out generators take quadratic time: they copy the node set for each node.
        rng = create_rng(seed)
        rows = np.array(
            [rng.choice(population - 1, self.degree, replace=False) for _ in range(population)]
        )
        return (rows + (rows >= np.arange(population)[:, None])).tolist()


class WattsStrogatzTopology(_GeneratedTopology, frozen=True, kw_only=True, tag="watts-strogatz"):
    """An undirected small world: a ring lattice over the ids, with some edges rewired."""

    degree: Annotated[int, describe_key("The degree before rewiring, an even number.", ge=2)]
    rewire: Annotated[
        float, describe_key("The probability that an edge is rewired.", ge=0, le=1)
    ] = 0.1

    def validate_size(self, population: int) -> None:
        super().validate_size(population)
        if self.degree % 2:
            cause = f"must be even, since half the neighbours are on each side; got {self.degree}"
            raise BadSetting("topology.degree", cause)

    def _sample_rows(self, population: int, seed: int) -> list[list[int]]:
        return _list_rows(nx.watts_strogatz_graph(population, self.degree, self.rewire, seed))


class BarabasiAlbertTopology(_GeneratedTopology, frozen=True, kw_only=True, tag="barabasi-albert"):
    """An undirected scale-free graph, grown by preferential attachment in the order of the ids."""

    degree: Annotated[
        int, describe_key("The edges that each new peer adds, m. The mean degree is 2m.", ge=1)
    ]

    def _sample_rows(self, population: int, seed: int) -> list[list[int]]:
        return _list_rows(nx.barabasi_albert_graph(population, self.degree, seed))


class FileTopology(SettingsTable, frozen=True, kw_only=True, tag_field="kind", tag="file"):
    """A graph from a file or from Python, with one node for each peer."""

    path: Annotated[
        DataSource,
        describe_key("A graph, in any format of an edges world."),
    ]
    columns: Annotated[EdgeOptions | None, describe_key("How to parse path.")] = None
    directed: Annotated[
        bool | None, describe_key("Whether edges are one-way. By default, as the file declares.")
    ] = None

    def validate_size(self, population: int) -> None:
        """Do nothing: the size is unknown until the file is read."""

    def estimate_bytes_per_peer(self) -> float:
        return 0.0

    def build_topology(self, population: int, seed: int, names: Array | None) -> Topology:
        """Return the graph for peers with `names`. Raise `BadInput` if it does not fit them."""
        nodes, sources, targets = read_edges(
            self.path, self.columns, directed=self.directed, options_key="topology.columns"
        )
        if len(nodes) != population:
            cause = _describe_size_mismatch(len(nodes), population)
            if len(nodes) < population:
                cause += "; an edge list declares an isolated node by an edge to itself"
            raise BadSetting("topology.path", cause)
        peers, node_names = match_nodes(list(map(str, nodes)), names, "topology.path")
        return Topology(population, peers[sources], peers[targets], node_names)


class AdjacencyTopology(
    SettingsTable, frozen=True, kw_only=True, tag_field="kind", tag="adjacency"
):
    """A directed graph, written out. A NetworkX graph from Python is stored in this form."""

    neighbours: Annotated[
        tuple[tuple[int, ...], ...], describe_key("For each node, the indices of its neighbours.")
    ]
    nodes: Annotated[
        tuple[str, ...] | None, describe_key("The name of each node. By default, its index.")
    ] = None

    def validate_size(self, population: int) -> None:
        """Raise `BadSetting` unless this is a graph of `population` distinct nodes."""
        if len(self.neighbours) != population:
            raise BadSetting("topology", _describe_size_mismatch(len(self.neighbours), population))
        if self.nodes is not None and not len(set(self.nodes)) == len(self.nodes) == population:
            raise BadSetting("topology.nodes", f"expected {population:,} distinct names")
        for index, row in enumerate(self.neighbours):
            if row and not 0 <= min(row) <= max(row) < population:
                cause = f"expected indices from 0 to {population - 1}, got {list(row)}"
                raise BadSetting(f"topology.neighbours.{index}", cause)

    def estimate_bytes_per_peer(self) -> float:
        return 0.0

    def build_topology(self, population: int, seed: int, names: Array | None) -> Topology:
        """Return the graph for peers with `names`. Raise `BadSetting` if it does not fit them."""
        self.validate_size(population)
        nodes = list(self.nodes or map(str, range(population)))
        peers, node_names = match_nodes(nodes, names, "topology")
        sources, targets = _flatten_rows(self.neighbours)
        return Topology(population, peers[sources], peers[targets], node_names)


TopologySettings = (
    RandomRegularTopology
    | KOutTopology
    | WattsStrogatzTopology
    | BarabasiAlbertTopology
    | FileTopology
    | AdjacencyTopology
)


def convert_graph_to_table(graph: nx.Graph) -> dict[str, object]:
    """Return the `[topology]` table of `graph`. Raise `BadInput` if two nodes have one name.

    Unless it is large, the graph is written out, so that it can be stored and sent to workers.
    """
    if graph.number_of_edges() > _MAX_INLINE_EDGES:
        return {"kind": "file", "path": graph}
    nodes, sources, targets = read_edges(graph)
    rows: list[list[int]] = [[] for _ in nodes]
    for source, target in sorted(zip(sources.tolist(), targets.tolist(), strict=True)):
        rows[source].append(target)
    is_indexed = all(node == str(index) for index, node in enumerate(nodes))
    return {"kind": "adjacency", "neighbours": rows, "nodes": None if is_indexed else list(nodes)}


def _describe_size_mismatch(node_count: int, population: int) -> str:
    return f"the graph has {node_count:,} nodes, and the world has {population:,} peers"


def _flatten_rows(rows: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    """Return the sources and targets of the adjacency lists `rows`."""
    sources = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    return sources, np.fromiter(chain.from_iterable(rows), np.int64, len(sources))


def _list_rows(graph: nx.Graph) -> list[list[int]]:
    return [list(graph.adj[node]) for node in range(len(graph))]
