"""Worlds of friend sets, in which the probability of a link falls with distance (eq. 1)."""
