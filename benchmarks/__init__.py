"""Timings of every command. Each module with a `run(bench)` function is an area of `bin/benchmark`."""
