"""Parsing of a `[[group]]` table, whose protocol inherits keys of `[protocol]`."""

from collections.abc import Callable, Mapping

import msgspec

from whofriends.peers.api.settings import ProtocolSettings
from whofriends.protocol.base.errors import BadSetting
from whofriends.sim.faults.churn import ChurnSettings
from whofriends.sim.network.settings import BandwidthSettings
from whofriends.sim.scenario.groups import GroupNatSettings, GroupSettings
from whofriends.sim.scenario.keys import normalize_key, normalize_table
from whofriends.sim.scenario.parser import SettingsParser

# The parser matches the keys of a table only if its type is not in a union with scalars.
_TABLE_TYPES: dict[str, type[msgspec.Struct]] = {
    "churn": ChurnSettings,
    "nat": GroupNatSettings,
    "bandwidth": BandwidthSettings,
}


def parse_group(
    table: object,
    key: str,
    parser: SettingsParser,
    base_protocol: Mapping[str, object],
    parse_protocol: Callable[[object, str], ProtocolSettings],
) -> tuple[GroupSettings, bool]:
    """Return the group at `key`, and whether its protocol states a timeout.

    `base_protocol` is the resolved `[protocol]` table. A protocol with a kind inherits its
    timeout and retries, and one without inherits all its keys. Raise `BadSetting` if invalid.
    """
    values = normalize_table(table, key)
    for name, table_type in _TABLE_TYPES.items():
        if isinstance(values.get(name), Mapping):
            values[name] = parser.parse_table(table_type, values[name], f"{key}.{name}")
    for name, expected in (("churn", "a table"), ("bandwidth", "a rate, a table")):
        if values.get(name) is True or (name == "churn" and isinstance(values.get(name), str)):
            raise BadSetting(f"{key}.{name}", f"expected {expected} or false, got {values[name]!r}")
    protocol = values.pop("protocol", None)
    group = parser.parse_table(GroupSettings, values, key)
    if protocol is None:
        return group, False
    protocol_key = f"{key}.protocol"
    is_table = isinstance(protocol, Mapping)
    stated = normalize_table(protocol, protocol_key) if is_table else {"kind": protocol}
    inherited = {
        normalize_key(name): value
        for name, value in base_protocol.items()
        if "kind" not in stated or name in ProtocolSettings.__struct_fields__
    }
    settings = parse_protocol(inherited | stated, protocol_key)
    return msgspec.structs.replace(group, protocol=settings), "timeout" in stated
