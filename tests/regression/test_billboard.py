import pytest

DISTANCE = 4
PLANTED = {
    "world": {
        "kind": "planted",
        "peers": 256,
        "objects": 512,
        "popularity": 0.3,
        "distance": DISTANCE,
    },
    "protocol": {"kind": "vote"},
}


@pytest.mark.engines("simpy", "simpy-exact")
@pytest.mark.parametrize(
    ("kind", "probes"), [("vote", 0.3), ("algorithm-s", 0.9), ("algorithm-a", 0.6)]
)
def test_errors_stay_within_two_diameters(lab, kind, probes):
    trial = lab.run(PLANTED, protocol=kind)
    trial.expect("accuracy.max_errors", at_most=2 * DISTANCE)
    trial.expect("probes.max_share", at_most=probes)
    trial.expect_golden()


def test_vote_passes_the_fault_search(lab):
    lab.search(PLANTED, set={"world.peers": 64, "world.objects": 128}, tries=12)
