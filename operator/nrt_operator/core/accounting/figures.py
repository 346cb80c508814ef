"""Turns a snapshot into each zone's capacity, allocatable and available."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

from nrt_operator.core.accounting.device_set import DeviceSet
from nrt_operator.core.accounting.devices import DeviceCount, DeviceGroup, count_devices
from nrt_operator.core.accounting.estimate import unlisted_holdings
from nrt_operator.core.accounting.holdings import Holding, find_holdings
from nrt_operator.core.accounting.managers import Managers, find_managers
from nrt_operator.core.accounting.memory import held_memory, memory_groups
from nrt_operator.core.accounting.needs import is_covered
from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.pods import PodName
from nrt_operator.core.accounting.snapshot import KubeletConfig, MemoryBlock, NumaNode, Snapshot
from nrt_operator.core.values.names import CPU, MEMORY


class Figures(NamedTuple):
    """One resource in one zone, in whole CPUs, bytes or devices."""

    capacity: int
    allocatable: int
    available: int


ByNode = dict[tuple[int, str], Figures]  # By NUMA node and resource


@dataclass(frozen=True)
class ZoneAccount:
    """A NUMA node and its figures."""

    node: NumaNode
    resources: Mapping[str, Figures]  # Sorted. Every zone has the same names.
    memory_group: tuple[int, ...]


@dataclass(frozen=True)
class Account:
    """What a snapshot comes to: the zones' figures, and who holds the rest."""

    zones: Sequence[ZoneAccount]
    managers: Managers
    holdings: Sequence[Holding]
    missing_ledgers: Sequence[str]  # The fields of Ledgers that were needed and not there
    covered_uids: Sequence[str]  # The pods whose every grant is subtracted
    known_devices: DeviceSet
    device_groups: Mapping[str, Sequence[DeviceGroup]]  # By resource
    in_doubt: Sequence[PodName]  # The pods whose requests count in every zone, since nothing reports their grants
    reserved_siblings: tuple[int, int] | None  # All and free. None if the cores aren't known.

    @property
    def exact(self) -> bool:
        return not (self.missing_ledgers or self.in_doubt)


def account(snapshot: Snapshot, caches: PodCaches | None = None) -> Account:
    """Raises KubeletStartingError if the snapshot doesn't tell what is held."""
    managers, caches, ledgers = find_managers(snapshot), caches or PodCaches(), snapshot.ledgers
    holdings = find_holdings(snapshot, managers, caches)
    grants = [grant for holding in holdings for grant in holding.grants.values()]
    blocks = [block for grant in grants for block in grant.memory] if managers.memory else []
    devices = count_devices(snapshot, (grant.devices for grant in grants), caches)
    cpus = frozenset[int]().union(*(grant.cpus for grant in grants)) if managers.cpu else frozenset()
    figures = (
        _cpus(snapshot, managers.cpu, cpus) | _memory(snapshot, managers.memory, blocks) | _devices(snapshot, devices)
    )

    in_use = {"cpu": managers.cpu, "memory": managers.memory, "devices": bool(devices)}
    missing = [kind for kind, used in in_use.items() if used and kind not in ledgers.readable]
    in_doubt = [holding.key for holding in holdings if holding.in_doubt]
    unlisted = unlisted_holdings(snapshot, managers, holdings, devices) if missing or in_doubt else Counter()

    resources, groups = sorted({resource for _, resource in figures}), memory_groups(blocks, ledgers.memory)
    zones = [
        ZoneAccount(
            node,
            {name: _bounded(figures.get((node.id, name)), unlisted[node.id, name]) for name in resources},
            groups.get(node.id, ()),
        )
        for node in snapshot.machine.nodes
    ]
    device_groups = {
        name: _less_unlisted(count.groups, [unlisted[zone.node.id, name] for zone in zones])
        for name, count in devices.items()
    }
    covered = _covered_uids(holdings, managers, set(devices), set(missing), caches)
    known = DeviceSet.join(part for count in devices.values() for part in count.known.parts)
    siblings = _reserved_siblings(snapshot, cpus)
    return Account(zones, managers, holdings, missing, covered, known, device_groups, in_doubt, siblings)


def _covered_uids(
    holdings: Sequence[Holding], managers: Managers, zoned_devices: Set[str], estimated: Set[str], caches: PodCaches
) -> list[str]:
    live = {
        pod.uid: (pod, holding.grants, managers, zoned_devices, estimated)
        for holding in holdings
        if (pod := holding.pod) and holding.uid == pod.uid and not holding.in_doubt
    }
    return list(compress(live, caches.map(is_covered, live.items())))


def _bounded(figures: Figures | None, unlisted: int) -> Figures:
    """The kubelet reads the machine once, so it can offer more than sysfs now shows."""
    capacity, allocatable, available = figures or (0, 0, 0)
    held = allocatable - available + unlisted
    allocatable = max(0, min(capacity, allocatable))
    return Figures(capacity, allocatable, max(0, allocatable - held))


def _cpus(snapshot: Snapshot, managed: bool, held: Set[int]) -> ByNode:
    figures = {}
    for node in snapshot.machine.nodes:
        allocatable = node.cpus & snapshot.allocatable.cpus if managed else node.cpus
        figures[node.id, CPU] = Figures(len(node.cpus), len(allocatable), len(allocatable - held))
    return figures


def _reserved_siblings(snapshot: Snapshot, held: Set[int]) -> tuple[int, int] | None:
    """Counts the allocatable CPUs that share a core with a reserved one, and those of them that are free.

    Under `full-pcpus-only` the kubelet leaves them out (GetAvailablePhysicalCPUs in cpumanager/policy_static.go).
    """
    cores, allocatable = snapshot.machine.siblings, snapshot.allocatable.cpus
    if cores is None:
        return None
    siblings = allocatable & frozenset[int]().union(*(core for core in cores if not core <= allocatable))
    return len(siblings), len(siblings - held)


def _memory(snapshot: Snapshot, managed: bool, blocks: Sequence[MemoryBlock]) -> ByNode:
    nodes = snapshot.machine.nodes
    capacity = {(node.id, name): size for node in nodes for name, size in node.memory.items()}
    if managed:
        allocatable = {(id_, name): size for name, size, ids in snapshot.allocatable.memory for id_ in ids}
        can_drift = _totals_can_drift(snapshot.config, snapshot.node.kubelet_version)
        held = held_memory(blocks, allocatable, snapshot.ledgers.memory, totals_can_drift=can_drift)
    else:
        hugepages = {node.id: sum(node.memory.values()) - node.memory[MEMORY] for node in nodes}
        allocatable = capacity | {(node.id, MEMORY): node.memory[MEMORY] - hugepages[node.id] for node in nodes}
        held = {}
    return {
        key: Figures(capacity.get(key, 0), allocatable.get(key, 0), allocatable.get(key, 0) - held.get(key, 0))
        for key in capacity.keys() | allocatable.keys()
    }


def _totals_can_drift(config: KubeletConfig | None, version: tuple[int, int] | None) -> bool:
    """Whether a topology hint can put a block on part of a memory group, or across one's edge.

    From 1.32 `restricted` lets that happen only in pod scope, where memory has no say on a pod that fits nowhere.
    See isAffinityViolatingNUMAAllocations in memorymanager/policy_static.go.
    """
    if config is None or config.topology_policy == "best-effort":
        return True
    guarded = config.topology_scope == "container" and config.scope_known and (version or (0, 0)) >= (1, 32)
    return config.topology_policy == "restricted" and not guarded


def _devices(snapshot: Snapshot, devices: Mapping[str, DeviceCount]) -> ByNode:
    return {
        (node.id, resource): Figures(count.present[node.id], count.healthy[node.id], count.free[node.id])
        for node in snapshot.machine.nodes
        for resource, count in devices.items()
    }


def _less_unlisted(groups: list[DeviceGroup], unlisted: Sequence[int]) -> list[DeviceGroup]:
    """`unlisted` is by zone. Those devices may be from any group that is on the zone."""
    if not any(unlisted):
        return groups
    most = [max(unlisted[zone] for zone in group.zones or range(len(unlisted))) for group in groups]
    return [group._replace(free=max(0, group.free - taken)) for group, taken in zip(groups, most, strict=True)]
