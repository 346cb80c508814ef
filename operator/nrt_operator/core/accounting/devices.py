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


def listed_resources(snapshot: Snapshot, held: Set[Device]) -> set[str]:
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


def present_devices(snapshot: Snapshot, held: Set[Device]) -> frozenset[Device]:
    """The healthy devices, and the unhealthy ones that are held."""
    healthy = snapshot.allocatable.devices
    return healthy | _unhealthy(held, healthy)


def known_devices(snapshot: Snapshot, held: Set[Device]) -> frozenset[Device]:
    """Those, and the devices of earlier scans that must have turned unhealthy, since the Node still counts them.

    If the Node counts fewer, some were removed. Nothing tells which, so all of that resource are forgotten.
    """
    present = present_devices(snapshot, held)
    missing = _unhealthy(snapshot.last_devices, present)
    totals = Counter(resource for resource, _ in device_ids((*present, *missing)))
    capacity = snapshot.node.device_capacity
    return present | {device for device in missing if totals[device.resource] <= capacity.get(device.resource, 0)}


def group_devices(
    snapshot: Snapshot, resources: Iterable[str], known: Set[Device], held: Set[Device]
) -> Mapping[str, list[DeviceGroup]]:
    """Topology hints count unhealthy devices too (devicemanager/topology_hints.go, generateDeviceTopologyHints)."""
    zone_of = snapshot.machine.zone_of_node
    zones: dict[DeviceId, list[int]] = defaultdict(list)
    for resource, id_, node in known:
        zones[resource, id_] += [zone_of[node]] if node in zone_of else []
    members: dict[str, dict[tuple[int, ...], set[DeviceId]]] = {name: defaultdict(set) for name in resources}
    for device, indexes in zones.items():
        if device[0] in members:
            members[device[0]][tuple(sorted(indexes))].add(device)

    healthy = device_ids(snapshot.allocatable.devices)
    free = healthy - device_ids(held)
    groups = {}
    for resource, by_zones in members.items():
        seen = [DeviceGroup(at, len(ids), len(ids & healthy), len(ids & free)) for at, ids in sorted(by_zones.items())]
        unseen = snapshot.node.device_capacity.get(resource, 0) - sum(group.known for group in seen)
        groups[resource] = [*seen, DeviceGroup(None, unseen, 0, 0)] if unseen > 0 else seen
    return groups


def device_ids(devices: Iterable[Device]) -> set[DeviceId]:
    return {(device.resource, device.id) for device in devices}


def _unhealthy(devices: Set[Device], healthy: Set[Device]) -> set[Device]:
    others = devices - healthy
    healthy_ids = device_ids(healthy) if others else set()
    return {device for device in others if (device.resource, device.id) not in healthy_ids}
