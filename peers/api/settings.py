"""The `[protocol]` table: the keys and methods that all protocols share."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Self

from whofriends.peers.api.peer import Program
from whofriends.protocol.base.settings import Duration, SettingsTable, describe_key


class RunContext(NamedTuple):
    """The public parameters of a run, from which a protocol creates its program."""

    known: Any  # `peer.known`, whose type depends on the world
    population: int
    duration_ms: int | None


class ProtocolSettings(SettingsTable, frozen=True, kw_only=True):
    timeout: Annotated[
        Duration,
        describe_key(
            "The timeout of a request. By default, the larger of 1 s and twice the 99th "
            "percentile of the latency.",
            extra_json_schema={"default": None},  # the loader replaces the value below
        ),
    ] = Duration(1000)
    retries: Annotated[
        int, describe_key("How often a request is resent to peers that time out.", ge=0, le=100)
    ] = 2

    def validate_keys(self, duration_ms: int | None) -> None:
        """Raise `BadSetting` for keys that conflict or have no effect, without reading data."""

    @abstractmethod
    def create_program(self, context: RunContext) -> Program:
        """Return the `async def` that each honest peer runs."""

    def tune_parameters(self, run_trial: Callable[[Self], dict[str, Any]]) -> Self:
        """Return these settings with unset hyperparameters chosen; the result stores them.

        `run_trial(settings)` runs on the world's validation split, and returns the summary.
        """
        return self

    def compute_expected_accuracy(self, context: RunContext) -> dict[str, dict[str, float]]:
        """Return the closed-form accuracy without faults, by stage; "final" is the output."""
        return {}

    def estimate_bytes_per_peer(self, population: int, set_size: float) -> float:
        """Return an estimate of one peer's memory, excluding the world's."""
        return 0.0

    def estimate_fan_out(self, population: int, set_size: float) -> float:
        """Return an estimate of the most messages that one peer has in flight."""
        return set_size
