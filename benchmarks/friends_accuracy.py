"""Print the accuracy tables of docs/friends.md and docs/attacks.md.

    python -m benchmarks.friends_accuracy [TABLE...]

A cell is the error, (1 − ρ) + τ, averaged over the honest peers of one run with seed 2. The
protocols' and attacks' constants were chosen on other seeds.
"""

import argparse
from typing import Any

import whofriends
from benchmarks.point_sets import POINT_SETS, create_world

Overrides = dict[str, Any]
OverridesByLabel = dict[str, Overrides]
BASE_SCENARIO = {
    "seed": 2,
    "world": {"kind": "ring", "peers": 5001, "spread": 100, "resolution": 50},
    "protocol": {"kind": "friends"},
}


def _configure_ring(spread: int, resolution: int) -> Overrides:
    return {"world.spread": spread, "world.resolution": resolution}


def _vary_refinement(*names: str) -> OverridesByLabel:
    return {name: {"protocol.refine": name} for name in names}


def _vary_attack(*kinds: str) -> OverridesByLabel:
    return {"none": {}} | {kind: {"byzantine": [{"kind": kind, "share": 0.2}]} for kind in kinds}


def _configure_attack(kind: str, peer_count: int, **keys: float) -> OverridesByLabel:
    label = ", ".join([kind, *(f"{key} = {value}" for key, value in keys.items())])
    attack = {"kind": kind, "share": 0.2} | keys
    return {f"{label} ({peer_count:,} peers)": {"world.peers": peer_count, "byzantine": [attack]}}


def _vary_ring(*sizes: tuple[int, int]) -> OverridesByLabel:
    return {"λ = {}, Δ = {}".format(*size): _configure_ring(*size) for size in sizes}


VARIED_SOCIALNESS = {"λ = 100, Δ = 50, C from 0.5 to 1": {"world.socialness": [0.5, 1.0]}}
TORUS = {
    "torus, λ = 8, Δ = 6": _configure_ring(8, 6) | {"world.kind": "torus", "world.peers": 4900}
}
ATTACK_KINDS = [
    "random",
    "empty",
    "everyone",
    "mirror",
    "collude",
    "shift",
    "sybil",
    "lure",
    "silent",
    "malformed",
]
TABLES: dict[str, tuple[OverridesByLabel, OverridesByLabel]] = {
    "rules": (
        _vary_ring((4, 2), (20, 10), (100, 20), (100, 50), (100, 100), (200, 100))
        | VARIED_SOCIALNESS
        | TORUS,
        _vary_refinement("none", "case-study", "witness", "sharp", "robust", "likelihood"),
    ),
    "attacks": (
        _vary_attack(*ATTACK_KINDS),
        _vary_refinement("paper", "witness", "sharp", "robust", "likelihood"),
    ),
    "robust": (
        _vary_ring((50, 25), (100, 100), (200, 100)) | VARIED_SOCIALNESS,
        {
            kind: overrides | {"protocol.refine": "robust"}
            for kind, overrides in _vary_attack(
                "mirror", "collude", "shift", "sybil", "lure"
            ).items()
        },
    ),
    "points": (
        {name: {"world": create_world(point_set, 2)} for name, point_set in POINT_SETS.items()},
        _vary_refinement("none", "witness", "sharp", "robust", "likelihood"),
    ),
    "limits": (
        _configure_attack("boundary-swap", 5001)
        | _configure_attack("independent-sybil", 5001)
        | _configure_attack("lure", 2001, share=0.4)
        | _configure_attack("lure", 2001, share=0.5)
        | _configure_attack("sybil", 2001, planted=1.0)
        | _configure_attack("sybil", 2001, planted=2.0),
        _vary_refinement("none", "robust", "likelihood"),
    ),
    "search": (
        _configure_attack("boundary-swap", 1001, band=0.05)
        | _configure_attack("boundary-swap", 1001, band=0.2)
        | _configure_attack("boundary-swap", 1001, displacement=0.0)
        | _configure_attack("boundary-swap", 1001, displacement=0.16)
        | _configure_attack("boundary-swap", 1001, reach=0.6)
        | _configure_attack("boundary-swap", 1001, share=0.3)
        | _configure_attack("independent-sybil", 2001)
        | _configure_attack("independent-sybil", 2001, socialness=0.2)
        | _configure_attack("independent-sybil", 2001, socialness=0.8)
        | _configure_attack("independent-sybil", 2001, cohesion=0.5),
        _vary_refinement("likelihood"),
    ),
    "baseline": (
        {
            "gossip, robust": {"protocol.discovery": "gossip", "protocol.refine": "robust"},
            "vicinity, 30 rounds": {"protocol.kind": "vicinity"},
        },
        {
            kind: overrides | _configure_ring(50, 25) | {"world.peers": 501}
            for kind, overrides in _vary_attack("mirror", "collude").items()
        },
    ),
}


def _print_table(rows: OverridesByLabel, columns: OverridesByLabel) -> None:
    print("| | " + " | ".join(columns) + " |\n" + "|---" * (len(columns) + 1) + "|")
    for name, row in rows.items():
        runs = (whofriends.run(BASE_SCENARIO, set=row | column) for column in columns.values())
        errors = " | ".join(f"{run.figures['accuracy.error']:.3f}" for run in runs)
        print(f"| {name} | {errors} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    for table in parser.parse_args().tables or TABLES:
        print(f"\n{table}\n")
        _print_table(*TABLES[table])
