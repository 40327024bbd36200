"""The build hook for `pip install -e`.

The checkout's top-level directories install as one package. Type checkers cannot follow an import
hook, so an editable install gets a directory of symbolic links with the installed layout.
"""

import shutil
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class EditableLayoutHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            return
        root, target_config = Path(self.root), self.build_config.target_config
        link_directory = root / target_config["dev-mode-dirs"][0]
        shutil.rmtree(link_directory, ignore_errors=True)
        for source, destination in target_config["sources"].items():
            link = link_directory / destination
            if link.parent != link_directory:
                link.symlink_to(root / source, target_is_directory=True)
                continue
            link.mkdir(parents=True)
            for entry in (root / source).iterdir():
                (link / entry.name).symlink_to(entry, entry.is_dir())
