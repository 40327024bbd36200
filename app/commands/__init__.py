"""A module for each sub-command, with `add_arguments(parser)` and `run_command(arguments)`."""
