"""A sweep's notices and progress bar, on standard error."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn


class SweepProgress:
    """With `is_enabled` None, the bar shows in terminals and notebooks. False hides notices too."""

    def __init__(self, is_enabled: bool | None) -> None:
        self._has_notices = is_enabled is not False
        is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._has_bar = is_interactive if is_enabled is None else is_enabled

    def print_notice(self, text: str) -> None:
        """Print `text` above the bar."""
        if self._has_notices:
            print(text, file=sys.stderr)

    @contextmanager
    def show_bar(self, cached_count: int, total_count: int) -> Iterator[Callable[[bool], None]]:
        """Show the bar, and yield the function that counts a run, given whether it failed."""
        if not self._has_bar:
            yield lambda has_failed: None
            return
        with Progress(
            BarColumn(),
            TextColumn("{task.completed:,} of {task.total:,} runs{task.description}"),
            TimeRemainingColumn(),
            # Rich's own notebook output needs ipywidgets.
            console=Console(stderr=True, force_terminal=True, force_jupyter=False),
            refresh_per_second=4,
            speed_estimate_period=math.inf,  # a run may take longer than the default 30 s
            transient=True,
            redirect_stdout=False,
        ) as bar:
            task_id = bar.add_task("", completed=cached_count, total=total_count)
            failure_count = 0

            def count_run(has_failed: bool) -> None:
                nonlocal failure_count
                failure_count += has_failed
                suffix = f", {failure_count:,} failed" if failure_count else ""
                bar.update(task_id, advance=1, description=suffix)

            yield count_run
