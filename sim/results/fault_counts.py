"""How often each fault was injected, and which configured faults had no effect."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from whofriends.protocol.base.types import NEVER
from whofriends.sim.network.traffic import DROP_CAUSES
from whofriends.sim.results.snapshot import RunSnapshot
from whofriends.sim.scenario.schema import Scenario


def _list_configured_faults(scenario: Scenario) -> list[tuple[str, str]]:
    """Return the name of the counter and the scenario key of each configured fault."""
    network = scenario.network
    faults: list[tuple[str, str, object]] = [
        ("loss", "network.loss", network.loss),
        ("burst", "network.burst", network.burst),
        ("duplicate", "network.duplicate", network.duplicate),
        ("nat", "network.nat", network.nat),
        ("queued", "network.bandwidth", network.bandwidth),
        ("partition", "partition", scenario.partition),
    ]
    for index, group in enumerate(scenario.group):
        faults.append(("nat", f"group.{index}.nat", group.nat))
        faults.append(("queued", f"group.{index}.bandwidth", group.bandwidth))
    for prefix, churn in scenario.get_churn_tables().items():
        departure_counter = "leaves" if churn.leave == "graceful" else "crashes"
        faults += [
            (departure_counter, f"{prefix}churn", churn.uptime or churn.trace),
            ("joins", f"{prefix}churn.downtime", churn.downtime),
            ("flash_crowd", f"{prefix}churn.flash_crowd", churn.flash_crowd),
            ("mass_failure", f"{prefix}churn.mass_failure", churn.mass_failure),
        ]
    faults.append(("liars", "byzantine", scenario.byzantine))
    faults += [(name, f"noise.{name}", True) for name in scenario.noise.get_active_keys()]
    return [(counter, key) for counter, key, setting in faults if setting]


def count_faults(run: RunSnapshot) -> dict[str, int]:
    """Return the summary's `faults`: the counters that are not 0 or whose fault is configured."""
    totals = run.traffic.get_totals()
    counts = Counter({name: totals[name] for name in (*DROP_CAUSES, "lies")})
    counts["duplicate"] = totals["duplicated"]
    for source_counts in (
        run.injected_fault_counts,
        run.world.fault_counts,
        run.network.fault_counts,
    ):
        counts.update(source_counts)
    names = {*+counts, *(counter for counter, _ in _list_configured_faults(run.scenario))}
    return {name: int(counts[name]) for name in sorted(names)}


def describe_inactive_faults(run: RunSnapshot, counts: dict[str, int]) -> Iterator[str]:
    """Yield a note for each configured fault that never fired. `counts` is from `count_faults`."""
    for counter, key in _list_configured_faults(run.scenario):
        is_inactive = not counts[counter] and key != "byzantine"
        if is_inactive and (note := _describe_zero_counter(run, counts, counter, key)):
            yield note
    for index, group in enumerate(run.adversary.groups):
        if group.start_ms == NEVER:
            yield f"byzantine.{index} never fired: the run ended before its start."
        elif not group.attack.has_acted:
            yield f"byzantine.{index} never fired: its peers sent no false reply."
    if counts.get("partition"):
        for index in run.network.get_unused_partitions():
            yield f"partition.{index} never fired: it dropped no message."


def _describe_zero_counter(
    run: RunSnapshot, counts: dict[str, int], counter: str, key: str
) -> str | None:
    """Return the note for the fault `key`, whose `counter` is 0, or None if it needs none.

    A fault can act without being counted: churn keeps peers offline without a state transition,
    and a bandwidth limit delays messages that never queue. The fault search parses "never fired".
    """
    offline_count = np.count_nonzero(~run.masks.online)
    match counter:
        case "queued" if run.traffic.get_totals()["sent"]:
            return None
        case "leaves" | "crashes" if offline_count or counts.get("joins"):
            return None
        case "joins" | "flash_crowd" if offline_count:
            return f"{key}: no peer joined before the run ended, with {offline_count:,} offline."
        case "mass_failure" if offline_count and _has_failure_started(run, key):
            return f"{key}: it selected no online peer; {offline_count:,} were offline at the end."
    return f"{key} never fired: faults.{counter} is 0."


def _has_failure_started(run: RunSnapshot, key: str) -> bool:
    failure = run.scenario.get_churn_tables()[key.removesuffix("churn.mass_failure")].mass_failure
    return failure is not None and failure.start <= run.time_ms
