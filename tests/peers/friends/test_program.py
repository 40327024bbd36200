import pytest

CHURN = {
    "churn.uptime": {"kind": "exponential", "mean": "5min"},
    "churn.downtime": {"kind": "exponential", "mean": "1min"},
}


@pytest.mark.slow
def test_error_is_bounded_under_churn_loss_noise_and_partition(run_ring):
    overrides = {
        "duration": "10min",
        "network": {"latency": {"kind": "lognormal", "median": "60ms", "sigma": 0.5}, "loss": 0.05},
        "noise": {"false_positive": 0.0005, "false_negative": 0.05},
        "churn.uptime": {"kind": "weibull", "shape": 0.6, "mean": "60min"},
        "churn.downtime": {"kind": "exponential", "mean": "5min"},
        "partition": [{"start": "3min", "end": "5min", "share": 0.3}],
    }
    metrics = run_ring(
        1001, 60, 30, overrides, discovery="gossip", refine="sharp", refresh="2min"
    ).figures
    assert metrics["accuracy.error"] <= 0.30
    for fault in ("loss", "false_positive", "false_negative", "crashes", "joins", "partition"):
        assert metrics[f"faults.{fault}"] > 0


@pytest.mark.parametrize("refine", ["none", "witness", "sharp", "robust", "likelihood"])
def test_refresh_drops_departed_peers(run_ring, refine):
    overrides = {"duration": "3min", "churn.mass_failure": {"share": 0.3, "start": "30s"}}
    once, refreshed = (
        run_ring(151, 20, 10, overrides, discovery="all", refine=refine, **keys).figures[
            "accuracy.stale"
        ]
        for keys in ({}, {"refresh": "1min"})
    )
    assert once > 0.2
    assert refreshed == 0


def test_refresh_integrates_a_flash_crowd(run_ring):
    overrides = {"duration": "5min", "churn.flash_crowd": {"share": 0.5, "start": "100s"}}
    result = run_ring(201, 30, 15, overrides, discovery="gossip", refresh="2min")
    assert result.figures["accuracy.error"] < run_ring(201, 30, 15).figures["accuracy.error"] + 0.02


def test_gossip_reconnects_a_healed_partition(run_ring):
    overrides = {"duration": "230s", "partition": [{"share": 0.5, "start": "80s", "end": "170s"}]}
    result = run_ring(201, 30, 15, overrides, discovery="gossip", refresh="90s")
    rho = dict(result.timeline.select("time_ms", "accuracy.rho").iter_rows())
    assert rho[161_000] < 0.55
    assert rho[230_000] > 0.85


def test_goodbye_removes_stale_links_between_refreshes(run_ring):
    overrides = CHURN | {"duration": "110s"}
    crash, graceful = (
        run_ring(
            201, 20, 10, overrides | {"churn.leave": leave}, discovery="all", refresh="1min"
        ).figures
        for leave in ("crash", "graceful")
    )
    assert graceful["accuracy.stale"] < crash["accuracy.stale"] / 3
    assert "traffic.goodbye.sent" not in crash


def test_rejoin_with_state_restores_neighbours(run_ring):
    overrides = {
        "duration": "125s",
        "churn.mass_failure": {"share": 0.5, "start": "90s", "end": "120s"},
    }
    fresh, with_state = (
        run_ring(
            201, 30, 15, overrides | {"churn.rejoin": rejoin}, discovery="gossip", refresh="80s"
        )
        for rejoin in ("fresh", "with-state")
    )
    assert fresh.figures["accuracy.rho"] < 0.55 < 0.7 < with_state.figures["accuracy.rho"]


@pytest.mark.parametrize("refine", ["sharp", "robust", "likelihood"])
def test_engines_agree_under_churn(run_ring, refine):
    overrides = CHURN | {"duration": "100s", "network.loss": 0.05, "noise.false_positive": 0.01}
    overrides |= {"churn.leave": "graceful", "churn.rejoin": "with-state"}
    keys = {"discovery": "gossip", "rounds": 4, "refine": refine, "refresh": "40s"}
    fast, exact = (
        run_ring(41, 8, 4, overrides | {"engine": engine}, **keys).summary
        for engine in ("simpy", "simpy-exact")
    )
    assert (fast["digest"], fast["messages"]) == (exact["digest"], exact["messages"])
