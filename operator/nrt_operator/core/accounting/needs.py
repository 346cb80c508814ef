"""What a pod needs from the resource managers that are on, and whether it has all been granted."""

from collections.abc import Iterator, Set

from nrt_operator.core.accounting.managers import Managers
from nrt_operator.core.accounting.pods import Container, Pod, exclusive_requests
from nrt_operator.core.accounting.snapshot import NOTHING, POD_LEVEL, Grant, Grants
from nrt_operator.core.values.names import CPU, MEMORY, is_device, is_memory
from nrt_operator.core.values.quantity import scale_of


def pinned_amounts(pod: Pod, container: Container, managers: Managers, zoned_devices: Set[str]) -> dict[str, int]:
    """Gives the whole CPUs, bytes and devices that the managers which are on set aside for the container."""
    return {
        name: amount // scale_of(name)
        for name, amount in exclusive_requests(pod, container).items()
        if amount and (name in zoned_devices if is_device(name) else managers.cpu if name == CPU else managers.memory)
    }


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
