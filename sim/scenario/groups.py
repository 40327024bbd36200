"""The `[[group]]` tables: named sets of peers whose settings replace the scenario's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Literal

import numpy as np

from whofriends.peers.api.settings import ProtocolSettings
from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.rng import create_rng
from whofriends.protocol.base.settings import SettingsTable, describe_key
from whofriends.protocol.base.types import Array
from whofriends.sim.faults.churn import ChurnSettings
from whofriends.sim.network.selection import validate_peer_ids
from whofriends.sim.network.settings import Bandwidth, NatSettings, parse_rates

NO_GROUP = -1
_SHARE_TOLERANCE = 1e-9


class GroupNatSettings(NatSettings, frozen=True, kw_only=True):
    share: Annotated[float, describe_key("The fraction of the group behind NAT.", gt=0, le=1)] = 1.0


class GroupSettings(SettingsTable, frozen=True, kw_only=True):
    name: Annotated[str, describe_key("The value of peer.group, and the group's key in results.")]
    share: Annotated[
        Annotated[float, describe_key("A fraction of all peers.", gt=0, le=1)] | None,
        describe_key("The fraction of all peers in the group, selected at random."),
    ] = None
    peers: Annotated[tuple[int, ...] | None, describe_key("Their ids, instead of a share.")] = None
    protocol: Annotated[
        ProtocolSettings | None,
        describe_key("The group's program. Without kind, it changes keys of [protocol]."),
    ] = None
    bandwidth: Annotated[
        Bandwidth | Literal[False] | None,
        describe_key("Replaces network.bandwidth for the group; false is unlimited."),
    ] = None
    churn: Annotated[
        ChurnSettings | Literal[False] | None,
        describe_key("Replaces [churn] for the group; false exempts it."),
    ] = None
    nat: Annotated[
        GroupNatSettings | bool | None,
        describe_key("Replaces network.nat for the group: true is all of it, and false none."),
    ] = None


@contextmanager
def qualify_errors(prefix: str) -> Iterator[None]:
    """Re-raise a `BadSetting` for "protocol" or "churn" with `prefix`, such as "group.0."."""
    try:
        yield
    except BadSetting as error:
        if not prefix or error.key.partition(".")[0] not in ("protocol", "churn"):
            raise
        raise BadSetting(prefix + error.key, error.cause) from error.__cause__


def validate_groups(groups: Sequence[GroupSettings]) -> None:
    """Raise `BadSetting` for invalid names or rates, overlapping ids, or shares above 1."""
    index_by_name: dict[str, int] = {}
    index_by_peer: dict[int, int] = {}
    total_share = 0.0
    for index, group in enumerate(groups):
        key, name = f"group.{index}", group.name
        if not name.strip() or "." in name or not name.isprintable():
            cause = f"must be printable text with no dot, as part of a dotted key; got {name!r}"
            raise BadSetting(f"{key}.name", cause)
        if (other := index_by_name.setdefault(name, index)) != index:
            raise BadSetting(f"{key}.name", f"{name!r} is already the name of group.{other}")
        for peer in group.peers or ():
            if (other := index_by_peer.setdefault(peer, index)) != index:
                cause = f"peer {peer} is already in {groups[other].name!r}; groups cannot overlap"
                raise BadSetting(f"{key}.peers", cause)
        if group.bandwidth is not False:
            parse_rates(group.bandwidth, f"{key}.bandwidth")
        total_share += group.share or 0
        if total_share > 1 + _SHARE_TOLERANCE:
            raise BadSetting(f"{key}.share", f"the shares add up to {total_share:g}, more than 1")


def count_members(groups: Sequence[GroupSettings], population: int) -> list[int]:
    """Return the size of each of `groups`.

    Shares are fractions of all peers, unless they add up to 1: then they divide the peers that no
    group lists. Raise `BadSetting` for an unknown id, or a share that selects no peer or too many.
    """
    counts = [
        len(validate_peer_ids(group.peers or (), population, f"group.{index}.peers"))
        for index, group in enumerate(groups)
    ]
    unlisted_count = population - sum(counts)
    shares = {index: group.share for index, group in enumerate(groups) if group.share}
    is_exhaustive = sum(shares.values()) >= 1 - _SHARE_TOLERANCE
    base_count = unlisted_count if is_exhaustive else population
    start, total_share = 0, 0.0
    for index, share in shares.items():
        total_share += share
        end = round(total_share * base_count)  # cumulative, so that rounding errors do not add up
        if not start < end <= unlisted_count:
            cause = (
                f"{share:g} of {base_count:,} peers selects {end - start:,}; expected at least 1, "
                f"and at most the {unlisted_count - start:,} that are in no other group"
            )
            raise BadSetting(f"group.{index}.share", cause)
        counts[index], start = end - start, end
    return counts


def assign_peers(groups: Sequence[GroupSettings], population: int, seed: int) -> Array:
    """Return each peer's index in `groups`, or `NO_GROUP`. Raise as `count_members` does."""
    counts = count_members(groups, population)
    indices = np.full(population, NO_GROUP, np.int32)
    for index, group in enumerate(groups):
        indices[list(group.peers or ())] = index
    drawn = [
        index for index, group in enumerate(groups) if group.share for _ in range(counts[index])
    ]
    if drawn:
        shuffled = create_rng(seed, "groups").permutation(population)
        indices[shuffled[indices[shuffled] == NO_GROUP][: len(drawn)]] = drawn
    return indices
