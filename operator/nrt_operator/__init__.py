"""Tells topology-aware schedulers what is free in each NUMA zone of each node."""

__version__ = "0.1.0"
