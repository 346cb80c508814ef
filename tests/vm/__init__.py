"""Runs the chart's real containers on a real NUMA kernel, in QEMU: `make test-vm`."""
