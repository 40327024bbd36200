"""Golden digests, one file per digest so that parallel tests never write the same file."""

import json
import shlex
from pathlib import Path
from typing import Any

from whofriends.protocol.base.errors import BadInput
from whofriends.sim.results.atomic import write_atomically


class GoldenStore:
    """The golden digests of one test.

    `updated_paths` is None unless digests are being recorded. It then collects the files that
    this pytest session has written, which later runs, on other engines, must match.
    """

    def __init__(
        self,
        directory: Path,
        test_name: str,
        rerun_command: list[str],
        updated_paths: set[Path] | None,
    ) -> None:
        self._directory = directory
        self._test_name = test_name
        self._update_command = shlex.join([*rerun_command, "--whofriends-update"])
        self._updated_paths = updated_paths

    def find_mismatch(self, metrics: dict[str, Any], name: str | None) -> str | None:
        """Return a failure message, or None if `metrics["digest"]` equals the recorded digest.

        Raises BadInput if `name` is not an identifier, apart from hyphens.
        """
        if name is not None and not name.replace("-", "_").isidentifier():
            raise BadInput(f"a golden digest's name must be an identifier, got {name!r}")
        path = self._directory / f"{self._test_name}{f'.{name}' if name else ''}.json"
        if self._updated_paths is not None and path not in self._updated_paths:
            self._updated_paths.add(path)
            self._directory.mkdir(parents=True, exist_ok=True)
            write_atomically(path, json.dumps(metrics, indent=2).encode() + b"\n")
        try:
            expected = json.loads(path.read_bytes())
            if expected["digest"] == metrics["digest"]:
                return None
        except FileNotFoundError:
            return f"there is no golden digest in {path}\nTo record it: {self._update_command}"
        except ValueError, KeyError, TypeError:
            return f"{path} is corrupt\nTo record it again: {self._update_command}"
        changes = "".join(
            f"\n  {key}: {expected.get(key)} -> {value}"
            for key, value in metrics.items()
            if expected.get(key) != value
        )
        if self._updated_paths is not None:
            return f"two runs that share {path} differ:{changes}\nPass a name to expect_golden."
        advice = f"If that is intended: {self._update_command}"
        return f"the outputs differ from {path}:{changes}\n{advice}"
