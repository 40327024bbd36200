"""Regression tests for protocols: metric bounds, golden digests, invariants and fault search."""

# Lazy, since pytest imports this package in every project that has whofriends installed.
lazy from whofriends.testing.lab import Lab
lazy from whofriends.testing.search import Counterexample, FaultNotInjected
lazy from whofriends.testing.trial import Moment, Trial

__all__ = ["Counterexample", "FaultNotInjected", "Lab", "Moment", "Trial"]
