"""The coordinator's account of the faults that it injected."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any


@dataclass
class FaultLog:
    counts: Counter[str] = field(default_factory=Counter)
    events: list[dict[str, Any]] = field(default_factory=list)  # the summary's `events`
    notes: list[str] = field(default_factory=list)

    def add_event(self, kind: str, label: str, start_ms: int, end_ms: int | None = None) -> None:
        self.events.append({"kind": kind, "start_ms": start_ms, "end_ms": end_ms, "label": label})
