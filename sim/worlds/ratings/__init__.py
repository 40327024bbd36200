"""Worlds in which each peer holds one user's training ratings and predicts the test ratings."""

from whofriends.sim.worlds.ratings.settings import RatingsSettings, SyntheticSettings

__all__ = ["RatingsSettings", "SyntheticSettings"]
