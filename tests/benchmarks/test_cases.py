import pkgutil
import shlex
import subprocess
import sys
from importlib import import_module
from typing import get_args

import pytest

from benchmarks import cases
from benchmarks.case import Size
from benchmarks.catalog import WORKLOADS
from whofriends.registry import REGISTRY
from whofriends.sim.scenario.loader import load_scenario


def run_benchmarks(pytestconfig, area, match, *options):
    """Return the cells of each printed row whose case name contains `match`."""
    arguments = ["--only", area, "--size", "small", "--match", match, "--repeats", "1", *options]
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks", *arguments], cwd=pytestconfig.rootpath, text=True
    )
    return [line.strip("| ").split(" | ") for line in output.splitlines() if match in line]


def test_every_built_in_protocol_has_a_workload():
    covered = set()
    for workload in WORKLOADS.values():
        if not workload.files:
            sizes = {
                key: factor * workload.peer_count for key, factor in workload.scaled_keys.items()
            }
            scenario = load_scenario(workload.scenario, {**workload.overrides, **sizes}, REGISTRY)
            covered.add((scenario.world.family, str(scenario.kinds["protocol"])))
    assert covered >= {(name, kind) for name, kinds in REGISTRY.protocols.items() for kind in kinds}


@pytest.mark.parametrize("area", [module.name for module in pkgutil.iter_modules(cases.__path__)])
def test_case_names_and_scales_are_unique(area, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.cases.live.MOSQUITTO", None)
    module = import_module(f"benchmarks.cases.{area}")
    for size in get_args(Size):
        labels = [(case.name, case.scale) for case in module.generate_cases(size, tmp_path)]
        assert len(labels) == len(set(labels))


@pytest.mark.slow
@pytest.mark.broker
def test_workload_runs_through_every_interface(pytestconfig):
    rows = run_benchmarks(pytestconfig, "interfaces", "edges file")
    relative_times = {name.partition(": ")[2]: float(cells[-1]) for name, *cells in rows}
    assert list(relative_times) == ["command line", "Python", "sweep", "MQTT"]
    assert relative_times["command line"] == 1


def test_other_installation_is_timed_and_its_digest_compared(pytestconfig):
    code = "import sys, whofriends.cli; sys.exit(whofriends.cli.main([*sys.argv[1:], '--seed=2']))"
    installation = shlex.join([sys.executable, "-c", code])
    _, row = run_benchmarks(pytestconfig, "events", "broadcast", "--installation", installation)
    assert row[-1] == "**different**"
