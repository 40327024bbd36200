"""Predictions are floats whose last bits vary between processors, so they get no golden digest."""

SYNTHETIC = {
    "world": {"kind": "synthetic-ratings", "users": 150, "items": 200},
    "protocol": {"kind": "friends"},
}


def test_friends_predict_better_than_biases_alone(lab):
    trial = lab.run(SYNTHETIC)
    trial.expect("accuracy.rmse", at_most=0.99 * trial["baselines.bias.rmse"])
    trial.expect("accuracy.coverage", at_least=0.95)
    trial.expect("messages.sent", at_most=2 * 150, per_peer=True)


def test_fault_search_finds_no_counterexample(lab):
    lab.search(SYNTHETIC, set={"world.users": 30}, tries=12)
