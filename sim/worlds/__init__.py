"""Worlds: the ground truth that peers try to learn, and the scoring of their outputs."""
