import numpy as np
import pytest

import whofriends


def get_error(result):
    return result.figures["accuracy.error"]


@pytest.mark.parametrize(("refine", "max_error"), [("sharp", 0.09), ("robust", 0.12)])
def test_error_is_bounded_on_the_reference_ring(run_ring, refine, max_error):
    assert get_error(run_ring(5001, 100, 50, refine=refine)) <= max_error


@pytest.mark.parametrize(
    ("spread", "resolution", "overrides"),
    [
        (20, 10, {}),
        (50, 50, {}),
        (60, 12, {}),
        (60, 30, {"world.socialness": [0.5, 1.0]}),
        (6, 5, {"world.kind": "torus", "world.peers": 1600}),
    ],
)
def test_both_refinements_outperform_the_paper_rule(run_ring, spread, resolution, overrides):
    sharp, robust, paper = (
        get_error(run_ring(801, spread, resolution, overrides, refine=refine))
        for refine in ("sharp", "robust", "witness")
    )
    assert sharp < robust < 0.75 * paper


@pytest.mark.parametrize("refine", ["sharp", "robust"])
def test_neighbourhood_size_halves_when_half_the_ring_is_down(run_ring, refine):
    overrides = {"churn.mass_failure": {"share": 0.5, "start": "1ms"}}
    result = run_ring(801, 100, 50, overrides, discovery="all", refine=refine)
    assert result.figures["accuracy.links"] == pytest.approx(50, rel=0.2)
    assert get_error(result) < 0.17


@pytest.mark.parametrize("refine", ["sharp", "robust"])
def test_false_negatives_do_not_shrink_neighbourhoods(run_ring, refine):
    result = run_ring(801, 100, 50, {"noise.false_negative": 0.4}, refine=refine)
    assert result.figures["accuracy.links"] == pytest.approx(100, abs=3)


@pytest.mark.parametrize("refine", ["sharp", "robust"])
def test_error_is_bounded_at_nonuniform_density(refine):
    rng = np.random.default_rng(1)
    points = np.concatenate([rng.uniform(0, 600, 300), rng.uniform(600, 900, 600)])
    world = {"kind": "points", "path": points[:, None], "spread": 60, "resolution": 30}
    two_round, paper = (
        whofriends.run({"world": world, "protocol": {"kind": "friends", "refine": rule}})
        for rule in (refine, "witness")
    )
    assert get_error(two_round) < min(0.35, get_error(paper) / 2)


@pytest.mark.parametrize("refine", ["sharp", "robust"])
def test_tight_clusters_are_not_split(refine):
    centres = np.repeat([0, 1000, 2000], [40, 60, 80])[:, None]
    points = centres + np.random.default_rng(1).normal(size=(180, 2))
    world = {"kind": "points", "path": points, "spread": 40, "resolution": 20}
    result = whofriends.run({"world": world, "protocol": {"kind": "friends", "refine": refine}})
    assert get_error(result) < 0.15


@pytest.mark.parametrize("refine", ["sharp", "robust"])
def test_cliques_of_an_edge_list_are_preserved(refine):
    """Within a clique all lists are nearly equal, and must not count as copies."""
    edges = np.array(
        [(u, v) for u in range(90) for v in range(90) if u != v and u // 30 == v // 30]
    )
    world = {"kind": "edges", "path": edges}
    result = whofriends.run({"world": world, "protocol": {"kind": "friends", "refine": refine}})
    for peer, output in enumerate(result.outputs):
        assert output.tolist() == [v for v in range(90) if v != peer and v // 30 == peer // 30]


@pytest.mark.parametrize("refine", ["sharp", "robust"])
def test_empty_initial_sets_give_empty_outputs(run_ring, refine):
    result = run_ring(21, 5, 2, {"noise.false_negative": 1.0}, refine=refine)
    assert [len(output) for output in result.outputs] == [0] * 21
