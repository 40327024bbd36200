"""The `[churn]` table, and the schedule of joins and departures that it defines."""

from typing import Annotated, Literal, NamedTuple

import numpy as np

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.ragged import concatenate_ranges
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.settings import DataSource, Duration, SettingsTable, describe_key
from whofriends.protocol.base.types import NEVER, Array
from whofriends.sim.faults.intervals import MAX_TRANSITIONS, sample_transitions
from whofriends.sim.faults.lifetimes import Lifetime
from whofriends.sim.network.liveness import LivenessOverride, Transitions
from whofriends.sim.network.selection import select_peers
from whofriends.sim.readers.options import TableOptions
lazy from whofriends.sim.readers.formats.sessions import read_sessions


class FlashCrowd(SettingsTable, frozen=True, kw_only=True):
    start: Annotated[Duration, describe_key("When the peers join. They are offline until then.")]
    share: Annotated[float, describe_key("The fraction of the peers that join.", gt=0, le=1)]


class MassFailure(SettingsTable, frozen=True, kw_only=True):
    start: Annotated[Duration, describe_key("When the peers crash.")]
    share: Annotated[float, describe_key("The fraction of the peers that crash.", gt=0, le=1)]
    end: Annotated[Duration | None, describe_key("When they recover. By default, never.")] = None


class ChurnSettings(SettingsTable, frozen=True, kw_only=True):
    uptime: Annotated[Lifetime | None, describe_key("The distribution of session lengths.")] = None
    downtime: Annotated[
        Lifetime | None, describe_key("The distribution of downtimes. Without it, no peer rejoins.")
    ] = None
    trace: Annotated[
        DataSource | None, describe_key("Recorded sessions, as a table or .avt, instead of uptime.")
    ] = None
    columns: Annotated[TableOptions | None, describe_key("How to parse trace.")] = None
    flash_crowd: Annotated[FlashCrowd | None, describe_key("Many peers joining at once.")] = None
    mass_failure: Annotated[MassFailure | None, describe_key("Many peers crashing at once.")] = None
    leave: Annotated[
        Literal["crash", "graceful"],
        describe_key("Whether a departing peer runs its on_leave handlers."),
    ] = "crash"
    rejoin: Annotated[
        Literal["fresh", "with-state"],
        describe_key("Whether a peer keeps its memory, publications and output while it is down."),
    ] = "fresh"

    def validate_keys(self, has_script: bool) -> None:
        """Raise `BadSetting` for keys that conflict or have no effect."""
        if self.trace and self.uptime:
            raise BadSetting("churn.trace", "set trace or uptime, not both")
        if self.columns and not self.trace:
            raise BadSetting("churn.columns", "has no effect without churn.trace")
        if self.downtime and not self.uptime:
            raise BadSetting("churn.downtime", "has no effect without churn.uptime")
        for key, distribution in (("uptime", self.uptime), ("downtime", self.downtime)):
            if distribution and not distribution.mean:
                raise BadSetting(f"churn.{key}.mean", "must be at least 1ms")
        failure = self.mass_failure
        if failure and failure.end is not None and failure.end <= failure.start:
            raise BadSetting("churn.mass_failure.end", f"must be after start, {failure.start}")
        if self.flash_crowd and not self.flash_crowd.start:
            raise BadSetting("churn.flash_crowd.start", "must be after the start of the run, 0s")
        if self.leave == "graceful" and not (self.uptime or self.trace):
            raise BadSetting("churn.leave", "has no effect without churn.uptime or churn.trace")
        can_rejoin = self.downtime or self.trace or (failure and failure.end) or has_script
        if self.rejoin == "with-state" and not can_rejoin:
            raise BadSetting("churn.rejoin", "has no effect, since no peer ever rejoins")


class ChurnProcess(NamedTuple):
    """A churn table, applied to the peers in the mask `is_affected`.

    Sessions are sampled for all `candidates`, so that exempting one changes no other's schedule.
    """

    settings: ChurnSettings
    key_prefix: str  # "" or "group.0."
    seed: int
    candidates: PeerIds
    is_affected: Array

    def build_flash_crowd_override(self) -> LivenessOverride | None:
        """Return the override that keeps the flash crowd offline until it joins, if any."""
        if not (crowd := self.settings.flash_crowd):
            return None
        return LivenessOverride(
            self._select_peers(crowd.share, "crowd"), False, 0, int(crowd.start)
        )

    def build_mass_failure_override(self) -> LivenessOverride | None:
        """Return the override that keeps the peers of the mass failure offline, if any."""
        if not (failure := self.settings.mass_failure):
            return None
        peers = self._select_peers(failure.share, "failure")
        return LivenessOverride(peers, False, int(failure.start), int(failure.end or NEVER))

    def plan_transitions(self, names: Array, horizon_ms: int) -> tuple[Transitions, str | None]:
        """Return the transitions of `uptime` or `trace` up to `horizon_ms`, and any warning.

        A longer horizon only appends to them. `names` has the name of every peer of the run.
        """
        churn, warning = self.settings, None
        if churn.trace:
            candidate_names = list(map(str, names[self.candidates]))
            plan, warning = replay_trace(churn.trace, candidate_names, self.seed, churn.columns)
        else:
            assert churn.uptime
            plan = sample_transitions(
                churn.uptime, churn.downtime, len(self.candidates), self.seed, horizon_ms
            )
        peers = self.candidates[plan.peers]
        is_kept = self.is_affected[peers]
        return Transitions(
            peers[is_kept], plan.times[is_kept]
        ), warning and self.key_prefix + warning

    def _select_peers(self, share: float, purpose: str) -> PeerIds:
        shuffled = self.candidates[create_rng(self.seed, purpose).permutation(len(self.candidates))]
        return select_peers(share, shuffled[self.is_affected[shuffled]])


def replay_trace(
    trace: DataSource, names: list[str], seed: int, options: TableOptions | None
) -> tuple[Transitions, str | None]:
    """Return the transitions that `trace` defines for the peers with `names`, and any warning.

    If every host in the trace is named after a peer, only those peers churn. Otherwise each peer
    replays a random host. Raises `BadInput` if the trace is invalid or too large.
    """
    hosts, host_indices, up_ms, down_ms = read_sessions(trace, options)
    peer_by_name = {name: peer for peer, name in enumerate(names)}
    unknown_host = next((name for name in hosts if name not in peer_by_name), None)
    if unknown_host is None:
        peers = np.array([peer_by_name[name] for name in hosts], ID_DTYPE)
        assigned_hosts, warning = np.arange(len(hosts)), None
    else:
        peers = np.arange(len(names), dtype=ID_DTYPE)
        permutation = create_rng(seed, "hosts").permutation(max(len(names), len(hosts)))
        assigned_hosts = permutation[: len(names)] % len(hosts)
        warning = (
            f"churn.trace: no peer is named {unknown_host!r}, so its {len(hosts):,} hosts were "
            "assigned to all peers at random."
        )
    offsets = host_indices.searchsorted(np.arange(len(hosts) + 1))
    session_counts = np.diff(offsets)[assigned_hosts]
    if 2 * session_counts.sum() > MAX_TRANSITIONS:
        cause = f"peers would join or leave more than {MAX_TRANSITIONS:,} times"
        raise BadSetting("churn.trace", cause)
    rows = concatenate_ranges(offsets[assigned_hosts], session_counts)
    session_peers, up_ms, down_ms = np.repeat(peers, session_counts), up_ms[rows], down_ms[rows]
    initially_down = np.setdiff1d(peers, session_peers[up_ms == 0])
    is_join, is_departure = up_ms > 0, down_ms < NEVER
    transitions = Transitions(
        np.concatenate([initially_down, session_peers[is_join], session_peers[is_departure]]),
        np.concatenate(
            [np.zeros(len(initially_down), np.int64), up_ms[is_join], down_ms[is_departure]]
        ),
    )
    return transitions, warning
