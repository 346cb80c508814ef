"""What a pod's containers want from the managers that one kubelet runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from nrt_operator.core.accounting.pods import Container, ContainerKind, Pod, exclusive_requests
from nrt_operator.core.admission.kubelet import Kubelet
from nrt_operator.core.admission.refusals import NO_SHARED_POOL, RefusedError, UndecidedError
from nrt_operator.core.admission.rules import Rules
from nrt_operator.core.cluster.requests import Amounts, peak, total
from nrt_operator.core.values.names import CPU, MEMORY, is_device, is_memory
from nrt_operator.core.values.quantity import scale_of

WHOLE_POD = "(whole pod)"  # In place of a container's name


class Demand(NamedTuple):
    """What one container gets for itself."""

    container: Container
    amounts: Amounts  # Whole CPUs, bytes and devices


def find_demands(pod: Pod, rules: Rules, kubelet: Kubelet) -> list[Demand]:
    """Lists the demands in the order of admission. Raises UndecidedError if the object leaves out what one needs."""
    demands = []
    for container, requests in _exclusive(pod, rules):
        amounts = {
            name: amount // scale_of(name)
            for name, amount in requests.items()
            if _is_granted_by_zone(name, rules, kubelet)
        }
        if amounts:
            demands.append(Demand(container, amounts))
    return demands


def as_one(demands: list[Demand]) -> dict[str, int]:
    """Gives what the managers report for a pod under the scope `pod`: GetPodTopologyHints of each."""
    containers = [(demand.container.kind, demand.amounts) for demand in demands]
    overlooked = overlooked_memory(containers)
    return {name: amount for name, amount in peak(containers).items() if name not in overlooked}


def overlooked_memory(containers: Sequence[tuple[ContainerKind, Amounts]]) -> set[str]:
    """Names the memory and hugepages that no app container asks for. The scope `pod` picks zones without them.

    See getPodRequestedResources in memorymanager/policy_static.go.
    """
    of_apps = {name for kind, amounts in containers if kind == "app" for name in amounts}
    return {name for _, amounts in containers for name in amounts if is_memory(name)} - of_apps


def _exclusive(pod: Pod, rules: Rules) -> Iterator[tuple[Container, Mapping[str, int]]]:
    if rules.pins_pod_level and rules.pod_scope:
        _require_shared_pool(pod)
        whole = Container(WHOLE_POD, "app", pod.pod_level_requests, guaranteed=True)
        yield whole, exclusive_requests(replace(pod, pod_level_resources=False), whole)
    for container in pod.containers:
        pinned = rules.pins_pod_level and not rules.pod_scope and container.guaranteed
        yield container, exclusive_requests(replace(pod, pod_level_resources=False) if pinned else pod, container)


def _require_shared_pool(pod: Pod) -> None:
    """Checks that something is left to share, as validatePodScopeResources does in the CPU and memory managers."""
    lasting = [container for container in pod.containers if container.kind != "init"]
    taken = total(container.requests for container in lasting if container.guaranteed)
    if not all(container.guaranteed for container in lasting):
        for name in (CPU, MEMORY):
            if taken.get(name, 0) >= pod.pod_level_requests.get(name, 0):
                raise RefusedError(NO_SHARED_POOL, f"its pinned containers leave no {name} for the others")


def _is_granted_by_zone(resource: str, rules: Rules, kubelet: Kubelet) -> bool:
    left_out = resource in kubelet.left_out
    # Without a policy a device's zone doesn't matter, and the node-wide count decides.
    if is_device(resource) and rules.policy == "none" and (left_out or kubelet.has_unplaced(resource)):
        return False
    if left_out and kubelet.pins(resource):
        raise UndecidedError(f"the kubelet pins {resource}, but the object leaves it out")
    return kubelet.pins(resource)
