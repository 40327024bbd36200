import pytest

from whofriends.registry import REGISTRY
from whofriends.sim.coordinator.run import RunOptions, run_scenario
from whofriends.sim.runtime.setup import EngineTuning
from whofriends.sim.scenario.loader import load_scenario

# The default engine appears twice, because it would not batch such small runs by itself.
ENGINES = ["simpy", "simpy, batched", "simpy-exact", pytest.param("mqtt", marks=pytest.mark.broker)]


@pytest.fixture(params=ENGINES)
def run(request):
    """Return a function that runs a program in a plain world, on each engine in turn."""

    def run_program(program, peers=4, **keys):
        engine, _, variant = request.param.partition(", ")
        scenario = {"world": {"kind": "plain", "peers": peers}, "protocol": {"kind": program}}
        options = RunOptions(
            tuning=EngineTuning(min_batch_messages=1) if variant else EngineTuning()
        )
        return run_scenario(
            load_scenario(scenario, keys | {"engine": engine}, REGISTRY), REGISTRY, options
        )

    return run_program
