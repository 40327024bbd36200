import networkx as nx
import numpy as np
import pytest
from scipy import io, sparse

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.readers.formats.edges import read_edges
from whofriends.sim.readers.options import EdgeOptions


def read_pairs(source, directed=None, **options):
    ids, sources, targets = read_edges(source, EdgeOptions(**options), directed=directed)
    return set(zip(ids[sources], ids[targets], strict=True))


def parse_pairs(text):
    """Return the edges of "ab bc": a to b, and b to c."""
    return {tuple(pair) for pair in text.split()}


@pytest.mark.parametrize(
    "content",
    [
        "# Directed graph: a.txt\n# Nodes: 3 Edges: 3\n# FromNodeId\tToNodeId\n1\t02\n3\t1\n3\t3\n",
        "% asym unweighted\n% 3 3 3\n1 02\n3 1\n3 3\n",
        "1 02 {}\n3 1 {'weight': 2, 'kind': 'a'}\n3 3 {}\n",
        "1,02,0.5\n3,1,2\n3,3,1\n",
        "Weight,Target,Source\n1,02,1\n1,1,3\n1,3,3\n",
        "peer,neighbour\n1,02\n3,1\n3,3\n",
        "u,v\n1,02\n3,1\n3,3\n",
        "1 02\t0.5\n3 1\t2\n3 3\t1\n",
        "1.0,02\n3,1\n3,3.0\n",
        "3 3\n1 02 0.5\n3 1 2\n3 3 1\n",
        "3\n1 02\n3 1\n3 3\n",
        "1 -> 02\n1 <- 3\n3 → 3\n",
    ],
)
def test_edge_list_formats(write_file, content):
    assert read_pairs(write_file(content)) == {("1", "02"), ("3", "1"), ("3", "3")}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a <--> b\nb -- c\nc -> d\n", {}, "ab ba bc cb cd"),
        ("% sym unweighted\n% 2 3 3\n1 2\n1 3\n", {}, "12 21 13 31"),
        ("% sym unweighted\n1 2\n1 3\n", {"directed": True}, "12 13"),
        ("# Undirected graph: a.txt\n1\t2\n", {}, "12 21"),
        ("1 2\n1 3\n", {"directed": False}, "12 21 13 31"),
        ("Source,Target,Type\na,b,Undirected\nb,c,Directed\n", {}, "ab ba bc"),
        ("0 1 2 3\n1 2 3 0\n2 3 0 1\n3 0 1 2\n", {}, "01 02 03 12 13 10 23 20 21 30 31 32"),
        ("a b c d\nb a\nc a\nd c\n", {}, "ab ac ad ba ca dc"),
        ("a: b, c\nb: a\n", {}, "ab ac ba"),
        ("1: 2\n2: 1\n", {}, "12 21"),
        ("0 1 2\n1 2 0\n2 0 1\n", {"layout": "adjacency"}, "01 02 12 10 20 21"),
        ("0 1 2\n1 2 0\n2 0 1\n", {"layout": "edges"}, "01 12 20"),
        ("node,neighbours\n0,1 2\n1,0\n", {"layout": "adjacency"}, "01 02 10"),
        ("0 1 2\n1 3\n", {"layout": "adjacency", "directed": True}, "01 02 13"),
        ("0 1 5\n1 2 7\n2 0 9\n", {}, "01 12 20"),
        ("a b friend\nb c old foe\n", {"layout": "edges", "header": False}, "ab bc"),
        ("a follows b\nb follows c\n", {"skip": [2]}, "ab bc"),
        ("u,v\na,b\n", {}, "ab"),
        ("a->b\nb->c\n", {"separator": "->"}, "ab bc"),
        ("3 2\n1 2\n2 3\n", {"skip_lines": 1}, "12 23"),
        ("3 2\n1 2\n2 3\n", {"header": False}, "32 12 23"),
        ("a,b\nc,d\n", {}, "ab cd"),
        ("a b {}\nc d {'weight': 2}\ne f {'weight': 3}\n", {}, "ab cd ef"),
    ],
)
def test_direction_and_layout(write_file, content, options, expected):
    assert read_pairs(write_file(content), **options) == parse_pairs(expected)


def test_first_edge_is_not_parsed_as_header(write_file):
    pairs = read_pairs(write_file("user1,user2\nuser2,user3\n"))
    assert pairs == {("user1", "user2"), ("user2", "user3")}


def test_edge_list_without_reverse_edges_logs_warning(write_file, caplog):
    path = write_file("".join(f"{node} {node + 1}\n" for node in range(20)))
    read_pairs(path, directed=True)
    assert not caplog.text
    read_pairs(path)
    assert "set directed = false" in caplog.text


def test_edges_from_python():
    matrix = sparse.csr_array([[0, 0, 1], [1, 0, 0]])
    weighted = [(0, 2, {"weight": 3}), (1, 0, {})]
    for source in (np.array([[0, 2], [1, 0]]), matrix, [(0, 2), (1, 0)], weighted):
        assert read_pairs(source) == parse_pairs("02 10")


def write_matrix_market(graph, path):
    with open(path, "wb") as file:
        symmetry = "general" if graph.is_directed() else "symmetric"
        io.mmwrite(file, nx.to_scipy_sparse_array(graph), symmetry=symmetry)


@pytest.mark.parametrize("is_directed", [False, True])
@pytest.mark.parametrize(
    "write", [None, nx.write_graphml, nx.write_gml, nx.write_adjlist, write_matrix_market]
)
def test_graph_formats_match_networkx(tmp_path, write, is_directed):
    source = graph = nx.gnm_random_graph(12, 30, seed=1, directed=is_directed)
    graph.add_node(12)
    if write:
        write(graph, source := tmp_path / "graph.txt")
    directed = False if write is nx.write_adjlist and not is_directed else None
    assert read_pairs(source, directed) == {(str(u), str(v)) for u, v in graph.to_directed().edges}
    assert sorted(map(int, read_edges(source, directed=directed).ids)) == list(range(13))


def test_gml_with_repeated_edge_and_no_labels(write_file):
    edge = "edge [ source 4 target 7 ]"
    path = write_file(f'Creator "a"\ngraph\n[ node [ id 4 ] node [ id 7 ] {edge} {edge} ]')
    assert read_pairs(path) == parse_pairs("47 74")


def test_invalid_graphs_are_rejected():
    with pytest.raises(BadInput, match="the nodes 1 and '1' have the same id"):
        read_pairs(nx.Graph([(1, "1")]))
    with pytest.raises(BadInput, match="directed = true, but"):
        read_pairs(nx.path_graph(3), directed=True)
    with pytest.raises(BadInput, match=r"columns\.skip does not apply"):
        read_pairs(nx.path_graph(3), skip=[1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2\n3\n4 5\n", "line 2: expected 2 cells, found 1"),
        ("1 2\n3 4 5\n6 7\n", "line 2: expected 2 cells, found 3.* columns.layout"),
        ("source,weight\nann,0.5\nbob,2\n", "expected columns named source and target"),
        ("1 pp 2\n2 pp 3\n3 pp 1\n", r"columns.skip = \[2\]"),
        ("a,b;c\nb,a\nc,a\n", "line 1, column 2: 'b;c' does not look like one id"),
        ("a -> b c\nb -> a\nc -> a\n", "line 1: expected 3 cells, found 4.* columns.layout"),
        ("peer,friend,friend2\n0,1,2\n", 'are neighbours, set columns.layout = "adjacency"'),
        ("4 2\n0 1\n1 0\n2 3\n3 2\n", "line 1: this line may hold the counts"),
        ("1\n2\n", "expected two ids"),
        ("a,b,c\n1,2,3\n", "expected columns named source and target"),
        ("0,1,1\n1,0,0\n1,1,0\n", "adjacency matrix"),
        ("0,2.5,7\n2.5,0,4\n7,4,0\n", "adjacency matrix"),
        ("0 1 2\n1 2 0\n2 0 1\n", "line 1: .* neighbours or weights; set columns.layout"),
        ("0 1 2\n1 3 4\n2 5 6\n", "neighbours or weights"),
        ("0 1 2 3\n1 2\n2 3\n3\n", "each edge is listed once; set directed = false"),
        ("a follows b\nb follows c\n", "line 1, column 3: 'b' is not a weight or an attribute"),
        ("3 2\n1 2\n2 3\n", "line 1: this line may hold the counts .* columns.skip_lines = 1"),
        ("9 9\n1 2 0.5\n2 3 0.5\n", "line 1: expected 3 cells, found 2; .* columns.skip_lines"),
        ("(0, 1)\n(1, 2)\n", r"line 1, column 1: '\(0' does not look like one id"),
        ("node,neighbours\n0,1 2\n1,0\n", "line 2, column 2: .* columns.layout"),
        ("e 1 2\ne 2 3\ne 3 1\n", r"columns.skip = \[1\]"),
        ("% bip unweighted\n1 1\n1 2\n", "bipartite"),
        ("digraph G {\na -> b\n}\n", "this is DOT"),
        ("*Vertices 2\n*Edges\n1 2\n", "this is Pajek"),
        ("graph [ node [ id 0 ]\n", "invalid GML"),
        ("<graphml><graph>\n", "invalid GraphML"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 3\n", "square"),
    ],
)
def test_invalid_or_ambiguous_edges_are_rejected(write_file, content, message):
    with pytest.raises(BadInput, match=message):
        read_edges(write_file(content))
