"""Recognition, by content, of the files that release 0.1 wrote without a manifest.

A file that fails any check is treated as the user's. The names and columns here describe that
release, and must not follow later changes.
"""

import csv
import html
import json
import math
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tomli_w
lazy import polars as pl
lazy import vl_convert

from whofriends.sim.results.csv_export import encode_csv
from whofriends.sim.results.manifest import FileRole, is_regular_file
from whofriends.sim.results.report_checksum import is_generated_report

_SUMMARY_KEYS = {"format", "version", "name", "seed", "engine", "digest", "peers", "messages"}
_SWEEP_KEYS = ["format", "version", "name", "varied", "seeds", "headline", "runs"]
_RECORD_KEYS = [
    "figures", "headline", "notes", "seconds", "error", "is_bad_input", "replay", "setting", "seed",
]  # fmt: skip
_RUN_COLUMNS = ["seed", "failed", "error", "replay", "notes", "seconds", "digest"]
_MEAN_COLUMNS = ["figure", "runs", "mean", "low", "high", "deviation"]
# A regular expression for each table's column names, joined by spaces.
_TABLE_COLUMNS = {
    "peers": "peer .*honest online .*sent received bytes polls.*",
    "timeline": "time_ms .*messages.sent messages.delivered .*",
    "peer_timeline": "time_ms peer honest online .*sent received bytes polls.*",
    "links": "peer neighbour",
    "overlay": "stage peer neighbour",
    "distances": "stage distance chance ideal",
    "records": "name time_ms peer value",
    "trace": "time_ms event kind sender receiver topic bytes value",
    "estimates": "peer grades",
    "predictions": "user item rating prediction covered",
    "neighbours": "user neighbour similarity",
}
# A result's files were written in one burst, so a file much newer than the rest was edited.
_MAX_WRITE_DELAY_S = 2
_MIN_WRITE_BYTES_PER_S = 1e6
_PNG_SCALE = 2


def recognize_files(directory: Path) -> dict[str, FileRole]:
    """Return the role of each file in `directory` that release 0.1 wrote, by relative name."""
    roles: dict[str, FileRole] = {}
    roles.update(dict.fromkeys(_recognize_result(directory), "result"))
    roles.update(dict.fromkeys(_recognize_sweep(directory), "sweep"))
    report = directory / "report.html"
    if (roles or (directory / "paper.txt").is_file()) and is_generated_report(report):
        roles[report.name] = "report"
        if _apply_check(_is_claims_table, directory, "claims.csv", report):
            roles["claims.csv"] = "reproduction"
        for pattern in ("*.svg", "*/*.svg"):
            roles.update(dict.fromkeys(recognize_figures(directory, pattern, report), "figure"))
    return roles


def recognize_figures(directory: Path, svg_pattern: str, report: Path) -> Iterator[str]:
    """Yield the names of the SVG files that `report` embeds, and of their PNG renderings."""
    page = report.read_bytes()
    for path in directory.glob(svg_pattern):
        name = path.relative_to(directory).as_posix()
        start = page.find(f'data-stem="{path.stem}"'.encode(errors="replace"))
        if start < 0 or not is_regular_file(directory, name):
            continue
        svg = path.read_bytes()
        if svg.strip().endswith(b"</svg>") and svg in page[start : page.find(b"</figure>", start)]:
            yield name
            png_name = f"{name.removesuffix('.svg')}.png"
            if _apply_check(_is_rendering, directory, png_name, svg):
                yield png_name


def _apply_check(check: Callable[..., Any], directory: Path, name: str, *arguments: Any) -> Any:
    """Return `check(path, *arguments)`, or None if the file is absent or malformed."""
    if not is_regular_file(directory, name):
        return None
    try:
        return check(directory / name, *arguments)
    except OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error:
        return None
    except pl.exceptions.PolarsError, pl.exceptions.PanicException:
        return None


def _recognize_result(directory: Path) -> list[str]:
    summary = _apply_check(_read_summary, directory, "summary.json")
    if not summary:
        return []
    names = ["summary.json"]
    if _apply_check(_is_scenario, directory, "scenario.toml", summary["name"], summary["seed"]):
        names.append("scenario.toml")
    names += [
        f"{table}.parquet"
        for table in _TABLE_COLUMNS
        if _apply_check(_is_result_table, directory, f"{table}.parquet", summary)
    ]
    # A summary alone may be the user's own copy, from `--json`.
    return _exclude_edited_file(directory, names) if len(names) > 1 else []


def _read_summary(path: Path) -> dict[str, Any] | None:
    text = path.read_text("utf-8")
    summary = json.loads(text)
    is_complete = summary.keys() >= _SUMMARY_KEYS and summary["format"] == 1
    is_canonical = json.dumps(summary, indent=2) + "\n" == text
    return summary if is_complete and is_canonical and list(summary)[-1] == "notes" else None


def _is_scenario(path: Path, name: str | None = None, seed: int | None = None) -> bool:
    """A stored scenario has every key resolved, in the layout of `tomli_w`, with no comment."""
    text = path.read_text("utf-8")
    scenario = tomllib.loads(text)
    return (
        tomli_w.dumps(scenario) == text
        and scenario.keys() >= {"format", "engine", "world", "protocol", "network", "noise"}
        and name in (None, scenario["name"])
        and seed in (None, scenario["seed"])
    )


def _is_result_table(path: Path, summary: dict[str, Any]) -> bool:
    table = pl.scan_parquet(path, glob=False)
    columns = table.collect_schema().names()
    if not re.fullmatch(_TABLE_COLUMNS[path.stem], " ".join(columns), re.DOTALL):
        return False
    if path.stem == "peers":
        totals = table.select(pl.len(), pl.col("sent").sum()).collect().row(0)
        expected_totals = summary["peers"]["total"], summary["messages"]["sent"]
        stage_columns = columns[columns.index("polls") + 1 :]
        return totals == expected_totals and all("." in name for name in stage_columns)
    if path.stem == "timeline":
        return all("." in name for name in columns[1:])
    if path.stem == "records":
        return "records" in summary
    return True


def _exclude_edited_file(directory: Path, names: list[str]) -> list[str]:
    statuses = {name: (directory / name).stat() for name in names}
    *older_names, newest_name = sorted(names, key=lambda name: statuses[name].st_mtime)
    delay_s = statuses[newest_name].st_mtime - statuses[older_names[-1]].st_mtime
    max_delay_s = _MAX_WRITE_DELAY_S + statuses[newest_name].st_size / _MIN_WRITE_BYTES_PER_S
    return older_names if delay_s > max_delay_s else names


def _recognize_sweep(directory: Path) -> list[str]:
    sweep = _apply_check(_read_json_object, directory, "sweep.json", _SWEEP_KEYS)
    if not sweep or sweep["format"] != 1:
        return []
    names, metric_names = ["sweep.json"], set()
    for path in directory.glob(f"runs/{'[0-9a-f]' * 32}.json"):
        name = f"runs/{path.name}"
        if record := _apply_check(_read_json_object, directory, name, _RECORD_KEYS):
            names.append(name)
            metric_names.update(record["figures"])
    names += _recognize_sweep_tables(directory, "", metric_names)
    if _apply_check(_is_scenario, directory, "scenario.toml", sweep["name"]):
        names += {"scenario.toml"} & {*_exclude_edited_file(directory, [*names, "scenario.toml"])}
    for archive in directory.glob("earlier/[0-9]*/"):
        prefix = f"earlier/{archive.name}/"
        names += _recognize_sweep_tables(directory, prefix, metric_names)
        if _apply_check(_is_scenario, directory, f"{prefix}scenario.toml"):
            names.append(f"{prefix}scenario.toml")
        if _apply_check(is_generated_report, directory, f"{prefix}report.html"):
            names.append(f"{prefix}report.html")
    return names


def _read_json_object(path: Path, expected_keys: list[str]) -> dict[str, Any] | None:
    content = json.loads(path.read_bytes())
    return content if list(content.keys()) == expected_keys else None


def _recognize_sweep_tables(directory: Path, prefix: str, metric_names: set[str]) -> Iterator[str]:
    runs = _apply_check(_read_runs_table, directory, f"{prefix}runs.parquet", metric_names)
    if runs is None:
        return
    yield f"{prefix}runs.parquet"
    for name, check in (("runs.csv", _is_runs_csv), ("means.csv", _is_means_csv)):
        if _apply_check(check, directory, prefix + name, runs):
            yield prefix + name


def _read_runs_table(path: Path, metric_names: set[str]) -> pl.DataFrame | None:
    runs = pl.read_parquet(path, glob=False)
    columns = runs.columns[runs.columns.index("seed") :]
    has_run_columns = columns[: len(_RUN_COLUMNS)] == _RUN_COLUMNS
    return runs if has_run_columns and set(columns[len(_RUN_COLUMNS) :]) <= metric_names else None


def _is_runs_csv(path: Path, runs: pl.DataFrame) -> bool:
    return path.read_bytes() == encode_csv(runs)


def _is_means_csv(path: Path, runs: pl.DataFrame) -> bool:
    """For each metric, the settings' means must add up to the total over `runs`."""
    varied_count = runs.columns.index("seed")
    means = pl.read_csv(path, infer_schema=False, glob=False)
    if means.columns[varied_count:] != _MEAN_COLUMNS:
        return False
    run_count, mean = pl.col("runs").cast(pl.Int64), pl.col("mean").cast(pl.Float64)
    totals = means.group_by("figure").agg(run_count.sum(), (run_count * mean).sum().alias("total"))
    return all(
        count == runs[metric].count() and math.isclose(total, runs[metric].sum(), abs_tol=1e-9)
        for metric, count, total in totals.iter_rows()
    )


def _is_claims_table(path: Path, report: Path) -> bool:
    page = html.unescape(report.read_text("utf-8"))
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    return header == ["source", "says", "measured", "rule", "verdict"] and all(
        len(row) == len(header) and all(cell.removeprefix("'") in page for cell in row)
        for row in rows
    )


def _is_rendering(path: Path, svg: bytes) -> bool:
    return path.read_bytes() == vl_convert.svg_to_png(svg.decode(), scale=_PNG_SCALE)
