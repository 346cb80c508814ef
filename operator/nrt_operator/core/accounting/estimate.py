"""Without a state file, a cautious bound on what init containers keep, from their pod's spec."""

from collections import Counter
from collections.abc import Iterable, Sequence

from nrt_operator.core.accounting.holdings import Holding
from nrt_operator.core.accounting.managers import Managers
from nrt_operator.core.accounting.pods import Container, Pod
from nrt_operator.core.accounting.snapshot import NOTHING, SINGLE_NUMA_NODE, Grant, Machine, Snapshot
from nrt_operator.core.values.names import CPU, is_device, is_memory


def unlisted_holdings(snapshot: Snapshot, managers: Managers, holdings: Iterable[Holding]) -> Counter[tuple[int, str]]:
    """The most that init containers can hold beyond what is listed, by NUMA node and resource."""
    ledgers = snapshot.ledgers
    kept: Counter[tuple[int, str]] = Counter()
    for holding in holdings:
        if (pod := holding.pod) is None:
            continue
        for position, container in enumerate(pod.containers):
            if container.kind != "init":
                continue
            amounts = {}
            # Later containers may reuse an init container's CPUs, but need not. Its memory is
            # released early, but taken again for good when the kubelet restarts.
            if pod.guaranteed and managers.cpu and not ledgers.cpu:
                amounts[CPU] = container.whole_cpus
            if pod.guaranteed and managers.memory and not ledgers.memory:
                amounts |= {name: size for name, size in container.requests.items() if is_memory(name)}
            if not ledgers.devices:
                amounts |= {name: _surplus(pod, position, name) for name in container.requests if is_device(name)}
            for resource, amount in amounts.items():
                for node in _possible_nodes(snapshot, holding, pod.containers[position + 1 :], resource):
                    kept[node, resource] += amount
    return kept


def _surplus(pod: Pod, position: int, resource: str) -> int:
    """Devices are reused first, so an init container keeps what later containers don't take over."""
    taken_over = sum(each.requests.get(resource, 0) for each in pod.containers[position:] if each.kind != "init")
    return max(0, pod.containers[position].requests[resource] - taken_over)


def _possible_nodes(snapshot: Snapshot, holding: Holding, later: Sequence[Container], resource: str) -> Iterable[int]:
    """Under single-numa-node, the next container to get the same resource must use the same node."""
    machine, config = snapshot.machine, snapshot.config
    if config and config.topology_policy == SINGLE_NUMA_NODE and not is_memory(resource):
        for container in later:
            if nodes := _nodes_of(holding.grants.get(container.name, NOTHING), resource, machine):
                return _with_shared_devices(nodes, resource, snapshot.allocatable)
    return [node.id for node in machine.nodes]


def _with_shared_devices(nodes: set[int], resource: str, allocatable: Grant) -> set[int]:
    """A device taken from one of those nodes is also gone from every other node that it is on."""
    devices = [each for each in allocatable.devices if each.resource == resource]
    reachable = {each.id for each in devices if each.node in nodes}
    return nodes | {each.node for each in devices if each.id in reachable and each.node is not None}


def _nodes_of(grant: Grant, resource: str, machine: Machine) -> set[int]:
    if resource == CPU:
        return {machine.node_of_cpu[cpu] for cpu in grant.cpus if cpu in machine.node_of_cpu}
    return {each.node for each in grant.devices if each.resource == resource and each.node is not None}
