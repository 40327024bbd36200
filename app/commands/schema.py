"""`whofriends schema`."""

import json
import sys
from argparse import ArgumentParser, Namespace

lazy from whofriends.registry import REGISTRY
lazy from whofriends.schema.json_schema import build_json_schema
lazy from whofriends.schema.reference import render_reference


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("--markdown", action="store_true", help="print the reference page instead")


def run_command(arguments: Namespace) -> int:
    """Print the JSON Schema or the reference page, and return the exit status."""
    if arguments.markdown:
        sys.stdout.write(render_reference(REGISTRY))
    else:
        print(json.dumps(build_json_schema(REGISTRY), indent=2))
    return 0
