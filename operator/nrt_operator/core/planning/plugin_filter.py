"""The filter of the NodeResourceTopologyMatch plugin, which differs from the kubelet in what it compares.

Follows filter.go, pluginhelpers.go and nodeconfig/topologymanager.go in scheduler-plugins' pkg/noderesourcetopology.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE, TOPOLOGY_POLICIES
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.requests import Amounts, CountedPod, largest, total
from nrt_operator.core.topology.reading import SCOPES, Topology
from nrt_operator.core.values.names import CPU, MEMORY, TOPOLOGY_POLICY, TOPOLOGY_SCOPE, is_device, is_memory
from nrt_operator.core.values.quantity import MILLI
from nrt_operator.core.values.wording import format_amount

_ZONE_NAME = re.compile(r"node-(\d{1,9})", re.ASCII)
_HIGHEST_ZONE = 63
_LEGACY_FILTERS = ("SingleNUMANodePodLevel", "SingleNUMANodeContainerLevel")
_STORAGE = ("ephemeral-storage", "storage")


def filter_objection(
    counted: CountedPod, topology: Topology | None, node: ClusterNode, available: Mapping[str, Sequence[int]]
) -> str | None:
    """Tells why the plugin would reject the node, if it would. `available` replaces figures of the object, by zone."""
    if topology is None or not (scope := _filtered_scope(topology)) or _is_passed_unseen(counted):
        return None
    zones = _zones(topology, available)
    for who, requests, stays in _steps(counted, scope):
        wanted, compared = [], {}
        for name, amount in requests.items():
            if not amount:
                continue
            if name not in node.allocatable:
                return f"the Node has no {name}, so the topology plugin rejects every pod that requests it"
            if any(name in zone for zone in zones):
                wanted.append(name)
                if counted.pod.guaranteed or not (name == CPU or is_memory(name)):
                    compared[name] = amount
            elif not is_device(name) and name not in _STORAGE:
                return f"no zone lists {name}, so the topology plugin rejects every pod that requests it"
        suitable = (zone for zone in zones if all(zone.get(name, -1) >= compared.get(name, 0) for name in wanted))
        if (zone := next(suitable, None)) is None and wanted:
            return f"the topology plugin finds no zone for {who}{_overreach(counted, compared, zones, topology)}"
        if zone and stays:
            zone.update({name: zone[name] - amount for name, amount in compared.items()})
    return None


def _filtered_scope(topology: Topology) -> str | None:
    """Gives the scope by which the plugin filters the node, if it does. Attributes override the deprecated field."""
    policy, scope = topology.attributes.get(TOPOLOGY_POLICY), topology.attributes.get(TOPOLOGY_SCOPE)
    if not (policy == SINGLE_NUMA_NODE if policy in TOPOLOGY_POLICIES else topology.legacy_policy in _LEGACY_FILTERS):
        return None
    return scope if scope in SCOPES else "pod" if topology.legacy_policy.endswith("PodLevel") else "container"


def _is_passed_unseen(counted: CountedPod) -> bool:
    """Whether the pod is BestEffort and has no devices, which the plugin lets through."""
    pod = counted.pod
    requests = (request for container in pod.containers for request in container.requests.items())
    return not pod.pod_level_resources and not any(
        is_device(name) or (amount and name in (CPU, MEMORY)) for name, amount in requests
    )


def _zones(topology: Topology, available: Mapping[str, Sequence[int]]) -> list[dict[str, int]]:
    """What is available in each zone that the plugin keeps."""
    return [
        {
            name: available[name][position] if name in available else figures.available
            for name, figures in zone.resources.items()
        }
        for position, zone in enumerate(topology.zones)
        if (number := _ZONE_NAME.fullmatch(zone.name)) and int(number[1]) <= _HIGHEST_ZONE
    ]


def _steps(counted: CountedPod, scope: str) -> Iterator[tuple[str, Amounts, bool]]:
    """Lists what the plugin compares in turn, and whether it then subtracts it. It takes a sidecar for an init."""
    containers = counted.pod.containers
    if scope == "pod":
        apps = total(container.requests for container in containers if container.kind == "app")
        most = largest([apps, *(container.requests for container in containers if container.kind != "app")])
        yield "the pod", total([most, counted.overhead]), False
    else:
        for container in containers:
            yield f"container {container.name}", container.requests, container.kind == "app"


def _overreach(counted: CountedPod, compared: Amounts, zones: Sequence[Amounts], topology: Topology) -> str:
    """Names what the plugin wants in one zone though the kubelet doesn't pin it."""
    pod = counted.pod
    fractional = any(container.requests.get(CPU, 0) % MILLI for container in pod.containers)
    for name, amount in compared.items():
        unpinned = not topology.pins(name) or pod.pod_level_resources or (name == CPU and fractional)
        most = max(zone.get(name, 0) for zone in zones)
        if unpinned and not is_device(name) and amount > most:
            return (
                f": it wants {name} {format_amount(name, amount)} in one zone, where the most is "
                f"{format_amount(name, most)}, though the kubelet would not pin all of that"
            )
    return ""
