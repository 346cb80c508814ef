"""Cautious bounds, from pods' specs, on what they hold beyond what is reported."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from nrt_operator.core.accounting.devices import DeviceCount
from nrt_operator.core.accounting.holdings import Holding
from nrt_operator.core.accounting.managers import Managers
from nrt_operator.core.accounting.needs import pinned_amounts
from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.accounting.snapshot import NOTHING, POD_LEVEL, SINGLE_NUMA_NODE, Grant, Grants, Machine, Snapshot
from nrt_operator.core.values.names import CPU, is_device, is_memory
from nrt_operator.core.values.quantity import MILLI

_ANY_NODE = frozenset[int]()

_Bound = tuple[str, int, frozenset[int]]  # A resource, an amount, and the NUMA nodes that it may be on


def unlisted_holdings(
    snapshot: Snapshot, managers: Managers, holdings: Iterable[Holding], devices: Mapping[str, DeviceCount]
) -> Counter[tuple[int, str]]:
    """The most that can be held beyond what is reported, by NUMA node and resource."""
    shared = _nodes_that_share_devices(devices, snapshot.machine)
    zoned = snapshot.allocatable.devices.zoned_resources
    totals: Counter[tuple[str, frozenset[int]]] = Counter()
    for holding in holdings:
        for resource, amount, nodes in _bounds(snapshot, managers, zoned, holding):
            totals[resource, nodes] += amount
    listed = snapshot.last_resources | snapshot.allocatable.devices.resources
    listed |= {CPU, *(block.resource for block in snapshot.allocatable.memory)}
    kept: Counter[tuple[int, str]] = Counter()
    for (resource, nodes), amount in totals.items():
        if resource in listed:
            reached = nodes.union(*(shared.get((resource, node), ()) for node in nodes))
            for node in reached or [node.id for node in snapshot.machine.nodes]:
                kept[node, resource] += amount
    return kept


def _bounds(snapshot: Snapshot, managers: Managers, zoned_devices: set[str], holding: Holding) -> Iterator[_Bound]:
    if (pod := holding.pod) is None:
        return
    if holding.in_doubt:
        for container in pod.containers:
            for resource, amount in pinned_amounts(pod, container, managers, zoned_devices).items():
                yield resource, amount, _ANY_NODE
        return
    if any(container.kind == "init" for container in pod.containers):
        yield from _init_containers(snapshot, managers, pod, holding.grants)
    if pod.pod_level_requests:
        yield from _pool(snapshot, managers, pod, holding.grants)


def _init_containers(snapshot: Snapshot, managers: Managers, pod: Pod, grants: Grants) -> Iterator[_Bound]:
    """Later containers may reuse an init container's CPUs, but need not. They do reuse its devices first.

    Its memory is released early, but taken again for good when the kubelet restarts.
    """
    ledgers, config = snapshot.ledgers, snapshot.config
    # Under single-numa-node, the next container to get the same CPUs or devices must be on the same node.
    aligned = config is not None and config.topology_policy == SINGLE_NUMA_NODE
    next_nodes: dict[str, frozenset[int]] = {}
    taken_over: Counter[str] = Counter()
    for container in reversed(pod.containers):
        if container.kind != "init":
            taken_over.update(container.requests)
        else:
            for name, amount in container.requests.items():
                if name == CPU and pod.guaranteed and managers.cpu and not ledgers.cpu:
                    yield name, container.whole_cpus, next_nodes.get(name, _ANY_NODE)
                elif is_memory(name) and pod.guaranteed and managers.memory and not ledgers.memory:
                    yield name, amount, _ANY_NODE
                elif is_device(name) and not ledgers.devices:
                    yield name, max(0, amount - taken_over[name]), next_nodes.get(name, _ANY_NODE)
        if aligned:
            next_nodes |= _nodes_by_resource(grants.get(container.name, NOTHING), snapshot.machine)


def _pool(snapshot: Snapshot, managers: Managers, pod: Pod, grants: Grants) -> Iterator[_Bound]:
    """Kubelet 1.36 doesn't list a pod-level pool, so the part that no container has would seem free."""
    ledgers, pool = snapshot.ledgers, grants.get(POD_LEVEL, NOTHING)
    cpus = frozenset[int]().union(*(grant.cpus for grant in grants.values()))
    memory: Counter[str] = Counter()
    for block in (block for grant in grants.values() for block in grant.memory):
        memory[block.resource] += block.size
    if not (cpus or memory):  # The pod-level managers are off.
        return
    for name, amount in pod.pod_level_requests.items():
        if name == CPU and managers.cpu and not (ledgers.cpu or pool.cpus):
            yield name, max(0, amount // MILLI - len(cpus)), _ANY_NODE
        elif is_memory(name) and managers.memory and not (ledgers.memory or pool.memory):
            yield name, max(0, amount - memory[name]), _ANY_NODE


def _nodes_by_resource(grant: Grant, machine: Machine) -> dict[str, frozenset[int]]:
    nodes: dict[str, set[int]] = defaultdict(set)
    for cpu in grant.cpus & machine.node_of_cpu.keys():
        nodes[CPU].add(machine.node_of_cpu[cpu])
    for part in grant.devices.parts:
        if part.node is not None:
            nodes[part.resource].add(part.node)
    return {resource: frozenset(ids) for resource, ids in nodes.items()}


def _nodes_that_share_devices(
    devices: Mapping[str, DeviceCount], machine: Machine
) -> Mapping[tuple[str, int], set[int]]:
    """By resource and NUMA node. A device taken from one node is also gone from every other node that it is on."""
    shared: dict[tuple[str, int], set[int]] = defaultdict(set)
    for resource, count in devices.items():
        for group in count.groups:
            nodes = {machine.nodes[zone].id for zone in group.zones or () if group.healthy}
            for node in nodes:
                shared[resource, node] |= nodes
    return shared
