"""The `[noise]` table: errors in what peers observe. Each world supports a subset of the keys."""

from typing import Annotated

from whofriends.protocol.base.settings import SettingsTable, describe_key


class NoiseSettings(SettingsTable, frozen=True, kw_only=True):
    false_positive: Annotated[
        float,
        describe_key("The probability that a poll reports a non-friend as similar.", ge=0, le=1),
    ] = 0.0
    false_negative: Annotated[
        float,
        describe_key("The probability that a poll reports a friend as dissimilar.", ge=0, le=1),
    ] = 0.0
    ratings: Annotated[
        float,
        describe_key("The standard deviation of noise added to training ratings.", ge=0, le=1e6),
    ] = 0.0
    probes: Annotated[
        float, describe_key("The probability that a probe returns the wrong grade.", ge=0, le=1)
    ] = 0.0

    def get_active_keys(self) -> list[str]:
        """Return the keys whose value is not 0."""
        return [name for name in self.__struct_fields__ if getattr(self, name)]
