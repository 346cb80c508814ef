"""Finds which of the kubelet's resource managers are on, from what it does and not from its config."""

from typing import NamedTuple

from nrt_operator.core.accounting.snapshot import KubeletConfig, Ledger, Snapshot
from nrt_operator.core.values.errors import KubeletStartingError


class Managers(NamedTuple):
    """Whether the CPU manager and the memory manager pin anything."""

    cpu: bool
    memory: bool

    def agree_with(self, config: KubeletConfig) -> bool:
        return self == (config.pins_cpus, config.pins_memory)


def find_managers(snapshot: Snapshot) -> Managers:
    allocatable, ledgers, config = snapshot.allocatable, snapshot.ledgers, snapshot.config or KubeletConfig()
    # A kubelet lists no pod before its managers have started.
    started = bool(snapshot.listed)
    # It can wait for its container runtime for any length of time, and then omits pods that it has admitted.
    may_be_starting = snapshot.kubelet_just_started or any(pod.admitted and not pod.finished for pod in snapshot.pods)

    def is_on(name: str, offers_something: bool, ledger: Ledger | None, configured: bool) -> bool:
        if offers_something:
            return True
        # An empty answer comes both from a manager that is off and from one that has yet to start.
        expected = ledger.enabled if ledger else configured or may_be_starting
        if expected and not started:
            raise KubeletStartingError(f"waiting for the kubelet's {name} manager to start")
        return bool(ledger and ledger.enabled)

    return Managers(
        cpu=is_on("CPU", bool(allocatable.cpus), ledgers.cpu, config.pins_cpus),
        memory=is_on("memory", bool(allocatable.memory), ledgers.memory, config.pins_memory),
    )
