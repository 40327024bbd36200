"""Shrinking and saving of scenarios with groups and topologies."""

import networkx as nx
import pytest

import whofriends
from whofriends.testing import Counterexample, FaultNotInjected

PLAIN = {"world": {"kind": "plain", "peers": 60}}


async def require_first_start(peer):
    assert peer.now == 0 or not len(peer.neighbours)
    await peer.sleep("5s")


@pytest.mark.parametrize("topology", [{"kind": "random-regular", "degree": 21}, nx.cycle_graph(60)])
def test_group_faults_and_degree_shrink_and_replay(lab, tmp_path, topology):
    crowd = {"flash_crowd": {"start": "1s", "share": 0.8}}
    groups = [
        {"name": "seed", "peers": [0], "churn": False},
        {"name": "late", "share": 0.5, "churn": crowd, "nat": True, "protocol": {"retries": 0}},
    ]
    scenario = PLAIN | {"topology": topology, "group": groups}
    with pytest.raises(Counterexample) as raised:
        lab.search(scenario, protocol=require_first_start, faults=[])
    table = raised.value.table
    assert table["group"][0] == groups[0]
    assert table["group"][1].keys() == {"name", "share", "churn", "protocol"}
    assert table["world"]["peers"] <= (5 if isinstance(topology, dict) else 60)
    [path] = tmp_path.glob("failures/*.toml")
    with pytest.raises(whofriends.RunFailed, match="AssertionError"):
        whofriends.run(path)


def test_group_fault_that_never_fires_fails(lab):
    scenario = PLAIN | {"group": [{"name": "a", "share": 0.5}]}
    with pytest.raises(FaultNotInjected, match=r"group\.0\.nat never fired"):
        lab.search(scenario, protocol=require_first_start, faults={"group.0.nat": [True]}, tries=3)
