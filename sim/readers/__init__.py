"""Readers of data files: `tables` parses any source into rows, and `formats` interprets them."""
