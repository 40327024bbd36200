"""Print the accuracy tables of docs/billboard-results.md.

    python benchmarks/billboard_accuracy.py [TABLE...] [--protocol KIND] [--seeds N]

A cell holds two maxima over the seeds: errors / distinct probes as a fraction of m.
The constants of `vote` were chosen on seeds below 1000, so these tables use seeds above 1000.
"""

import argparse
from typing import Any, NamedTuple

import whofriends

ScenarioTable = dict[str, Any]


class AccuracyTable(NamedTuple):
    heading: str
    rows: dict[str, ScenarioTable]
    protocols: dict[str, ScenarioTable]
    seed_count: int


def _build_world(
    size: int, popularity: float, distance: int, centres: str, **extra_keys: Any
) -> ScenarioTable:
    sizes = {"peers": size, "objects": size, "popularity": popularity, "distance": distance}
    return {"world": {"kind": "planted", **sizes, "centres": centres, **extra_keys}}


def _build_world_rows(*rows: tuple[int, float, int, str]) -> dict[str, ScenarioTable]:
    return {", ".join(map(str, row)): _build_world(*row) for row in rows}


def _build_attacked_world(
    kind: str, share: float, esoteric: float = 0.4, **keys: Any
) -> ScenarioTable:
    attack = {"kind": kind, "share": share, **keys}
    return _build_world(2048, 0.2, 16, "far", esoteric=esoteric) | {"byzantine": [attack]}


def _build_protocols(*names: str) -> dict[str, ScenarioTable]:
    return {name: {"kind": name} for name in names}


def _build_exponential(mean: str) -> ScenarioTable:
    return {"kind": "exponential", "mean": mean}


DEFAULT_WORLD = _build_world(2048, 0.2, 16, "far")
MAIN_PROTOCOLS = _build_protocols("algorithm-s", "algorithm-a", "vote")
WORLD_HEADING = "n = m, α, D, centres"
TABLES = {
    "worlds": AccuracyTable(
        WORLD_HEADING,
        _build_world_rows(
            (1024, 0.25, 4, "far"),
            (1024, 0.25, 64, "far"),
            (2048, 0.2, 16, "far"),
            (2048, 0.1, 16, "far"),
            (2048, 0.1, 16, "close"),
            (2048, 0.2, 64, "hot"),
            (2048, 0.16, 64, "edge"),
            (4096, 0.2, 4, "far"),
            (4096, 0.2, 16, "far"),
            (4096, 0.2, 64, "far"),
            (4096, 0.2, 4, "close"),
            (4096, 0.2, 16, "close"),
            (4096, 0.1, 64, "close"),
        ),
        MAIN_PROTOCOLS,
        10,
    ),
    "baselines": AccuracyTable(
        "Esoteric users",
        {
            f"{fraction:.0%}": _build_world(2048, 0.2, 16, "far", esoteric=fraction)
            for fraction in (0, 0.4, 0.6, 0.8)
        },
        _build_protocols("small-radius", "algorithm-s", "unguarded", "algorithm-a"),
        3,
    ),
    "printed": AccuracyTable(
        WORLD_HEADING,
        _build_world_rows((256, 0.2, 8, "far"), (512, 0.2, 16, "far")),
        {kind: {"kind": kind, "constants": "paper"} for kind in ("algorithm-s", "algorithm-a")},
        1,
    ),
    "printed-s": AccuracyTable(
        WORLD_HEADING,
        _build_world_rows((4096, 0.2, 16, "close")),
        {"algorithm-s": {"kind": "algorithm-s", "constants": "paper"}},
        1,
    ),
    "unknown": AccuracyTable(
        WORLD_HEADING,
        _build_world_rows(
            (2048, 0.2, 16, "close"), (4096, 0.2, 16, "close"), (4096, 0.05, 16, "close")
        ),
        {"vote without α": {"kind": "vote", "knows_popularity": False}},
        3,
    ),
    "anytime": AccuracyTable(
        WORLD_HEADING, _build_world_rows((2048, 0.2, 16, "close")), _build_protocols("anytime"), 2
    ),
    "liars": AccuracyTable(
        "Byzantine peers per victim",
        {
            "0.25, bait and switch": _build_attacked_world("bait-and-switch", 0.05),
            "0.5, bait and switch": _build_attacked_world("bait-and-switch", 0.1),
            "1, bait and switch": _build_attacked_world("bait-and-switch", 0.2),
            "1.5, bait and switch": _build_attacked_world("bait-and-switch", 0.3),
            "1.5, on 128 objects": _build_attacked_world("bait-and-switch", 0.3, objects=128),
            "1.5, on 512 objects": _build_attacked_world("bait-and-switch", 0.3, objects=512),
            "0.05, flood": _build_attacked_world("flood", 0.01),
            "1.5, random": _build_attacked_world("random", 0.3),
        },
        MAIN_PROTOCOLS | {"algorithm-a, R = 3": {"kind": "algorithm-a", "radii": 3}},
        5,
    ),
    "ambush": AccuracyTable(
        "Byzantine peers per victim",
        {
            f"{share / 0.2:g}, {kind}": _build_attacked_world(kind, share, esoteric=0.8)
            for kind, shares in (
                ("ambush", (0.4, 0.7)),
                ("decoy-ambush", (0.4, 0.7)),
                ("bait-and-switch", [0.7]),
            )
            for share in shares
        }
        | {
            "3.5, decoy-ambush, 5% wrong probes": _build_attacked_world("decoy-ambush", 0.7, 0.8)
            | {"noise": {"probes": 0.05}}
        },
        _build_protocols("vote"),
        3,
    ),
    "faults": AccuracyTable(
        "Fault",
        {
            "1% wrong probes": DEFAULT_WORLD | {"noise": {"probes": 0.01}},
            "5% wrong probes": DEFAULT_WORLD | {"noise": {"probes": 0.05}},
            "10% loss": DEFAULT_WORLD | {"network": {"loss": 0.1}},
            "30% loss": DEFAULT_WORLD | {"network": {"loss": 0.3}},
            "Users leave after 60 s on average": DEFAULT_WORLD
            | {"churn": {"uptime": _build_exponential("60s")}},
        },
        MAIN_PROTOCOLS,
        5,
    ),
}


def _compute_cell(keys: ScenarioTable, protocol: ScenarioTable, seed_count: int) -> str:
    scenario = keys | {"protocol": protocol}
    runs = [whofriends.run(scenario, seed=1001 + index).figures for index in range(seed_count)]
    errors = max(run["accuracy.max_errors"] for run in runs)
    return f"{errors} / {max(run['probes.max_share'] for run in runs):.1%}"


def _print_table(table: AccuracyTable) -> None:
    print("|", " | ".join([table.heading, *table.protocols]), "|")
    print("|---" * (1 + len(table.protocols)) + "|")
    for name, keys in table.rows.items():
        cells = [
            _compute_cell(keys, protocol, table.seed_count) for protocol in table.protocols.values()
        ]
        print("|", " | ".join([name, *cells]), "|", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description="Print the billboard's accuracy tables.")
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; by default all")
    parser.add_argument("--protocol", metavar="KIND", help="print only this protocol's columns")
    parser.add_argument("--seeds", type=int, metavar="N", help="instead of each table's own count")
    arguments = parser.parse_args()
    names = arguments.tables or list(TABLES)
    for unknown in sorted(set(names) - set(TABLES)):
        parser.error(f"unknown table {unknown!r}")
    for name in names:
        table = TABLES[name]
        protocols = {
            title: protocol
            for title, protocol in table.protocols.items()
            if arguments.protocol in (None, protocol["kind"])
        }
        if protocols:
            seed_count = arguments.seeds or table.seed_count
            _print_table(table._replace(protocols=protocols, seed_count=seed_count))


if __name__ == "__main__":
    main()
