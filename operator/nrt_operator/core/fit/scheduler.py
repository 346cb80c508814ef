"""The filter of the NodeResourceTopologyMatch plugin, which differs from the kubelet in what it compares."""

from collections.abc import Iterator, Sequence

from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.cluster.requests import Amounts, CountedPod, largest, total
from nrt_operator.core.cluster.topology import Topology
from nrt_operator.core.cluster.wording import format_amount
from nrt_operator.core.values.names import CPU, is_device, is_memory
from nrt_operator.core.values.quantity import MILLI


def filter_objection(counted: CountedPod, topology: Topology | None) -> str | None:
    """Why the plugin would reject the node, if it would."""
    if not (topology and topology.config and topology.config.topology_policy == SINGLE_NUMA_NODE):
        return None
    zones = [{name: each.available for name, each in zone.resources.items()} for zone in topology.zones]
    for who, requests, stays in _steps(counted, topology.config.topology_scope):
        compared = {}
        for name, amount in requests.items():
            native = name == CPU or is_memory(name)
            if amount and native and not topology.lists(name):
                return f"no zone lists {name}, so the topology plugin rejects every pod that requests it"
            if amount and topology.lists(name) and (counted.pod.guaranteed or not native):
                compared[name] = amount
        zone = next((each for each in zones if all(each.get(name, 0) >= compared[name] for name in compared)), None)
        if zone is None and compared:
            return f"the topology plugin finds no zone for {who}{_overreach(counted, compared, zones, topology)}"
        if zone and stays:
            zone.update({name: zone[name] - amount for name, amount in compared.items()})
    return None


def _steps(counted: CountedPod, scope: str) -> Iterator[tuple[str, Amounts, bool]]:
    """The plugin takes a sidecar for an init container, and so doesn't subtract it."""
    containers = counted.pod.containers
    if scope == "pod":
        apps = total(each.requests for each in containers if each.kind == "app")
        most = largest([apps, *(each.requests for each in containers if each.kind != "app")])
        yield "the pod", total([most, counted.overhead]), False
    else:
        for each in containers:
            yield f"container {each.name}", each.requests, each.kind == "app"


def _overreach(counted: CountedPod, compared: Amounts, zones: Sequence[Amounts], topology: Topology) -> str:
    """Names what the plugin wants in one zone though the kubelet doesn't pin it."""
    pod = counted.pod
    fractional = any(each.requests.get(CPU, 0) % MILLI for each in pod.containers)
    for name, amount in compared.items():
        unpinned = not topology.pins(name) or pod.pod_level_resources or (name == CPU and fractional)
        most = max(zone.get(name, 0) for zone in zones)
        if unpinned and not is_device(name) and amount > most:
            return (
                f": it wants {name} {format_amount(name, amount)} in one zone, where the most is "
                f"{format_amount(name, most)}, though the kubelet would not pin all of that"
            )
    return ""
