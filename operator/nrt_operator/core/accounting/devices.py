"""Counts the devices of device plugins, by the set of NUMA nodes that each is on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from nrt_operator.core.accounting.snapshot import Device, Snapshot
from nrt_operator.core.values.names import is_device

DeviceId = tuple[str, str]  # Resource and id


class DeviceGroup(NamedTuple):
    """The devices of one resource that are on the same zones."""

    zones: tuple[int, ...] | None  # Indexes. Empty without topology, and None if the agent never saw the devices.
    known: int  # Healthy or not
    healthy: int
    free: int


class DeviceCounts(NamedTuple):
    """The devices of the resources that the zones list. Each set includes the next."""

    known: frozenset[Device]  # With the unhealthy ones that earlier scans saw
    present: frozenset[Device]  # With the unhealthy ones that are held
    healthy: frozenset[Device]
    free: frozenset[Device]
    groups: Mapping[str, list[DeviceGroup]]  # For each of those resources


def count_devices(snapshot: Snapshot, granted: Set[Device]) -> DeviceCounts:
    resources = _listed_resources(snapshot, granted)
    # Plugins without topology, such as KubeVirt's, offer thousands of devices. They need no counting.
    healthy = frozenset(device for device in snapshot.allocatable.devices if device.resource in resources)
    held = {device for device in granted if device.resource in resources}
    present = healthy | _unhealthy(held, healthy)
    held_ids = _ids(held)
    free = frozenset(device for device in healthy if (device.resource, device.id) not in held_ids)
    known = _with_remembered(snapshot, present, resources)
    return DeviceCounts(known, present, healthy, free, _groups(snapshot, resources, known, _ids(healthy), _ids(free)))


def _listed_resources(snapshot: Snapshot, held: Set[Device]) -> set[str]:
    """The device resources that the zones list.

    The scheduler doesn't check a resource that no zone lists. That is right for devices without topology and for
    those that DRA now serves, and wrong for those whose plugin is away.
    """
    healthy = snapshot.allocatable.devices
    offered = {device.resource for device in healthy}
    zoned = {device.resource for device in (*healthy, *_unhealthy(held, healthy)) if device.node is not None}
    away = set(filter(is_device, snapshot.last_resources & snapshot.node.resources)) - offered
    moved_to_dra = (snapshot.dra_resources & snapshot.node.exhausted_devices) - offered
    return (zoned | away) - moved_to_dra


def _with_remembered(snapshot: Snapshot, present: frozenset[Device], resources: Set[str]) -> frozenset[Device]:
    """A device of an earlier scan that is missing now has turned unhealthy, if the Node still counts it.

    If the Node counts fewer, some were removed. Nothing tells which, so all of that resource are forgotten.
    """
    missing = {device for device in _unhealthy(snapshot.last_devices, present) if device.resource in resources}
    if not missing:
        return present
    totals, capacity = Counter(resource for resource, _ in _ids(present | missing)), snapshot.node.device_capacity
    return present | {device for device in missing if totals[device.resource] <= capacity.get(device.resource, 0)}


def _groups(
    snapshot: Snapshot, resources: Set[str], known: Set[Device], healthy: Set[DeviceId], free: Set[DeviceId]
) -> Mapping[str, list[DeviceGroup]]:
    """Topology hints count unhealthy devices too (devicemanager/topology_hints.go, generateDeviceTopologyHints)."""
    zone_of = snapshot.machine.zone_of_node
    zones: dict[DeviceId, list[int]] = defaultdict(list)
    for resource, id_, node in known:
        zones[resource, id_] += [zone_of[node]] if node in zone_of else []
    members: dict[str, dict[tuple[int, ...], set[DeviceId]]] = {name: defaultdict(set) for name in resources}
    for device, indexes in zones.items():
        members[device[0]][tuple(sorted(indexes))].add(device)
    groups = {}
    for resource, by_zones in members.items():
        seen = [DeviceGroup(at, len(ids), len(ids & healthy), len(ids & free)) for at, ids in sorted(by_zones.items())]
        unseen = snapshot.node.device_capacity.get(resource, 0) - sum(group.known for group in seen)
        groups[resource] = [*seen, DeviceGroup(None, unseen, 0, 0)] if unseen > 0 else seen
    return groups


def _ids(devices: Iterable[Device]) -> set[DeviceId]:
    return {(device.resource, device.id) for device in devices}


def _unhealthy(devices: Set[Device], healthy: Set[Device]) -> set[Device]:
    others = devices - healthy
    healthy_ids = _ids(healthy) if others else set()
    return {device for device in others if (device.resource, device.id) not in healthy_ids}
