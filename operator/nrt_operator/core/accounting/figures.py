"""Turns a snapshot into each zone's capacity, allocatable and available."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.core.accounting.estimate import unlisted_holdings
from nrt_operator.core.accounting.holdings import Holding, find_holdings
from nrt_operator.core.accounting.managers import Managers, find_managers
from nrt_operator.core.accounting.memory import held_memory, memory_groups
from nrt_operator.core.accounting.snapshot import Device, Grant, MemoryBlock, NumaNode, Snapshot
from nrt_operator.core.values.names import CPU, MEMORY, is_device


class Figures(NamedTuple):
    """Whole CPUs, bytes or devices."""

    capacity: int
    allocatable: int
    available: int


ByNode = dict[tuple[int, str], Figures]  # By NUMA node and resource


@dataclass(frozen=True)
class Zone:
    node: NumaNode
    resources: Mapping[str, Figures]  # Sorted. Every zone has the same names.
    memory_group: tuple[int, ...]


@dataclass(frozen=True)
class Account:
    zones: Sequence[Zone]
    managers: Managers
    holdings: Sequence[Holding]
    missing_ledgers: Sequence[str]  # The fields of Ledgers that were needed and not there

    @property
    def exact(self) -> bool:
        return not self.missing_ledgers


def account(snapshot: Snapshot) -> Account:
    """Raises KubeletStartingError if the snapshot doesn't tell what is held."""
    managers = find_managers(snapshot)
    holdings = find_holdings(snapshot, managers)
    grants = [grant for holding in holdings for grant in holding.grants.values()]
    blocks = [block for grant in grants for block in grant.memory] if managers.memory else []
    devices = _devices(snapshot, grants)
    figures = _cpus(snapshot, managers.cpu, grants) | _memory(snapshot, managers.memory, blocks) | devices

    ledgers = snapshot.ledgers
    needed = {
        "cpu": (managers.cpu, ledgers.cpu),
        "memory": (managers.memory, ledgers.memory),
        "devices": (bool(devices), ledgers.devices),
    }
    missing = [name for name, (in_use, ledger) in needed.items() if in_use and ledger is None]
    unlisted = unlisted_holdings(snapshot, managers, holdings) if missing else Counter()

    resources, groups = sorted({resource for _, resource in figures}), memory_groups(blocks)
    zones = [
        Zone(
            node,
            {name: _bounded(figures.get((node.id, name)), unlisted[node.id, name]) for name in resources},
            groups.get(node.id, ()),
        )
        for node in snapshot.machine.nodes
    ]
    return Account(zones, managers, holdings, missing)


def _bounded(figures: Figures | None, unlisted: int) -> Figures:
    """The kubelet reads the machine once, so it can offer more than sysfs now shows."""
    capacity, allocatable, available = figures or (0, 0, 0)
    held = allocatable - available + unlisted
    allocatable = max(0, min(capacity, allocatable))
    return Figures(capacity, allocatable, max(0, allocatable - held))


def _cpus(snapshot: Snapshot, managed: bool, grants: Sequence[Grant]) -> ByNode:
    held = frozenset[int]().union(*(grant.cpus for grant in grants)) if managed else frozenset()
    figures = {}
    for node in snapshot.machine.nodes:
        allocatable = node.cpus & snapshot.allocatable.cpus if managed else node.cpus
        figures[node.id, CPU] = Figures(len(node.cpus), len(allocatable), len(allocatable - held))
    return figures


def _memory(snapshot: Snapshot, managed: bool, blocks: Sequence[MemoryBlock]) -> ByNode:
    nodes = snapshot.machine.nodes
    capacity = {(node.id, name): size for node in nodes for name, size in node.memory.items()}
    if managed:
        allocatable = {(id_, name): size for name, size, ids in snapshot.allocatable.memory for id_ in ids}
        can_drift = snapshot.config is None or snapshot.config.topology_policy in ("best-effort", "restricted")
        held = held_memory(blocks, allocatable, snapshot.ledgers.memory, totals_can_drift=can_drift)
    else:
        hugepages = {node.id: sum(node.memory.values()) - node.memory[MEMORY] for node in nodes}
        allocatable = capacity | {(node.id, MEMORY): node.memory[MEMORY] - hugepages[node.id] for node in nodes}
        held = {}
    return {
        key: Figures(capacity.get(key, 0), allocatable.get(key, 0), allocatable.get(key, 0) - held.get(key, 0))
        for key in capacity.keys() | allocatable.keys()
    }


def _devices(snapshot: Snapshot, grants: Sequence[Grant]) -> ByNode:
    healthy = snapshot.allocatable.devices
    held = frozenset[Device]().union(*(grant.devices for grant in grants))
    held_ids, healthy_ids = ({(each.resource, each.id) for each in devices} for devices in (held, healthy))
    unhealthy = {each for each in held if (each.resource, each.id) not in healthy_ids}

    allocatable = Counter((each.node, each.resource) for each in healthy)
    capacity = allocatable + Counter((each.node, each.resource) for each in unhealthy)
    available = Counter((each.node, each.resource) for each in healthy if (each.resource, each.id) not in held_ids)

    # The scheduler doesn't check a resource that no zone lists. That is right for devices without
    # topology, and wrong for those whose plugin is away.
    zoned = {resource for node, resource in capacity if node is not None}
    away = set(filter(is_device, snapshot.last_resources & snapshot.node.resources))
    away -= {resource for _, resource in allocatable}
    keys = [(node.id, resource) for node in snapshot.machine.nodes for resource in zoned | away]
    return {key: Figures(capacity[key], allocatable[key], available[key]) for key in keys}
