"""What a pod needs from the resource managers that are on, and whether it has all been granted."""

from collections.abc import Iterator, Set

from nrt_operator.core.accounting.managers import Managers
from nrt_operator.core.accounting.pods import Container, Pod
from nrt_operator.core.accounting.snapshot import NOTHING, POD_LEVEL, Grant, Grants
from nrt_operator.core.values.names import CPU, MEMORY, is_memory


def pinned_amounts(pod: Pod, container: Container, managers: Managers, zoned_devices: Set[str]) -> dict[str, int]:
    """Whole CPUs, bytes and devices, by resource.

    See guaranteedCPUs in cpumanager/policy_static.go and Allocate in memorymanager/policy_static.go. By default
    both skip a pod with pod-level resources.
    """
    pinned = pod.guaranteed and not pod.pod_level_resources
    amounts = {
        name: amount
        for name, amount in container.requests.items()
        if amount and (name in zoned_devices or (pinned and managers.memory and is_memory(name)))
    }
    if pinned and managers.cpu and container.whole_cpus:
        amounts[CPU] = container.whole_cpus
    return amounts


def ledger_of(resource: str) -> str:
    """The field of Ledgers that records the resource."""
    return CPU if resource == CPU else MEMORY if is_memory(resource) else "devices"


def is_covered(pod: Pod, grants: Grants, managers: Managers, zoned_devices: Set[str], estimated: Set[str]) -> bool:
    """Whether the pod needs something, and the figures subtract all of it. `estimated` names the missing ledgers."""
    granted = list(_granted(pod, grants, managers, zoned_devices, estimated))
    if pod.admitted and not pod.static and (granted or any(grant.cpus for grant in grants.values())):
        return True  # Its admission is over. Its spec may since have changed, by a resize that the kubelet turned down.
    if pod.pod_level_resources and any(grant.cpus or grant.memory for grant in grants.values()):
        # The pod-level managers are on. Memory is granted last: to the pool, or else to each Guaranteed container.
        pinned = [container.name for container in pod.containers if container.guaranteed and container.kind != "init"]
        holders = [POD_LEVEL] if POD_LEVEL in grants else pinned
        granted.append(not managers.memory or all(grants.get(name, NOTHING).memory for name in holders))
    return bool(granted) and all(granted)


def _granted(
    pod: Pod, grants: Grants, managers: Managers, zoned_devices: Set[str], estimated: Set[str]
) -> Iterator[bool]:
    for container in pod.containers:
        grant = grants.get(container.name, NOTHING)
        for resource in pinned_amounts(pod, container, managers, zoned_devices):
            # An init container's memory is released early. The containers after it show that it was granted.
            implied = container.kind == "init" and (is_memory(resource) or ledger_of(resource) in estimated)
            yield implied or _includes(grant, resource)


def _includes(grant: Grant, resource: str) -> bool:
    if resource == CPU:
        return bool(grant.cpus)
    return any(part.resource == resource for part in (grant.memory if is_memory(resource) else grant.devices.parts))
