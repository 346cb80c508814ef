"""Finds out whether the kubelet releases what ended pods held.

It purges them before each admission, and CPUs every 10 s, but only once all its pod sources are ready
(removeStaleState in cpumanager/cpu_manager.go and memorymanager/memory_manager.go). A `staticPodPath` that it can't
read is never ready. Sources that are ready stay so until it restarts.
"""

from nrt_operator.core.accounting.snapshot import Ledgers


def shows_a_purge(earlier: Ledgers, later: Ledgers) -> bool:
    """Whether a pod has left a state file between two readings, which only a purge makes it do."""
    before = earlier.readable
    return any(
        kind in before and not before[kind].pods.keys() <= ledger.pods.keys() for kind, ledger in later.readable.items()
    )
