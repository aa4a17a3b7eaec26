"""Execution infrastructure: caching, threads, JIT compilation, progress reporting and Dask."""
