"""The paper's rules against exact Poisson-binomial means, computed independently."""

import numpy as np
import pytest


def get_accuracy(result):
    return result.figures["accuracy.rho"], result.figures["accuracy.tau"]


@pytest.mark.parametrize(
    ("spread", "resolution", "discovery", "theorem", "case_study"),
    [
        (20, 10, (0.6010, 0.3498), (0.6856, 0.2619), (0.4264, 0.0630)),
        (20, 20, (0.4111, 0.0643), (0.8580, 0.1636), (0.3795, 0.0135)),
        (50, 25, (0.6196, 0.3606), (0.8109, 0.1598), (0.5243, 0.0455)),
        (100, 100, (0.4280, 0.0670), (0.9243, 0.0517), (0.4154, 0.0058)),
        (200, 100, (0.6290, 0.3660), (0.9192, 0.0809), (0.5950, 0.0262)),
    ],
)
def test_accuracy_equals_the_exact_mean(
    run_ring, spread, resolution, discovery, theorem, case_study
):
    for refine, exact in {"none": discovery, "witness": theorem, "case-study": case_study}.items():
        result = run_ring(5001, spread, resolution, refine=refine)
        assert get_accuracy(result) == pytest.approx(exact, abs=0.01), refine


@pytest.mark.parametrize(
    ("resolution", "socialness", "expected"),
    [
        (50, "known", (0.795, 0.156)),
        (50, "estimated", (0.863, 0.151)),
        (100, "known", (0.905, 0.086)),
        (100, "estimated", (0.927, 0.086)),
    ],
)
def test_accuracy_with_heterogeneous_socialness(run_ring, resolution, socialness, expected):
    overrides = {"world.socialness": [0.5, 1.0]}
    result = run_ring(4001, 100, resolution, overrides, refine="witness", socialness=socialness)
    assert get_accuracy(result) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("socialness", ["known", "estimated"])
def test_all_refinements_implement_theorem_1(run_ring, socialness):
    def refine_sets(**protocol):
        result = run_ring(301, 20, 10, {"world.socialness": [0.7, 1.0]}, **protocol)
        return [set(ids.tolist()) for ids in result.outputs], result

    sets, unrefined = refine_sets(refine="none")
    known = unrefined.peers["socialness"].to_list()
    c = known if socialness == "known" else [len(ids) / 20 for ids in sets]
    expected = [
        {
            v
            for v, other_set in enumerate(sets)
            if v != u and len(own_set & other_set) >= max(1, 6.3 * c[u] * c[v])
        }
        for u, own_set in enumerate(sets)
    ]
    keys = {"socialness": socialness, "threshold": 6.3}
    assert refine_sets(refine="paper", **keys)[0] == expected
    assert refine_sets(refine="witness", **keys)[0] == expected
    assert refine_sets(refine="case-study", **keys)[0] == list(
        map(set.intersection, expected, sets, strict=True)
    )
    reachable = [own_set.union(*(sets[w] for w in own_set)) for own_set in sets]
    two_hops = refine_sets(refine="paper", candidates="two-hops", **keys)[0]
    assert two_hops == list(map(set.intersection, expected, reachable, strict=True))


@pytest.mark.parametrize("socialness", ["known", "estimated"])
@pytest.mark.parametrize(
    ("world", "protocol"),
    [
        ({"world.socialness": [0.02, 1.0]}, {}),
        ({"world.socialness": 0.15}, {}),
        ({"world.socialness": [0.02, 1.0]}, {"threshold": 30}),
        ({"world.socialness": [0.1, 1.0]}, {"discovery": "sample", "polls": 120}),
        ({"world.socialness": [0.02, 1.0], "world.kind": "torus", "world.spread": 5}, {}),
    ],
    ids=["wide range", "uniformly low", "high threshold", "sampled", "torus"],
)
def test_witness_equals_paper_for_any_socialness(run_ring, socialness, world, protocol):
    witness, paper = (
        run_ring(289, 40, 4, world, refine=refine, socialness=socialness, **protocol).outputs
        for refine in ("witness", "paper")
    )
    assert [ids.tolist() for ids in witness] == [ids.tolist() for ids in paper]
    assert sum(map(len, paper)) > 0


@pytest.mark.parametrize("refine", ["witness", "sharp", "robust"])
def test_shuffling_ids_does_not_change_accuracy(run_ring, refine):
    shuffled, in_order = (
        run_ring(1501, 40, 20, {"world.shuffle": shuffle}, refine=refine)
        for shuffle in (True, False)
    )
    assert not np.array_equal(shuffled.outputs[0], in_order.outputs[0])
    assert get_accuracy(shuffled) == pytest.approx(get_accuracy(in_order), abs=0.003)


def test_polling_everyone_finds_the_given_sets(run_ring):
    polled, given = (
        run_ring(201, 20, 10, discovery=discovery, refine="none") for discovery in ("all", "given")
    )
    assert polled.summary["digest"] == given.summary["digest"]
    assert polled.figures["messages.polls"] == 201 * 200


@pytest.mark.parametrize(
    ("refine", "expected"),
    [("paper", (0.856, 0.096)), ("none", (0.626, 0.364)), ("case-study", (0.560, 0.030))],
)
@pytest.mark.slow
def test_accuracy_on_the_reference_ring(run_ring, refine, expected):
    result = run_ring(
        5001, 100, 50, discovery="all" if refine == "paper" else "given", refine=refine
    )
    assert get_accuracy(result) == pytest.approx(expected, abs=0.01)


def test_witness_accuracy_and_traffic_under_loss(run_ring):
    latency = {"kind": "uniform", "min": "10ms", "max": "100ms"}
    overrides = {"world.shuffle": False, "network": {"latency": latency, "loss": 0.01}}
    result = run_ring(10_001, 100, 50, overrides, refine="witness", retries=0)
    assert get_accuracy(result) == pytest.approx((0.812, 0.073), abs=0.01)
    assert result.figures["messages.sent"] == pytest.approx(2.96e6, rel=0.01)
