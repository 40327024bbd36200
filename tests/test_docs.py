"""Runs the manual's examples, each page from top to bottom in its own directory.

A block whose first line is `# name.py` or `# name.toml` is saved under that name. Python is run,
and a saved scenario is loaded; other TOML may be a fragment, and must match the schema. Of `sh`
blocks, the lines that start with `whofriends` or `cd` are run, and `pytest` on a page's own tests.
"""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

import jsonschema
import pytest

from whofriends.cli import main
from whofriends.registry import REGISTRY
from whofriends.schema.json_schema import build_json_schema
from whofriends.sim.scenario.loader import load_scenario

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path, str(tmp_path)])
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__file__", "")).startswith(str(tmp_path)):
            del sys.modules[name]


def run_command(line):
    tokens = shlex.split(line, comments=True)
    match tokens:
        case ["whofriends", *arguments]:
            is_redirected = arguments[-2:-1] == [">"]
            with open(tokens[-1], "w") if is_redirected else nullcontext(sys.stdout) as output:  # noqa: SIM117
                with redirect_stdout(output):
                    assert main(arguments[:-2] if is_redirected else arguments) == 0, line
        case ["cd", directory] if os.path.isdir(directory):
            os.chdir(directory)
        case ["pytest", *_] if any(Path().rglob("test_*.py")):
            subprocess.run([sys.executable, "-m", *tokens], check=True)


def run_page(text, label):
    namespace, scenario_paths = {"__name__": "__main__"}, []
    for block in CODE_BLOCK.finditer(text):
        language, code = block.groups()
        file_header = re.match(r"# ([\w-]+\.(?:py|toml))\n", code)
        if file_header:
            Path(file_header[1]).write_text(code, "utf-8")
        if language == "python":
            # Padded, so that a traceback shows the page's own line numbers.
            padded = "\n" * text.count("\n", 0, block.start(2)) + code
            exec(
                compile(padded, label, "exec"), {"__name__": "saved"} if file_header else namespace
            )
        elif language == "toml" and file_header:
            scenario_paths.append(Path(file_header[1]).absolute())
        elif language == "toml":
            jsonschema.validate(tomllib.loads(code), build_json_schema(REGISTRY) | {"required": []})
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                run_command(line)
    for path in scenario_paths:
        load_scenario(path, {}, REGISTRY)


@pytest.mark.slow
@parametrize_pages
def test_examples_run(page, working_directory):
    run_page(page.read_text("utf-8"), str(page))


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("python\n1 / 0", ZeroDivisionError),
        ("toml\n[network]\nlos = 0.1", jsonschema.ValidationError),
        ("toml\n# mine.toml\nseed = 1", ValueError),
        ("sh\nwhofriends run \\\n  absent.toml", AssertionError),
    ],
)
def test_broken_example_fails(block, error, working_directory):
    with pytest.raises(error):
        run_page(f"```{block}\n```", "page")


@parametrize_pages
def test_link_targets_and_anchors_exist(page):
    prose = CODE_BLOCK.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in slugs
