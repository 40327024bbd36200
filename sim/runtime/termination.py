"""When a run ends."""

from collections.abc import Callable, Iterable

from whofriends.protocol.base.errors import RunFailed
from whofriends.sim.tracebacks import format_time, format_waits

MAX_OPEN_RUN_MS = 30 * 86_400_000

type Waits = Iterable[tuple[int, str]]  # (peer, what its awaited program waits for)


class TerminationRule:
    """A run lasts its duration. An open run has none, and lasts until its awaited programs end."""

    def __init__(self, duration_ms: int | None) -> None:
        self.is_open_run = duration_ms is None
        self.last_tick_ms = MAX_OPEN_RUN_MS if duration_ms is None else duration_ms
        self._hold_count = 0

    @property
    def depends_on_programs(self) -> bool:
        """Whether the run would end if its awaited programs did."""
        return self.is_open_run and not self._hold_count

    def hold_open(self) -> Callable[[], None]:
        """Keep an open run from ending until the returned function is called."""
        self._hold_count += 1
        return self._release_hold

    def check_deadlock(self, now_ms: int, list_waits: Callable[[], Waits]) -> None:
        """Raise RunFailed if the run waits for programs. Call it when nothing is due."""
        if self.depends_on_programs and (waits := format_waits(list_waits())):
            raise RunFailed(f"deadlock at {format_time(now_ms)}: nothing is due, and\n{waits}")

    def get_end_time(
        self, now_ms: int, is_any_online: bool, list_waits: Callable[[], Waits]
    ) -> int:
        """Return when a run ends in which nothing more is due up to `last_tick_ms`."""
        if not self.is_open_run:
            return self.last_tick_ms
        if is_any_online:
            cause = "peers still run after 30 simulated days: set a duration"
            raise RunFailed(f"{cause}\n{format_waits(list_waits())}".rstrip())
        return now_ms

    def _release_hold(self) -> None:
        self._hold_count -= 1


def describe_idle_end(waits: Waits) -> list[str]:
    """Return the summary's note for a run that ended with nothing due, if programs still wait."""
    lines = format_waits(waits)
    return [f"The run ended with every peer idle:\n{lines}"] if lines else []
