"""A world with no ground truth, for protocols that are scored by the scenario's own function."""

from typing import Annotated

from whofriends.protocol.base.settings import describe_key
from whofriends.sim.worlds.base import World, WorldSettings
from whofriends.sim.worlds.links import LinkWorld
from whofriends.sim.worlds.noise import NoiseSettings


class PlainSettings(WorldSettings, frozen=True, kw_only=True):
    peers: Annotated[int, describe_key("The number of peers.", ge=2, lt=2**31)]
    outputs_are_links: Annotated[
        bool,
        describe_key("Whether each output is a list of peer ids: that peer's overlay links."),
    ] = False

    def estimate_size(self) -> tuple[int, float, float]:
        return self.peers, 0.0, 0.0

    def build_world(self, seed: int, noise: NoiseSettings) -> World:
        return LinkWorld(self.peers, seed, noise, has_links=self.outputs_are_links)
