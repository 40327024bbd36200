"""Attacks on the ratings protocol."""
