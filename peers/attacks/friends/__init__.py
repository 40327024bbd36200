"""Attacks on the friends protocols, in worlds where peers have initial sets."""
