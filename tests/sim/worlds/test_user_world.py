"""A user's world: what peers observe in it, its scores and judges, and its validation."""

import dataclasses
import re
import tomllib

import numpy as np
import pytest

import whofriends
from whofriends import BadInput, RunFailed, Score, World, WorldSettings
from whofriends.registry import REGISTRY
from whofriends.sim.scenario.loader import load_scenario

CHURN = {
    "uptime": {"kind": "exponential", "mean": "2s"},
    "downtime": {"kind": "exponential", "mean": "1s"},
}


class Residues(World):
    """Peers are similar if their ids are congruent."""

    def __init__(self, peers: int, seed: int, modulus: int = 3):
        super().__init__(peers, seed)
        self.labels = np.arange(peers) % modulus
        self.known = {"modulus": modulus}

    def own(self, peer):
        return int(self.labels[peer])

    def compare_peers(self, peer, others):
        return self.labels[others] == self.labels[peer]

    def compute_score(self, outputs, state):
        counts = [None if output is None else len(output) for output in outputs]
        return {"found": counts, "time_ms": state.time_ms, "online": state.online.sum()}

    def judge_lookup(self, peer, value, state):
        is_closest = value["found"] == np.flatnonzero(state.online)[0]
        return {"success": is_closest, "online": state.online.sum(), "skipped": None}


async def poll_everyone(peer):
    return await peer.poll(peer.everyone)


async def record_lookups(peer):
    while True:
        peer.record("lookup", {"found": 0, "key": 2**160})
        await peer.sleep(250)


def run_world(kind=Residues, protocol=poll_everyone, *, world=None, score=None, **keys):
    scenario = {"world": {"kind": kind, "peers": 12} | (world or {}), **keys}
    return whofriends.run(scenario, protocol=protocol, score=score)


def derive_world(**methods):
    return type("Derived", (Residues,), methods)


def test_peers_observe_own_known_and_polls(engine):
    async def program(peer):
        return [peer.own, peer.known, (await peer.poll(peer.everyone)).tolist(), peer.given()]

    outputs = run_world(protocol=program, world={"modulus": 4}, engine=engine).outputs
    for peer, (own, known, polled, given) in enumerate(outputs):
        assert (own, known) == (peer % 4, {"modulus": 4})
        assert polled == given.tolist() == [i for i in range(peer % 4, 12, 4) if i != peer]


def test_poll_noise_has_the_configured_rates(assert_rate):
    noise = {"false_positive": 0.1, "false_negative": 0.3}
    result = run_world(world={"peers": 90}, noise=noise)
    is_true = np.concatenate([ids % 3 == peer % 3 for peer, ids in enumerate(result.outputs)])
    assert result["faults.false_positive"] == np.count_nonzero(~is_true)
    assert result["faults.false_negative"] == 90 * 29 - np.count_nonzero(is_true)
    assert_rate(result["faults.false_positive"], 90 * 60, 0.1)
    assert_rate(result["faults.false_negative"], 90 * 29, 0.3)


def test_random_comparison_differs_by_poll_but_not_by_engine():
    async def poll_twice(peer):
        return [(await peer.poll(peer.everyone)).tolist() for _ in range(2)]

    kind = derive_world(compare_peers=lambda self, peer, ids, random: random.random(len(ids)) < 0.5)
    first, second = (
        run_world(kind, poll_twice, engine=engine, noise={"false_negative": 0.1})
        for engine in ("simpy", "simpy-exact")
    )
    assert first["digest"] == second["digest"]
    assert all(before != after for before, after in first.outputs)


def test_peers_share_no_mutable_state():
    @dataclasses.dataclass
    class Table:
        rows: list
        weights: np.ndarray

    class Shared(World):
        def __init__(self, peers: int, seed: int):
            super().__init__(peers, seed)
            self.data = {"items": [], "array": np.zeros(3)}
            self.known = {"table": Table([[0]], np.zeros(3)), "ids": tuple(range(peers))}

        def own(self, peer):
            return self.data

        def compute_score(self, outputs, state):
            return len(self.data["items"]) + len(self.known["table"].rows[0])

    async def program(peer):
        peer.own["items"].append(1)
        peer.known["table"].rows[0].append(1)
        for array in (peer.own["array"], peer.known["table"].weights):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 1
        assert peer.known["ids"] is peer.known["ids"]
        return [peer.own["items"], peer.known["table"].rows]

    result = run_world(Shared, program)
    assert result.outputs == [[[], [[0]]]] * 12
    assert result["score.value"] == 1


def test_scores_see_the_time_and_who_is_online(engine):
    def score(outputs, world, state):
        return {"seconds": state.time_ms / 1000, "offline": np.count_nonzero(~state.online)}

    result = run_world(score=score, duration="10s", timeline="1s", churn=CHURN, engine=engine)
    timeline = result.timeline
    assert timeline["peers.online"].n_unique() > 1
    assert timeline["score.time_ms"].to_list() == timeline["time_ms"].to_list()
    assert timeline["score.seconds"].to_list() == list(range(1, 11))
    assert timeline["score.online"].to_list() == timeline["peers.online"].to_list()
    assert (12 - timeline["score.offline"]).to_list() == timeline["peers.online"].to_list()


def test_optional_third_parameter_of_a_score_function_keeps_its_default():
    assert run_world(score=lambda outputs, world, factor=7: factor)["score.value"] == 7


def test_overall_metric_of_a_score_replaces_the_mean_of_its_column():
    columns = {"error": np.arange(12), "load": np.arange(12)}
    result = run_world(derive_world(compute_score=lambda *_: Score({"error": 11}, columns)))
    assert (result["score.error"], result["score.load"]) == (11, 5.5)
    assert result.peers["score.error"].to_list() == list(range(12))


def test_judge_sees_the_peers_that_a_script_sees_online(engine):
    online_by_time = {}

    async def script(run):
        for time_ms in range(9000):
            await run.sleep_until(time_ms)
            if time_ms == 4000:
                run.crash([0, 1])
            online_by_time[time_ms] = run.online

    keys = {"duration": "8s", "churn": CHURN, "script": script, "engine": engine}
    records = run_world(protocol=record_lookups, **keys).table("records")
    assert set(records["name"]) == {"lookup_online", "lookup_success"}
    assert set(records.filter(name="lookup_success")["value"]) == {0, 1}
    for name, time_ms, value in records.select("name", "time_ms", "value").rows():
        online = online_by_time[time_ms]
        assert value == (len(online) if name == "lookup_online" else online[0] == 0)


def test_attacks_see_the_world_as_truth():
    def reply(question, view):
        return int(view.truth.labels[question.asker]) + 100

    async def program(peer):
        peer.publish("label", peer.own)
        return (await peer.ask([0, 1, 2], "label")).values

    attacks = [{"kind": reply, "peers": [0]}, {"kind": "silent", "peers": [1]}]
    assert list(run_world(protocol=program, byzantine=attacks).outputs[4]) == [101, 2]


def test_links_and_output_validation():
    def validate_output(self, peer, output):
        if len(output) != 3:
            raise ValueError("expected 3 ids")

    kind = derive_world(has_links=True, validate_output=validate_output)
    assert run_world(kind)["overlay.components"] == 3
    with pytest.raises(RunFailed, match="peer 0: expected 3 ids"):
        run_world(kind, world={"modulus": 2})


def test_world_without_a_constructor_has_the_key_peers():
    kind = type("Bare", (World,), {"own": lambda self, peer: 0, "compute_score": lambda *_: 1})
    with pytest.raises(RunFailed, match=r"nothing to poll.*define compare_peers"):
        run_world(kind)
    with pytest.raises(BadInput, match=r"noise\.false_positive: has no effect"):
        run_world(kind, noise={"false_positive": 0.1})


def test_settings_class_declares_the_keys():
    class Settings(WorldSettings, frozen=True, kw_only=True):
        peers: int
        modulus: int = 2

        def build_world(self, seed, noise):
            return Residues(self.peers, seed, 12 // self.modulus)

    assert run_world(Settings)["score.found"] == 1
    with pytest.raises(BadInput, match=r"(?s)Settings.build_world failed: ZeroDiv.*12 // self"):
        run_world(Settings, world={"modulus": 0})


SOURCE = """\
import numpy as np
from whofriends import World

class Mine(World):
    def __init__(self, peers: int, seed: int, weights: dict[str, int] = {}):
        super().__init__(peers, seed)
        self.known = weights
    def own(self, peer):
        return peer
    def compare_peers(self, peer, others):
        return others > peer
    def compute_score(self, outputs, state):
        return {"total": sum(self.known.values())}
    def judge_guess(self, peer, value, state):
        return len(value)
    def get_metadata(self):
        return {"version": 1}

async def program(peer):
    peer.record("guess", [peer.own])
    return await peer.poll(peer.everyone)
"""


@pytest.fixture
def scenario_path(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    (tmp_path / "mine.toml").write_text(
        'world = { kind = "mine.py:Mine", peers = 4 }\nprotocol.kind = "mine.py:program"'
    )
    return tmp_path / "mine.toml"


def test_stored_scenario_repeats_the_run(scenario_path, tmp_path):
    result = whofriends.run(scenario_path, set={"world.weights.Fast": 5}, out=tmp_path / "out")
    stored = tmp_path / "out" / "scenario.toml"
    assert tomllib.loads(stored.read_text())["world"]["weights"] == {"Fast": 5}
    assert whofriends.run(stored).summary == result.summary
    assert (result["score.total"], result["world.version"]) == (5, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def own(", "def get_data(", r"Mine is missing the method own\(self, peer\)"),
        ("def own(self, peer)", "def own(self)", r"line 8\) must take \(self, peer\)"),
        ("def own(", "async def own(", "must be a plain def"),
        ("compare_peers", "compare_peer", r"line 10\) is never called; did you mean 'compare_pe"),
        ("compare_peers", "compare", "did you mean 'compare_peers'"),
        ("compute_score", "compute_scores", "did you mean 'compute_score'"),
        ("compute_score", "score", "did you mean 'compute_score'"),
        ("judge_guess", "jugde_guess", "did you mean 'judge_guess'"),
        ("outputs, state", "outputs", r"must take \(self, outputs, state\)"),
        ("value, state", "value", r"must take \(self, peer, value, state\)"),
        ("get_metadata", "known", "known must be an attribute or a property"),
        ("Mine(World)", "Mine", "Mine must be a subclass of whofriends.World"),
        ("seed: int, ", "", "must take `seed`"),
        ("super().__init__(peers, seed)", "pass", r"must call super\(\).__init__\(peers, seed\)"),
        ("(peers, seed)", "(1, seed)", "expected from 2 to"),
        ("self.known = weights", "self.noise = 0.5", "sets self.noise, which World uses"),
        ("= weights", "= weights[0]", r'__init__ failed: KeyError: 0\n.*mine.py", line 7'),
    ],
)
def test_invalid_class_is_rejected_before_the_run(scenario_path, old, new, message):
    scenario_path.with_suffix(".py").write_text(SOURCE.replace(old, new))
    with pytest.raises(BadInput, match=rf"mine.toml: world.kind: .*{message}"):
        whofriends.run(scenario_path)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"world.peer": 3}, "world.peer: unknown key; did you mean 'peers'"),
        ({"world.peers": "many"}, "world.peers: expected an integer"),
        ({"world.peers": -1}, "world.peers: expected from 2"),
        ({"world.kind": Residues(2, 1)}, "world.kind: expected the class Residues"),
        ({"world.kind": World}, "own(self, peer), and compute_score(self, outputs, state)"),
    ],
)
def test_invalid_key_is_rejected(scenario_path, overrides, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        whofriends.run(scenario_path, set=overrides)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return peer\n", "return 1 / 0\n", r"ZeroDivisionError.*line 9, in own"),
        ("others > peer", "1 / 0", r"ZeroDivisionError.*line 11, in compare_peers"),
        ("others > peer", "others", r"line 10\) must return one bool for each of the 3 peers"),
        ("sum(self.known.values())", "1 / 0", r"ZeroDivisionError.*line 13, in compute_score"),
        ("sum(self.known.values())", "[1, 2]", r"Mine.compute_score .* line 12\): expected one"),
        ("len(value)", "1 / 0", r"ZeroDivisionError.*line 15, in judge_guess"),
        ("len(value)", "value", r"line 14\) must return a number, None or a dict"),
        ('"version": 1', '"version": 1 / 0', r"Mine.get_metadata failed.*line 17"),
        ('"guess"', '"other"', r"must be a number unless the world has a method judge_other"),
    ],
)
def test_failure_during_the_run_names_the_line(scenario_path, old, new, message):
    scenario_path.with_suffix(".py").write_text(SOURCE.replace(old, new))
    with pytest.raises(RunFailed, match=f"(?s){message}"):
        whofriends.run(scenario_path)


def test_world_and_score_function_must_not_share_a_metric():
    with pytest.raises(RunFailed, match=r"both return 'score\.found'"):
        run_world(score=lambda outputs, world: {"found.max": 1})


@pytest.mark.slow
def test_sweep_varies_the_keys_of_a_class_from_python():
    scenario = {"world": {"kind": Residues, "peers": 12}, "protocol": {"kind": poll_everyone}}
    sweep = whofriends.sweep(scenario, vary={"world.modulus": [2, 3]}, seeds=1, processes=1)
    assert sweep.runs["score.found"].to_list() == [5, 3]


def test_override_in_a_built_in_world_table_is_case_insensitive():
    world = {"kind": "edges", "path": [[0, 1]], "columns": {"skip_lines": 1}}
    table = {"world": world, "protocol": {"kind": poll_everyone}}
    scenario = load_scenario(table, {"world.columns.Skip-Lines": 2}, REGISTRY)
    assert scenario.world.columns.skip_lines == 2
