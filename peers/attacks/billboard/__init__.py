"""Attacks on the billboard protocols."""
