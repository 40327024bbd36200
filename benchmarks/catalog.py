"""A workload for each built-in protocol, fault model and input file format."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks import data
from benchmarks.commands import Overrides


@dataclass(frozen=True)
class Workload:
    """A built-in scenario with overrides, and the rule that scales it."""

    scenario: str
    peer_count: int  # at the usual size
    live_peer_count: int | None  # the same for the mqtt engine; None if it does not run there
    min_peer_count: int
    # The keys that scale with the population, with their value per peer.
    scaled_keys: Mapping[str, int] = field(default_factory=lambda: {"world.peers": 1})
    files: Mapping[str, data.TextGenerator] = field(default_factory=dict)
    overrides: Overrides = field(default_factory=dict)
    work_exponent: int = 1  # The work is proportional to peer_count ** work_exponent.
    work_metrics: tuple[str, ...] = ("messages.sent",)  # Their product is the work.

    def with_overrides(self, overrides: Overrides, **changes: Any) -> Workload:
        """Return a copy with additional `overrides`, and with `changes` to its fields."""
        return replace(self, overrides={**self.overrides, **overrides}, **changes)

    def with_world_file(
        self, generate_text: data.TextGenerator, world: Overrides, **changes: Any
    ) -> Workload:
        """Return a copy whose world is read from the file that `generate_text` produces."""
        overrides = {
            key: value for key, value in self.overrides.items() if not key.startswith("world.")
        }
        changes |= {
            "overrides": {"world": world, **overrides},
            "files": {"world.path": generate_text},
            "scaled_keys": {},
        }
        return replace(self, **changes)


def configure_spread(spread: int) -> Overrides:
    """Return the overrides for λ = `spread` and Δ = λ / 2."""
    return {"world.spread": spread, "world.resolution": spread // 2}


def configure_attack(kind: str) -> Overrides:
    """Return the overrides that make 20% of the peers run the attack `kind`."""
    return {"byzantine.0": {"kind": kind, "share": 0.2}}


def configure_churn(uptime: str, downtime: str) -> Overrides:
    """Return the overrides for exponential sessions with these means."""
    means = {"churn.uptime": uptime, "churn.downtime": downtime}
    return {key: {"kind": "exponential", "mean": mean} for key, mean in means.items()}


FAULT_OVERRIDES: dict[str, Overrides] = {
    "lognormal latency": {"network.latency": {"kind": "lognormal", "median": "60ms", "sigma": 0.5}},
    "5% loss, 2 retries": {"network.loss": 0.05, "protocol.retries": 2},
    "bursts": {"network.burst": {"share": 0.05, "length": "200ms"}},
    "duplicates": {"network.duplicate": 0.05},
    "NAT": {"network.nat.share": 0.3},
    "partition": {"partition.0": {"share": 0.3, "start": "50ms", "end": "1s"}},
    "noise": {"noise.false_negative": 0.05, "noise.false_positive": 0.0001},
    "heavy churn": configure_churn("20s", "5s"),
    "flash crowd and mass failure": {
        "churn.flash_crowd": {"share": 0.3, "start": "500ms"},
        "churn.mass_failure": {"share": 0.3, "start": "1s"},
    },
    "20% mirror attackers": configure_attack("mirror"),
}

_RING = Workload("ring-large", 4001, 121, 101, overrides={"world.shuffle": True})
_NARROW_RING = _RING.with_overrides(configure_spread(20), min_peer_count=51)
_POINTS = {"kind": "points", "spread": 6, "resolution": 4}
_LATENCY_MATRIX = {"network.latency": {"kind": "matrix", "unit": "ms"}}
_RATINGS = Workload(
    "ratings", 300, 100, 40, {"world.users": 1, "world.ratings": 100}, work_exponent=2
)
_GOSSIP = _RATINGS.with_overrides(
    {"protocol.discovery": "gossip", "protocol.polls": 50},
    work_exponent=1,
    peer_count=150,
    live_peer_count=80,
    min_peer_count=60,
)
_PLANTED = Workload(
    "planted",
    peer_count=1280,
    live_peer_count=512,
    min_peer_count=256,
    scaled_keys={"world.peers": 1, "world.objects": 1},
    work_exponent=2,
    work_metrics=("peers.total", "world.objects"),
)
_BILLBOARD_PROTOCOLS = (
    "vote",
    "algorithm-s",
    "algorithm-a",
    "large-radius",
    "calculate-preferences",
    "small-radius",
    "unguarded",
    "probe-all",
)

WORKLOADS = {
    "witness": _RING,
    "witness, λ = 20": _NARROW_RING.with_overrides({}, live_peer_count=501),
    "witness, λ = 400": _RING.with_overrides(
        configure_spread(400), peer_count=1501, live_peer_count=None, min_peer_count=401
    ),
    "sharp": _NARROW_RING.with_overrides({"protocol.refine": "sharp"}, peer_count=2001),
    "robust": _NARROW_RING.with_overrides({"protocol.refine": "robust"}, peer_count=2001),
    "likelihood": _NARROW_RING.with_overrides({"protocol.refine": "likelihood"}, peer_count=2001),
    "case-study": _NARROW_RING.with_overrides(
        {"protocol.refine": "case-study"}, live_peer_count=301
    ),
    "all-to-all polling, paper": Workload(
        "ring", 1001, 101, 51, overrides=configure_spread(20), work_exponent=2
    ),
    "sampling": _NARROW_RING.with_overrides({"protocol.discovery": "sample", "protocol.polls": 50}),
    "gossip": Workload("ring-gossip", 201, 41, 31, overrides=configure_spread(10)),
    "refresh under churn": _NARROW_RING.with_overrides(
        {**configure_churn("10min", "1min"), "protocol.refresh": "20s", "duration": "1min"},
        peer_count=1001,
        live_peer_count=51,
    ),
    "vicinity": Workload("ring-vicinity", 41, 21, 21, overrides=configure_spread(10)),
    "single messages": Workload("ping", 201, 101, 31, overrides={"protocol.pings": 30}),
    **{name: _RING.with_overrides(overrides) for name, overrides in FAULT_OVERRIDES.items()},
    "bandwidth queues": _RING.with_overrides(
        {"engine": "simpy-exact", "network.bandwidth": "10Mbit/s"},
        peer_count=121,
        live_peer_count=None,
    ),
    "latency file": _RING.with_overrides(
        _LATENCY_MATRIX, files={"network.latency.path": lambda _: data.generate_latencies(99)}
    ),
    "churn file": _RING.with_overrides({}, files={"churn.trace": data.generate_sessions}),
    "points file": _RING.with_world_file(
        data.generate_points, _POINTS, peer_count=2001, work_exponent=2
    ),
    "edges file": _RING.with_world_file(data.generate_edges, {"kind": "edges"}),
    "ratings": _RATINGS,
    "ratings by gossip": _GOSSIP,
    "ratings under shilling": _GOSSIP.with_overrides(configure_attack("push")),
    "ratings file": _GOSSIP.with_world_file(data.generate_ratings, {"kind": "ratings"}),
    **{kind: _PLANTED.with_overrides({"protocol.kind": kind}) for kind in _BILLBOARD_PROTOCOLS},
    "algorithm-e": _PLANTED.with_overrides({"protocol.kind": "algorithm-e", "world.distance": 0}),
    "anytime": _PLANTED.with_overrides(
        {"protocol.kind": "anytime"}, peer_count=192, live_peer_count=128, min_peer_count=96
    ),
    "vote under attack": _PLANTED.with_overrides(configure_attack("bait-and-switch")),
    "0/1 matrix file": _PLANTED.with_world_file(
        data.generate_grades, {"kind": "matrix", "popularity": 0.2, "distance": 8}
    ),
}
