"""Benchmarks that time whole commands side by side. Run `python -m benchmarks`."""
