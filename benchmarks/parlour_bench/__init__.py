"""Benchmarks for `parlour bench`. The site benchmarks run real processes on loopback, in a temporary home."""
