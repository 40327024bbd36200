"""Workers rebuild the coordinator's groups and topology."""

import networkx as nx
import pytest

import whofriends

pytestmark = pytest.mark.broker

PROGRAM = """
async def poll(peer, round_count=3):
    peer.publish("group", peer.group)
    for _ in range(round_count):
        answers = await peer.ask(peer.neighbours, "group")
        peer.record("answers", len(answers))
    return [peer.now, list(answers.values)]
"""


def test_workers_match_the_simulated_engines(run_with_workers, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(PROGRAM)
    sessions = {"kind": "exponential", "mean": "3s"}
    churn = {"uptime": sessions, "downtime": sessions, "rejoin": "with-state"}
    scenario = {
        "duration": "10s",
        "world": {"kind": "plain", "peers": 16},
        "protocol": {"kind": f"{path}:poll"},
        "topology": nx.grid_2d_graph(4, 4),
        "group": [
            {"name": "a", "share": 0.3, "nat": True, "protocol": {"round_count": 5, "retries": 0}},
            {"name": "b", "share": 0.4, "churn": churn, "bandwidth": {"download": "1kB/s"}},
        ],
    }
    expected = whofriends.run(scenario)
    for result in (
        whofriends.run(scenario, engine="simpy-exact"),
        run_with_workers(scenario, files=[path]),
    ):
        assert result.digest == expected.digest
        assert result["groups"] == expected["groups"]
        assert result.timeline.equals(expected.timeline)
