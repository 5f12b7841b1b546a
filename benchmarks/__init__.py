"""Timings. Run `python -m benchmarks`; docs/speed.md holds the results."""
