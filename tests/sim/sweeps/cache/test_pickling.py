import os
import subprocess
import sys

import networkx as nx
import pytest

from whofriends.sim.sweeps.cache.imports import ImportClosure
from whofriends.sim.sweeps.cache.pickling import hash_object

CELL = """
import dataclasses
WORDS = {"north", "south", "east", "west"}
LIMIT = 3

@dataclasses.dataclass
class Rule:
    weight: int = 2

def count_down(n):
    return n and count_down(n - 1) + 1

async def protocol(peer, rounds=5):
    import helper
    return count_down(LIMIT) * Rule().weight, WORDS, peer in {"a", "b", "c"}
"""
PRINT_HASH = """
from whofriends.sim.sweeps.cache.pickling import ImportClosure, hash_object
print(hash_object(protocol, ImportClosure()))
"""


def hash_cell(cell, imports=None):
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return hash_object(namespace["protocol"], imports or ImportClosure())


def test_notebook_function_hash_is_process_independent():
    hashes = {
        subprocess.check_output(
            [sys.executable, "-c", "\n" * seed + CELL + PRINT_HASH],
            env=os.environ | {"PYTHONHASHSEED": str(seed)},
        )
        for seed in (1, 2)
    }
    assert len(hashes) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [("= 3", "= 4"), ("= 2", "= 1"), ("+ 1", "+ 2"), ("=5", "=6"), ("west", "up"), ('"c"', '"d"')],
)
def test_change_to_any_dependency_changes_hash(old, new):
    assert hash_cell(CELL) == hash_cell(CELL) != hash_cell(CELL.replace(old, new))


def test_imported_modules_are_collected(tmp_path, monkeypatch):
    (tmp_path / "helper.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    hash_cell(CELL, imports := ImportClosure())
    assert imports.files == {tmp_path / "helper.py"}


def test_graph_hash_depends_on_edges_and_not_on_cached_views():
    graph = nx.path_graph(4)
    before = hash_object(graph, ImportClosure())
    assert graph.degree[1] == len(graph.adj[1])
    assert hash_object(graph, ImportClosure()) == before
    assert hash_object(graph.to_directed(), ImportClosure()) != before
    assert hash_object(nx.cycle_graph(4), ImportClosure()) != before


SCRIPT = """
import dataclasses
from typing import TYPE_CHECKING
import whofriends
lazy import helper
lazy from helper import SECOND
if TYPE_CHECKING:
    from elsewhere import Count, Peer
type Size = int

@dataclasses.dataclass
class Rule:
    weight: int = 1
    peer: Peer | None = None

def identity[Item](item: Item) -> Item:
    return item

async def protocol(peer: Peer, count: Count = 2, size: Size = 3, counts: list[Count] | None = None):
    peer.record("sum", identity(helper.FIRST + SECOND + count + size + Rule().weight))

overrides = {"world.peers": 101, "protocol.size": 30}
print(*whofriends.sweep("ring", protocol=protocol, set=overrides, seeds=1).runs["records.sum.mean"])
"""


def test_lazy_imports_aliases_and_unevaluated_annotations_reach_worker(tmp_path):
    (tmp_path / "helper.py").write_text("FIRST, SECOND = 100, 1000")
    (tmp_path / "study.py").write_text(SCRIPT)
    assert float(subprocess.check_output([sys.executable, "study.py"], cwd=tmp_path)) == 1133
