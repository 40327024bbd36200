"""The result of a run, in memory or in its directory."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

lazy import networkx as nx
lazy import polars as pl

from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.base.version import FORMAT_VERSION
lazy from whofriends.sim.reports.notebook import render_run_preview
lazy from whofriends.sim.results import storage
lazy from whofriends.sim.results.graphs import build_overlay_graph
lazy from whofriends.sim.results.text import format_summary

type TableLoaders = Mapping[str, Callable[[], pl.DataFrame]]

# Which of these a run stores is known only when it ends, so all are checked before it starts.
_TABLE_NAMES = [
    "peers", "timeline", "peer_timeline", "links", "overlay", "distances", "records", "trace",
    "estimates", "predictions", "neighbours", "overlay_extremes",
]  # fmt: skip


def flatten_table(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of every scalar in the nested `table`."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from flatten_table(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            yield prefix + name, value


@contextmanager
def lock_result_directory(path: Path, overwrite: bool) -> Iterator[storage.OutputDirectory]:
    """Lock `path` for `Result.write_files`. Raise `BadInput` if no result may be stored there."""
    names = [storage.SUMMARY_FILE, storage.SCENARIO_FILE]
    names += [f"{table}.parquet" for table in _TABLE_NAMES]
    with storage.lock_output_directory(path) as directory:
        directory.check_replaceable(names, overwrite)
        yield directory


class Result:
    """A run's summary and tables. `result["accuracy.error"]` looks a metric up by dotted key."""

    def __init__(
        self,
        summary: dict[str, Any],
        get_scenario_toml: Callable[[], str],
        get_table_loaders: Callable[[], TableLoaders],
        outputs: list[Any] | None = None,
        stores_links: bool = True,
    ) -> None:
        self.summary = summary
        self.directory: Path | None = None
        self._get_scenario_toml = get_scenario_toml
        self._get_table_loaders = get_table_loaders
        self._outputs = outputs
        self._stores_links = stores_links
        self._loaded_tables: dict[str, pl.DataFrame] = {}

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The scalar values of the summary, by dotted key."""
        return dict(flatten_table(self.summary))

    def __getitem__(self, key: str) -> Any:
        return self.summary[key] if key in self.summary else self.figures[key]

    @property
    def digest(self) -> str:
        """The hash of all peers' outputs."""
        return self.summary["digest"]

    @property
    def scenario_toml(self) -> str:
        """The scenario with every key resolved, as TOML."""
        return self._get_scenario_toml()

    @property
    def outputs(self) -> list[Any]:
        """The value that each peer returned or last reported. A stored result has none."""
        if self._outputs is None:
            raise BadInput(f"{self.directory}: a stored result has no outputs; use its tables")
        return self._outputs

    @cached_property
    def _table_loaders(self) -> TableLoaders:
        return self._get_table_loaders()

    @property
    def table_names(self) -> list[str]:
        return list(self._table_loaders)

    def table(self, name: str) -> pl.DataFrame:
        """Return the table `name`. Raise `BadInput` if it does not exist or cannot be read."""
        if name not in self._table_loaders:
            hint = "; run with --links" if name == "links" and self._outputs is None else ""
            available = ", ".join(self.table_names)
            raise BadInput(f"this result has no {name} table, only {available}{hint}")
        if name not in self._loaded_tables:
            self._loaded_tables[name] = self._table_loaders[name]()
        return self._loaded_tables[name]

    @property
    def peers(self) -> pl.DataFrame:
        return self.table("peers")

    @property
    def timeline(self) -> pl.DataFrame:
        return self.table("timeline")

    @property
    def links(self) -> pl.DataFrame:
        return self.table("links")

    def to_networkx(self) -> nx.DiGraph:
        """Return the final overlay. Each node has its row of `peers` as attributes."""
        return build_overlay_graph(self.peers, self.links, name=self["name"], seed=self["seed"])

    def json(self) -> str:
        """Return the summary as JSON."""
        return json.dumps(self.summary, indent=2)

    def save(self, directory: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Store the result in `directory` and return its path.

        Raise `BadInput` if it is locked, is not empty and `overwrite` is false, or has a user's
        file that would be replaced.
        """
        with lock_result_directory(Path(directory), overwrite) as locked_directory:
            self.write_files(locked_directory)
        return locked_directory.path

    def write_files(self, directory: storage.OutputDirectory) -> None:
        """Store the result in `directory`, from `lock_result_directory`, in place of any other."""
        files: dict[str, storage.FileContent] = {
            storage.SCENARIO_FILE: self.scenario_toml.encode(),
            storage.SUMMARY_FILE: f"{self.json()}\n".encode(),
        }
        for name in self.table_names:
            if name != "links" or self._stores_links:
                files[f"{name}.parquet"] = self.table(name).write_parquet
        directory.replace_contents(files, "result")
        self.directory = directory.path

    @classmethod
    def open(cls, directory: str | os.PathLike[str]) -> Self:
        """Return the result stored in `directory`. Raise `BadInput` if there is no valid one."""
        directory = Path(directory)
        summary_path = directory / storage.SUMMARY_FILE
        try:
            summary = json.loads(summary_path.read_bytes())
            stored_format = int(summary["format"])
            scenario_toml = (directory / storage.SCENARIO_FILE).read_text(encoding="utf-8")
        except OSError as error:
            cause = f"{error.strerror}; is it a result directory?"
            raise BadInput(f"{error.filename}: {cause}") from None
        except (ValueError, KeyError, TypeError) as error:
            raise BadInput(f"{summary_path}: is not a run's summary: {error}") from None
        if stored_format > FORMAT_VERSION:
            cause = f"format {stored_format} is from a newer release of whofriends"
            raise BadInput(f"{summary_path}: {cause}")
        table_paths = sorted(directory.glob("*.parquet"))
        loaders = {path.stem: partial(_read_table, path) for path in table_paths}
        result = cls(summary, lambda: scenario_toml, lambda: loaders)
        result.directory = directory
        return result

    def __str__(self) -> str:
        return format_summary(self.summary)

    def __repr__(self) -> str:
        return f"<result of {self.summary['name']}, seed {self.summary['seed']}>"

    def _repr_html_(self) -> str:
        return render_run_preview(self)


def _read_table(path: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(path, glob=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise BadInput(f"{path}: cannot be read: {error}") from None
