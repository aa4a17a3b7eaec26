"""Benchmarks of Limewood and of peer libraries, measured in the same run. See docs/benchmarks.md."""
