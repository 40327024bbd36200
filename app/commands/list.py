"""`whofriends list`."""

from argparse import ArgumentParser, Namespace

from whofriends.registry import REGISTRY
lazy from whofriends.sim.scenario.catalog import Catalog


def add_arguments(parser: ArgumentParser) -> None:
    """The command has no arguments."""


def run_command(arguments: Namespace) -> int:
    """Print the scenarios and kinds. Then raise `BadInput` if a plugin is unusable."""
    print("Scenarios")
    for name, path in REGISTRY.list_scenarios().items():
        description = path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        print(f"  {name:<18} {description}")
    catalog = Catalog(REGISTRY)
    for family, worlds in catalog.group_worlds_by_family().items():
        print(f"\nWorlds: {', '.join(worlds)}")
        print(f"  protocols  {', '.join([*catalog.load_protocols(family), 'user-defined'])}")
        print(f"  attacks    {', '.join([*catalog.load_attacks(family), 'user-defined'])}")
    print(f"\nEngines: {', '.join(REGISTRY.engines)}")
    if catalog.plugins:
        print("\nPlugins")
    for plugin in catalog.plugins:
        print(f"  {plugin.name:<18} {plugin.category} of {plugin.release}")
    catalog.check_plugins()
    return 0
