"""Execution of a scenario's script, at the start of the ticks at which it wakes."""

from collections.abc import Awaitable, Callable

from whofriends.peers.api.livelock import LivelockError
from whofriends.protocol.base.errors import BadSetting
from whofriends.sim.coordinator.script_api import Coordinator
from whofriends.sim.runtime.interfaces import Engine
from whofriends.sim.tracebacks import format_time, format_user_line, wrap_error

_MAX_WAITS_PER_TICK = 100_000


class ScriptRunner:
    def __init__(
        self,
        script: Callable[[Coordinator], Awaitable[object]],
        coordinator: Coordinator,
        engine: Engine,
    ) -> None:
        async def run_script() -> None:
            await script(coordinator)

        self.is_running = True
        self._coroutine, self._engine = run_script(), engine

    def resume_script(self) -> None:
        now_ms = self._engine.now
        try:
            self._engine.schedule_at(self._run_until_sleep(now_ms), self.resume_script)
        except StopIteration:
            self.is_running = False
        except BadSetting as error:
            key = f"{error.key}, as the script sets it at {format_time(now_ms)}"
            raise BadSetting(key, f"{error.cause}\n{format_user_line(error)}") from None
        except BaseException as error:
            raise wrap_error("the script", now_ms, error)  # noqa: B904  (it sets the cause)

    def _run_until_sleep(self, now_ms: int) -> int:
        """Return the later time at which the script wakes."""
        for _ in range(_MAX_WAITS_PER_TICK):
            wake_ms = self._coroutine.send(None)
            if not isinstance(wake_ms, int):
                raise self._throw_error(
                    TypeError("a script can await only run.sleep and run.sleep_until")
                )
            if wake_ms > now_ms:
                return wake_ms
        raise self._throw_error(LivelockError("this loop never advances the simulated clock"))

    def _throw_error(self, error: BaseException) -> BaseException:
        """Raise `error` inside the script, so that its traceback has the user's line."""
        self._coroutine.throw(error)
        return error
