"""Groups: their members, and the settings that replace the scenario's."""

import re
import tomllib
from collections import Counter

import pytest

import whofriends
from whofriends import BadInput

SESSIONS = {"kind": "exponential", "mean": "2s"}
HALF = {"name": "half", "share": 0.5}


async def get_group(peer):
    return peer.group


async def time_unanswered_ask(peer, label="base", scale=1):
    await peer.ask([(peer.id + 1) % 4], "absent")
    return [label, scale, peer.now]


async def record_starts(peer):
    peer.record("start", peer.now)
    await peer.sleep("1h")


def run_groups(groups, peers=10, protocol=get_group, overrides=None, **keys):
    scenario = {"world": {"kind": "plain", "peers": peers}, "group": groups, **keys}
    return whofriends.run(scenario, protocol=protocol, set=overrides)


def list_starts(result):
    return result.table("records").select("peer", "value").rows()


def test_members_follow_ids_and_shares(simulate):
    groups = [{"name": "a", "share": 0.3}, {"name": "b", "peers": range(10)}]
    result = simulate(get_group, 100, group=groups)
    assert Counter(result.outputs) == {"a": 30, "b": 10, None: 60}
    assert result.outputs[:10] == ["b"] * 10
    assert result.peers["group"].to_list() == result.outputs
    assert simulate(get_group, 100, group=groups, seed=2).outputs != result.outputs


def test_shares_that_add_up_to_one_divide_the_unlisted_peers():
    groups = [
        {"name": name, "share": share} for name, share in (("a", 0.1), ("b", 0.2), ("c", 0.7))
    ]
    result = run_groups([*groups, {"name": "seed", "peers": [0]}], 11)
    assert Counter(result.outputs) == {"a": 1, "b": 2, "c": 7, "seed": 1}
    assert "ungrouped" not in result.summary


def test_protocol_inherits_keys_and_survives_the_stored_scenario(engine):
    groups = [
        {"name": "keys", "peers": [1], "protocol": {"scale": 3, "timeout": "200ms"}},
        {"name": "kind", "peers": [2], "protocol": f"{__file__}:time_unanswered_ask"},
        {"name": "retries", "peers": [3]},
    ]
    overrides = {"protocol.label": "set", "protocol.retries": 1, "group.2.protocol.retries": 0}
    network = {"latency": {"kind": "constant", "delay": "700ms"}, "loss": 1}  # 1,400 ms timeouts
    result = run_groups(groups, 4, time_unanswered_ask, overrides, engine=engine, network=network)
    assert result.outputs == [
        ["set", 1, 2800],
        ["set", 3, 400],
        ["base", 1, 2800],
        ["set", 1, 1400],
    ]
    assert whofriends.run(tomllib.loads(result.scenario_toml)).digest == result.digest


def test_bandwidth_sets_each_groups_transfer_time(simulate):
    async def program(peer):
        if peer.id < 3:
            peer.send(peer.id + 3, "block", size=1000)
        else:
            await peer.receive("block")
            return peer.now

    groups = [
        {"name": "slow", "peers": [1], "bandwidth": "1kB/s"},
        {"name": "unlimited", "peers": [2], "bandwidth": False},
    ]
    result = simulate(program, 6, group=groups, network={"bandwidth": "10kB/s"})
    assert result.outputs[3:] == pytest.approx([150, 1050, 50], abs=10)


def test_exemption_covers_every_kind_of_churn(simulate):
    churn = {
        "uptime": SESSIONS,
        "downtime": SESSIONS,
        "flash_crowd": {"start": "1s", "share": 0.9},
        "mass_failure": {"start": "9s", "share": 1},
    }
    group = {"name": "seed", "peers": [0, 1], "churn": False}
    result = simulate(record_starts, 20, group=[group], churn=churn, duration="10s")
    assert set(result.timeline["groups.seed.peers.online"]) == {2}
    assert result["ungrouped.peers.online"] == 0


def test_exemption_keeps_the_sessions_of_other_peers():
    keys = {"churn": {"uptime": SESSIONS, "downtime": SESSIONS}, "duration": "20s"}
    starts = list_starts(run_groups([], 10, record_starts, **keys))
    group = {"name": "seed", "peers": [0], "churn": False}
    exempted = list_starts(run_groups([group], 10, record_starts, **keys))
    assert exempted == [(0, 0), *((peer, time_ms) for peer, time_ms in starts if peer)]


def test_group_churn_has_its_own_failure_leave_and_rejoin(simulate):
    async def program(peer):
        peer.on_leave(lambda: peer.record("leave", 1))
        peer.memory["starts"] = peer.memory.get("starts", 0) + 1
        peer.record("starts", peer.memory["starts"])
        await peer.sleep("1h")

    sessions = {"uptime": SESSIONS, "downtime": SESSIONS}
    groups = [
        HALF | {"churn": sessions | {"leave": "graceful", "rejoin": "with-state"}},
        {"name": "rack", "share": 0.2, "churn": {"mass_failure": {"start": "5s", "share": 0.5}}},
    ]
    result = simulate(program, 20, group=groups, churn=sessions, duration="20s")
    assert result["groups.half.records.starts.max"] > 1 == result["ungrouped.records.starts.max"]
    assert result["groups.half.records.leave.count"] == result["records.leave.count"]
    assert result["groups.rack.peers.online"] == result["faults.mass_failure"] == 2


@pytest.mark.parametrize("share", [0.5, 1])
def test_whole_group_joins_late(simulate, share):
    async def program(peer):
        return peer.now

    churn = {"flash_crowd": {"start": "3s", "share": 1}}
    result = simulate(program, 4, group=[{"name": "late", "share": share, "churn": churn}])
    assert result.outputs == [3000 if name else 0 for name in result.peers["group"]]


def test_nat_applies_by_group_with_its_own_timeout(simulate):
    async def program(peer):
        if peer.id:
            peer.send(0, "open")
            await peer.sleep("1min")
            return [delay_s for _, delay_s in peer.inbox("probe")]
        for delay_s in (0, 5, 20):
            await peer.sleep_until(1000 * delay_s)
            peer.tell(peer.everyone, "probe", delay_s)

    groups = [
        {"name": "public", "peers": [0, 1], "nat": False},
        {"name": "strict", "peers": [2], "nat": {"timeout": "1s"}},
        {"name": "private", "peers": [3], "nat": True},
    ]
    result = simulate(program, 5, group=groups, network={"nat": {"share": 1, "timeout": "10s"}})
    assert result.outputs[1:] == [[0, 5, 20], [], [5], [5]]


def test_ineffective_settings_are_noted():
    late_failure = {"mass_failure": {"start": "1h", "share": 1}}
    group = {"name": "all", "share": 1, "protocol": get_group, "churn": late_failure}
    notes = run_groups([group])["notes"]
    assert notes[0].startswith("group.0.churn.mass_failure never fired")
    assert notes[1].startswith("protocol applies to no peer")


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (
            [{"name": "a", "peers": [1, 2]}, {"name": "b", "peers": [2]}],
            "1.peers: peer 2 is already",
        ),
        ([HALF, {"name": "b", "share": 0.6}], "1.share: the shares add up to 1.1, more than 1"),
        ([{"name": "a", "share": 1.5}], "0.share: expected a number <= 1"),
        ([HALF, {"name": "b", "peers": range(6)}], "0.share: 0.5 of 10 peers selects 5; expected"),
        ([{"name": "a", "share": 0.01}], "0.share: 0.01 of 10 peers selects 0"),
        ([{"name": "a", "peers": [10]}], "0.peers: there is no peer 10"),
        ([{"name": "a"}], "0: needs either share, or peers"),
        ([HALF, HALF], "1.name: 'half' is already the name of group.0"),
        ([HALF | {"name": "a.b"}], "0.name: must be printable text with no dot"),
        ([HALF | {"bandwidth": "fast"}], "0.bandwidth: expected a rate"),
        ([HALF | {"bandwidth": {"uplod": "1kB/s"}}], "0.bandwidth.uplod: unknown key"),
        ([HALF | {"churn": True}], "0.churn: expected a table or false"),
        ([HALF | {"churn": {"downtime": SESSIONS}}], "0.churn.downtime: has no effect"),
        ([HALF | {"protocol": {"fanout": 3}}], "0.protocol.fanout: unknown key"),
        ([HALF | {"protocol": {"timeout": "0s"}}], "0.protocol.timeout: must be from 1ms"),
    ],
)
def test_invalid_group_is_rejected(groups, message):
    with pytest.raises(BadInput, match=re.escape(f"group.{message}")):
        run_groups(groups)


def test_billboard_world_rejects_a_different_phase_length():
    overrides = {"group": [HALF | {"protocol": {"retries": 5}}]}
    with pytest.raises(BadInput, match=r"group\.0\.protocol\.retries: must equal protocol"):
        whofriends.run("planted", set=overrides)
