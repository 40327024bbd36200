"""Example protocols, which the built-in scenarios run."""
