"""The `[network]` and `[[partition]]` tables."""

import re
from math import inf
from typing import Annotated, Literal, NamedTuple

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.settings import Duration, SettingsTable, describe_key
from whofriends.sim.network.latency import ConstantLatency, Latency

_RATE_PATTERN = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([kKmMgG]?)((?i:bit/s|bps)|b/s|B/s)\s*")


class BurstSettings(SettingsTable, frozen=True, kw_only=True):
    share: Annotated[
        float, describe_key("The fraction of the time that a link is down.", gt=0, le=1)
    ]
    length: Annotated[Duration, describe_key("The duration of one outage.")]


class NatSettings(SettingsTable, frozen=True, kw_only=True):
    share: Annotated[float, describe_key("The fraction of peers behind NAT.", gt=0, le=1)]
    timeout: Annotated[Duration, describe_key("How long a mapping stays open after a send.")] = (
        Duration(120_000)
    )


class BandwidthSettings(SettingsTable, frozen=True, kw_only=True):
    upload: Annotated[str | None, describe_key('The upload rate, such as "1Mbit/s".')] = None
    download: Annotated[str | None, describe_key('The download rate, such as "64kB/s".')] = None


Bandwidth = str | BandwidthSettings


class LinkRates(NamedTuple):
    """In bytes per millisecond; infinite if unlimited."""

    upload: float
    download: float


def parse_rates(bandwidth: Bandwidth | None, key: str) -> LinkRates:
    """Return the rates of `bandwidth`. Raise BadSetting for `key` if it is malformed."""
    if not isinstance(bandwidth, BandwidthSettings):
        return LinkRates(_parse_rate(bandwidth, key), inf)
    if bandwidth.upload is None and bandwidth.download is None:
        raise BadSetting(key, "needs upload, download or both")
    return LinkRates(
        _parse_rate(bandwidth.upload, f"{key}.upload"),
        _parse_rate(bandwidth.download, f"{key}.download"),
    )


def _parse_rate(text: str | None, key: str) -> float:
    if text is None:
        return inf
    rate = _RATE_PATTERN.fullmatch(text)
    if not rate or not 0 < float(rate[1]) < inf:
        raise BadSetting(key, f'expected a rate such as "1Mbit/s" or "64kB/s", got {text!r}')
    number, prefix, unit = rate.groups()
    per_second = float(number) * 1000 ** " kmg".index(prefix.lower() or " ")
    return per_second / (1000 if unit == "B/s" else 8000)


class NetworkSettings(SettingsTable, frozen=True, kw_only=True):
    latency: Annotated[Latency, describe_key("A message's one-way delay.")] = ConstantLatency()
    loss: Annotated[float, describe_key("The probability that a message is lost.", ge=0, le=1)] = (
        0.0
    )
    burst: Annotated[
        BurstSettings | None, describe_key("Outages in which a link drops every message.")
    ] = None
    duplicate: Annotated[
        float, describe_key("The probability that a message is delivered twice.", ge=0, le=1)
    ] = 0.0
    nat: Annotated[
        NatSettings | None, describe_key("Peers reachable only by those that they have contacted.")
    ] = None
    bandwidth: Annotated[
        Bandwidth | None,
        describe_key('Each peer\'s upload rate, such as "1Mbit/s", or a table of both rates.'),
    ] = None
    ordered: Annotated[
        bool, describe_key("Whether one peer's messages reach another in the order of sending.")
    ] = False

    def validate_keys(self) -> None:
        """Raise BadSetting for a value that the declared types do not exclude."""
        self.latency.validate_keys()
        if self.burst and not self.burst.length:
            raise BadSetting("network.burst.length", "must be at least 1ms")
        parse_rates(self.bandwidth, "network.bandwidth")


Direction = Literal["both", "out", "in"]


class PartitionSettings(SettingsTable, frozen=True, kw_only=True):
    start: Annotated[Duration, describe_key("When the peers are isolated.")] = Duration(0)
    end: Annotated[
        Duration | None, describe_key("When the partition heals. By default, never.")
    ] = None
    share: Annotated[
        Annotated[float, describe_key("A fraction of all peers.", gt=0, lt=1)] | None,
        describe_key("The fraction of peers to isolate, selected at random."),
    ] = None
    peers: Annotated[tuple[int, ...] | None, describe_key("Their ids, instead of a share.")] = None
    direction: Annotated[
        Direction,
        describe_key('Which messages are lost: "out" of the group, "in" to it, or "both".'),
    ] = "both"
