"""Tracks which of a search's faults have reached the protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from whofriends.sim.results.result import Result
from whofriends.sim.scenario.keys import normalize_key
from whofriends.sim.scenario.schema import ScenarioTable
from whofriends.testing.faults import FaultSpace
from whofriends.testing.tables import FAULT_SECTIONS, GROUP_FAULT_KEYS

_LATENCY_KEY = "network.latency"


@dataclass
class _PendingFault:
    """A fault that is covered once it fires with any of `values` at `key`."""

    label: str
    key: str
    values: Sequence[Any]
    try_count: int = 0
    reason: str = "no try included it; increase `tries`"


class FaultCoverage:
    """The faults that have not fired yet.

    With `per_value`, every value of a key must fire; otherwise one suffices. The faults that the
    scenario sets itself are those that did not fire in `base_result`, its unmodified run.
    """

    def __init__(self, faults: FaultSpace, base_result: Result, *, per_value: bool) -> None:
        self._pending: list[_PendingFault] = []
        for key, values in faults.items():
            if not _is_fault_key(key):
                continue
            if per_value or key == "byzantine":  # Each kind of attack is a different fault.
                self._pending += [
                    _PendingFault(f"{key} = {value!r}", key, [value]) for value in values
                ]
            else:
                self._pending.append(_PendingFault(key, key, values))
        self._scenario_notes = {
            key: note
            for key, note in _find_unfired_faults(base_result).items()
            if not any(_keys_overlap(key, searched_key) for searched_key in faults)
        }

    @property
    def pending_count(self) -> int:
        """How many of the searched faults have not fired."""
        return len(self._pending)

    def select_overrides(self) -> ScenarioTable:
        """Return overrides that configure, for each key, its least tried pending fault."""
        return {
            fault.key: fault.values[fault.try_count % len(fault.values)]
            for fault in sorted(self._pending, key=lambda fault: -fault.try_count)
        }

    def record_try(self, overrides: ScenarioTable, result: Result) -> None:
        """Mark the faults that fired in `result`, which is a run with `overrides`."""
        notes = _find_unfired_faults(result)
        self._scenario_notes = {
            key: note for key, note in self._scenario_notes.items() if key in notes
        }
        if not result["messages.sent"] and not result["faults"].get("timeouts"):
            notes[_LATENCY_KEY] = f"{_LATENCY_KEY} never fired: no message was delayed."
        for fault in list(self._pending):
            if fault.key not in overrides or overrides[fault.key] not in fault.values:
                continue
            fault.try_count += 1
            fault.reason = " ".join(
                note for key, note in notes.items() if _keys_overlap(key, fault.key)
            )
            if not fault.reason:
                self._pending.remove(fault)

    def describe_searched_faults(self, min_try_count: int = 0) -> list[str]:
        """Return one line for each fault that never fired in at least `min_try_count` tries."""
        return [
            f"{fault.label}: {fault.reason}"
            for fault in self._pending
            if fault.try_count >= min_try_count
        ]

    def describe_scenario_faults(self) -> list[str]:
        """Return one line for each of the scenario's own faults that never fired."""
        return list(self._scenario_notes.values())


def _find_unfired_faults(result: Result) -> dict[str, str]:
    """Return the summary's "KEY never fired" notes by scenario key."""
    parts = (note.partition(" never fired") for note in result["notes"])
    return {key: key + marker + reason for key, marker, reason in parts if marker}


def _is_fault_key(key: str) -> bool:
    match normalize_key(key).split("."):
        case ["group", _, name, *_]:
            return name in GROUP_FAULT_KEYS
        case segments:
            return segments[0] in FAULT_SECTIONS


def _keys_overlap(first: str, second: str) -> bool:
    """Return whether two dotted keys are equal, or one contains the other."""
    first, second = f"{normalize_key(first)}.", f"{normalize_key(second)}."
    return first.startswith(second) or second.startswith(first)
