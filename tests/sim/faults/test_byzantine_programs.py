"""Attacks that are an `async def attack(peer, view)`. Messages take 50 ms."""

import pytest

import whofriends
from whofriends import SILENCE, BadInput, PeerProxy, RunFailed, View
from whofriends.testing import Counterexample, Lab

ENGINES = ["simpy", "simpy-exact", pytest.param("mqtt", marks=pytest.mark.broker)]


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


async def poll_counter(peer):
    """Peer 0 asks peer 1 at 0.5 s, 1.5 s and 2.5 s, and returns the replies."""
    peer.serve("counter", lambda asker, payload: "honest")
    replies = []
    for second in range(3 * (peer.id == 0)):
        await peer.sleep_until(1000 * second + 500)
        replies += (await peer.ask(1, "counter", timeout=200, retries=0)).values or ["timeout"]
    return replies


async def count_requests(peer, view: View[whofriends.World], step: int = 1):
    request_count = 0

    def handle_request(asker, payload):
        nonlocal request_count
        request_count += 1
        return SILENCE if request_count == 2 else step * request_count

    peer.serve("counter", handle_request)


@pytest.mark.parametrize(
    ("start", "expected"), [("0s", [10, "timeout", 30]), ("1s", ["honest", 10, "timeout"])]
)
def test_program_replaces_the_honest_one_from_its_start(simulate, start, expected):
    attack = {"kind": count_requests, "peers": [1], "step": 10, "start": start}
    result = simulate(poll_counter, byzantine=[attack])
    assert result.outputs[0] == expected
    assert result["peers.honest"] == 1
    assert not any("never fired" in note for note in result["notes"])


def test_corrupt_starts_a_program(simulate):
    async def script(run):
        await run.sleep("2s")
        run.corrupt(count_requests, peers=[1], step=7)

    assert simulate(poll_counter, script=script).outputs[0] == ["honest", "honest", 7]


def test_program_knows_its_colluders_and_victims_and_does_not_extend_the_run(simulate):
    async def receive_once(peer):
        message = await peer.receive("spam", timeout="1s")
        return message and message.value

    async def send_forever(peer, view):
        while True:
            peer.tell(view.victims, "spam", view.liars.tolist())
            await peer.sleep(100)

    attack = {"kind": send_forever, "peers": [0, 3], "victims": [1]}
    result = simulate(receive_once, 4, byzantine=[attack])
    assert result.outputs[1:3] == [[0, 3], None]
    assert result["time_ms"] == 1000


def test_proxy_intercepts_what_the_honest_program_sends_and_serves(simulate):
    class DoublingPeer(PeerProxy):
        def send(self, target, topic, value=None, **options):
            self.peer.send(target, topic, 2 * value, **options)

        def serve(self, topic, handler, **options):
            self.peer.serve(topic, lambda *request: 2 * handler(*request), **options)

    async def double_values(peer, view):
        task = peer.spawn(view.run_honest_program(DoublingPeer(peer)))
        return await task.join()

    async def exchange_values(peer, value: int = 3):
        peer.serve("value", lambda asker, payload: value)
        peer.send(1 - peer.id, "value", value)
        message = await peer.receive("value")
        return [message.value, *(await peer.ask(1 - peer.id, "value")).values]

    attack = {"kind": double_values, "peers": [1]}
    result = simulate(exchange_values, byzantine=[attack])
    assert result.outputs == [[6, 6], [3, 3]]


def test_state_belongs_to_one_table_and_survives_a_crash(simulate):
    async def count_starts(peer, view):
        view.state["start_count"] = view.state.get("start_count", 0) + 1
        peer.serve("count", lambda asker, payload: view.state["start_count"])

    async def read_counts(peer):
        await peer.sleep("1s")
        return (await peer.ask(peer.everyone, "count")).values

    async def script(run):
        await run.sleep(100)
        run.crash([1])
        run.restart([1])

    attacks = [{"kind": count_starts, "peers": peers} for peers in ([1, 2], [3])]
    assert simulate(read_counts, 4, byzantine=attacks, script=script).outputs[0] == [3, 3, 1]


def test_reply_function_cannot_use_state(simulate):
    attack = {"kind": lambda question, view: view.state, "peers": [1]}
    with pytest.raises(BadInput, match=r"byzantine\.0\.kind: a reply function cannot use view\."):
        simulate(poll_counter, byzantine=[attack])


async def mix_values(peer):
    peer.serve("value", lambda asker, payload: peer.id)
    values = []
    for _ in range(6):
        values += (await peer.ask(peer.sample(5), "value", timeout=20, retries=0)).values
        values += peer.inbox("value").values
        peer.report(values)


async def hash_event_order(peer, view):
    """Send a hash of the order of all the colluders' steps so far."""

    def update_hash(event):
        view.state["hash"] = hash((view.state.get("hash", 0), peer.id, event))
        return view.state["hash"]

    async def send_periodically():
        while True:
            peer.tell(view.victims, "value", update_hash(1))
            await peer.sleep(7)

    peer.on_leave(lambda: update_hash(2))
    peer.serve("value", lambda asker, payload: update_hash(100 + asker))
    if peer.id % 2:
        peer.spawn(send_periodically())
    while True:
        await peer.compute(abs, update_hash(3))
        await peer.ask(peer.everyone, "unserved", update_hash(4), timeout=7, retries=0)
        await peer.receive("value", timeout=7)


@pytest.mark.broker
@pytest.mark.parametrize("seed", range(2))
def test_state_changes_in_the_same_order_on_every_engine(seed):
    scenario = {
        "world": {"kind": "ring", "peers": 30, "spread": 4, "resolution": 2},
        "network": {"latency": {"kind": "uniform", "min": "1ms", "max": "3ms"}, "loss": 0.05},
        "churn": {
            "uptime": {"kind": "exponential", "mean": "80ms"},
            "downtime": {"kind": "exponential", "mean": "5ms"},
            "leave": "graceful",
        },
        "byzantine": [{"kind": hash_event_order, "share": 0.3, "start": f"{5 * seed}ms"}],
        "duration": "100ms",
    }
    keys = {"world.outputs_are_links": False}
    results = [
        whofriends.run(scenario, protocol=mix_values, set=keys, seed=seed, engine=engine)
        for engine in ("simpy", "simpy-exact", "mqtt")
    ]
    assert len({result.digest for result in results}) == 1
    assert len({value for output in results[0].outputs for value in output or ()}) > 100


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"kind": count_requests, "step": "many"}, r"byzantine\.0\.step"),
        ({"kind": count_requests, "steps": 1}, r"byzantine\.0\.steps"),
        ({"kind": poll_counter}, r"byzantine\.0\.kind: .* must take \(peer, view\)"),
    ],
)
def test_invalid_signature_or_key_is_rejected(keys, cause):
    scenario = {"world": {"kind": "plain", "peers": 2}, "byzantine": [{"peers": [1]} | keys]}
    with pytest.raises(BadInput, match=cause):
        whofriends.run(scenario, protocol=poll_counter)


def test_program_error_names_the_peer_and_the_line(simulate):
    async def divide_by_zero(peer, view):
        await peer.sleep(7)
        return 1 / 0

    with pytest.raises(RunFailed, match=r"peer 1 failed at 0.007 s(.|\n)*return 1 / 0"):
        simulate(poll_counter, byzantine=[{"kind": divide_by_zero, "peers": [1]}])


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("ring", {"world.peers": 61, "world.spread": 10, "world.resolution": 5}),
        ("planted", {"world.peers": 100, "world.objects": 128, "protocol.kind": "vote"}),
    ],
)
def test_program_that_only_runs_the_honest_one_changes_no_output(name, keys):
    async def behave_honestly(peer, view):
        return await view.run_honest_program(PeerProxy(peer))

    baseline, attacked = (
        whofriends.run(name, set=keys | {"byzantine": [{"kind": kind, "peers": [3, 4]}]})
        for kind in (lambda question, view: whofriends.TRUTH, behave_honestly)
    )
    assert attacked.digest == baseline.digest


def test_stored_scenario_replays_the_program(tmp_path):
    attack = {"kind": f"{__file__}:count_requests", "peers": [1], "step": 4}
    scenario = {"world": {"kind": "plain", "peers": 2}, "byzantine": [attack]}
    whofriends.run(scenario, protocol=f"{__file__}:poll_counter", out=tmp_path / "out")
    assert whofriends.run(tmp_path / "out/scenario.toml").outputs[0] == [4, "timeout", 12]


def test_fault_search_tries_a_program():
    def check_replies(trial):
        assert "timeout" not in trial.result.outputs[0]

    faults = {"byzantine": [[{"kind": count_requests, "peers": [1]}]]}
    with pytest.raises(Counterexample, match="count_requests"):
        Lab().search(
            {"world": {"kind": "plain", "peers": 2}},
            check_replies,
            protocol=poll_counter,
            faults=faults,
        )
