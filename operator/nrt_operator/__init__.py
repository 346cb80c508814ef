"""Tells topology-aware schedulers what is free in each NUMA zone of each node.

`nrt_operator.api` is the supported Python interface. Every other module is internal.
"""

__version__ = "0.3.0"  # After a change, `make chart` copies it into the chart.
