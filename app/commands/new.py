"""`whofriends new`."""

import re
import shlex
import sys
from argparse import ArgumentParser, Namespace
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

lazy from jinja2 import Template

from whofriends.protocol.base.errors import BadInput
lazy from whofriends.sim.results.atomic import write_atomically
lazy from whofriends.sim.results.storage import convert_write_errors, lock_output_directory

_FILE_NAMES_BY_TEMPLATE = {
    "protocol.py.jinja": "{name}.py",
    "scenario.toml.jinja": "{name}.toml",
    "test.py.jinja": "test_{name}.py",
}
_MAX_NAME_LENGTH = 60


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument(
        "name", metavar="NAME", help="the directory to create, which also names the files"
    )


def run_command(arguments: Namespace) -> int:
    """Create the project. Raise `BadInput` unless its directory is new or empty."""
    path = Path(arguments.name)
    name = _derive_module_name(path)
    # These files are the user's to edit, so they are not recorded in a manifest.
    with lock_output_directory(path) as directory, convert_write_errors(path):
        if not directory.is_empty:
            raise BadInput(f"{path}: exists already; choose another name")
        for template_name, file_name in _FILE_NAMES_BY_TEMPLATE.items():
            template = files("whofriends.templates").joinpath(template_name).read_text("utf-8")
            text = Template(template, keep_trailing_newline=True).render(name=name)
            write_atomically(path / file_name.format(name=name), text.encode())
    quoted_scenario, quoted_path = shlex.quote(str(path / f"{name}.toml")), shlex.quote(str(path))
    print(
        f"Created {quoted_path}, with a protocol ({name}.py), a scenario and a test. Try:\n\n"
        f"  whofriends run {quoted_scenario}\n"
        f"  whofriends sweep {quoted_scenario} --vary network.loss=0,0.2,0.4\n"
        f"  pytest {quoted_path}    # needs: pip install pytest"
    )
    return 0


def _derive_module_name(path: Path) -> str:
    name = re.sub(r"[-. ]", "_", path.name)
    if not name.isidentifier() or not name[0].isalpha() or len(name) > _MAX_NAME_LENGTH:
        raise BadInput(
            f"{str(path)!r}: expected a letter and then up to {_MAX_NAME_LENGTH - 1} letters, "
            "digits, - or _, such as my-gossip"
        )
    # pytest puts the test's directory first on `sys.path`, where random.py would shadow Python's.
    is_reserved = name in ("conftest", "pyproject", *sys.modules) or name.startswith("test_")
    return f"my_{name}" if is_reserved or getattr(find_spec(name), "origin", None) else name
