"""All that a coordinator can do to a run. Fields are plain data, so a worker can do the same.

The tags and the order of the fields are part of the wire format.
"""

from typing import Any, get_args

import msgspec

from whofriends.sim.network.settings import Direction


class StartPeers(msgspec.Struct, frozen=True, tag="start"):
    """Start a new incarnation of each peer."""

    peers: list[int]
    is_awaited: bool  # whether a run without a duration waits for the honest peers' programs


class StopPeers(msgspec.Struct, frozen=True, tag="stop"):
    peers: list[int]
    is_graceful: bool
    keeps_state: bool


class ActivateAttack(msgspec.Struct, frozen=True, tag="turn"):
    index: int


class AddAttack(msgspec.Struct, frozen=True, tag="recruit"):
    """Returns the attack's index."""

    table: dict[str, Any]  # the keys of a `[[byzantine]]` table


class PlanChurn(msgspec.Struct, frozen=True, tag="plan_churn"):
    """Returns a note for the summary, or None."""

    horizon_ms: int


class OverrideLiveness(msgspec.Struct, frozen=True, tag="hold"):
    """Change the plan only. `StartPeers` or `StopPeers` follows."""

    peers: list[int]
    is_online: bool
    start_ms: int
    end_ms: int


class AddPartition(msgspec.Struct, frozen=True, tag="partition"):
    """Returns the partition's index."""

    peers: list[int]
    start_ms: int
    end_ms: int
    direction: Direction


class RepairPartition(msgspec.Struct, frozen=True, tag="repair"):
    index: int


class SetNetwork(msgspec.Struct, frozen=True, tag="set_network"):
    keys: dict[str, Any]


class SetNoise(msgspec.Struct, frozen=True, tag="set_noise"):
    keys: dict[str, Any]


# These change when messages that are already in flight are delivered.
PlanCommand = PlanChurn | OverrideLiveness | AddPartition | RepairPartition
# These change the setup, and no engine's own state.
SetupCommand = PlanCommand | AddAttack | SetNetwork | SetNoise
Command = StartPeers | StopPeers | ActivateAttack | SetupCommand
COMMAND_TYPES = {command.__struct_config__.tag: command for command in get_args(Command)}
