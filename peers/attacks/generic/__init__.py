"""Attacks that apply to every protocol."""
