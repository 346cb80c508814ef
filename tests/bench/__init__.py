"""Benchmarks on the lab. They are scripts, not tests: `make bench` runs them."""
