"""Counts the devices of device plugins, by the set of NUMA nodes that each is on."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import filterfalse
from typing import NamedTuple

from nrt_operator.core.accounting.device_set import DeviceIds, DeviceSet, unpack_all
from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.snapshot import Snapshot
from nrt_operator.core.values.grouping import group_by
from nrt_operator.core.values.names import is_device

_Nodes = frozenset[int | None]


class DeviceGroup(NamedTuple):
    """The devices of one resource that are on the same zones."""

    zones: tuple[int, ...] | None  # Indexes. Empty without topology, and None if the agent never saw the devices.
    known: int  # Healthy or not
    healthy: int
    free: int


class DeviceCount(NamedTuple):
    """The devices of one resource."""

    known: DeviceSet  # With the unhealthy ones that earlier scans saw
    groups: list[DeviceGroup]
    # By NUMA node. A device on several counts in each.
    present: Counter[int | None]  # With the unhealthy ones that are held
    healthy: Counter[int | None]
    free: Counter[int | None]


def count_devices(snapshot: Snapshot, granted: Iterable[DeviceSet], caches: PodCaches) -> dict[str, DeviceCount]:
    """Counts the device resources that the zones list. One whose devices and holders are as before isn't counted again.

    The scheduler doesn't check a resource that no zone lists. That is right for devices without topology and for
    those that DRA now serves, and wrong for those whose plugin is away.
    """
    node, healthy = snapshot.node, snapshot.allocatable.devices
    held = [part for devices in granted for part in devices.parts]
    # The Node goes on offering a plugin's devices until its next status, which takes up to 10 s.
    expected = snapshot.last_resources | (snapshot.plugin_resources - node.exhausted_devices)
    away = set(filter(is_device, expected & node.resources)) - healthy.resources
    moved_to_dra = (snapshot.dra_resources & node.exhausted_devices) - healthy.resources
    zoned = healthy.zoned_resources | {part.resource for part in held if part.node is not None}
    resources = sorted((zoned | away) - moved_to_dra)

    def arguments(name: str) -> tuple[list[DeviceIds], list[DeviceIds], list[DeviceIds], int, Mapping[int | None, int]]:
        offered, taken, remembered = (
            [part for part in parts if part.resource == name]
            for parts in (healthy.parts, held, snapshot.last_devices.parts)
        )
        return offered, taken, remembered, node.device_capacity.get(name, 0), snapshot.machine.zone_of_node

    counts = zip(resources, caches.map(_count, ((name, arguments(name)) for name in resources)), strict=True)
    # A plugin may have come back without topology, while the grants still have it.
    return {name: count for name, count in counts if name in away or count.present.keys() - {None}}


def _count(
    offered: Sequence[DeviceIds],
    held: Sequence[DeviceIds],
    remembered: Sequence[DeviceIds],
    capacity: int,
    zone_of: Mapping[int | None, int],
) -> DeviceCount:
    """Topology hints count unhealthy devices too (devicemanager/topology_hints.go, generateDeviceTopologyHints)."""
    healthy_ids = _by_nodes(offered)
    held_unhealthy = _without(held, healthy_ids.values())
    unhealthy_ids = _by_nodes(held_unhealthy.parts)
    missing = _without(set(remembered) - set(offered), [*healthy_ids.values(), *unhealthy_ids.values()])
    healthy = _sizes(healthy_ids)
    present = healthy + _sizes(unhealthy_ids)
    for ids in healthy_ids.values():
        ids.difference_update(unpack_all(held))
    free = _sizes(healthy_ids)
    del healthy_ids, unhealthy_ids  # They are large, and what follows may unpack as many again.

    # A device of an earlier scan that is missing now has turned unhealthy, if the Node still counts it. If the Node
    # counts fewer, some were removed. Nothing tells which, so all that are missing are forgotten.
    known = present + _sizes(_by_nodes(missing.parts))
    if known.total() > capacity:
        known, missing = present, DeviceSet()

    by_zones = group_by(known, lambda nodes: tuple(sorted(zone_of[node] for node in nodes if node in zone_of)))
    groups = [
        DeviceGroup(zones, *(sum(sizes[nodes] for nodes in places) for sizes in (known, healthy, free)))
        for zones, places in sorted(by_zones.items())
    ]
    if capacity > known.total():
        groups.append(DeviceGroup(None, capacity - known.total(), 0, 0))
    devices = DeviceSet.join([*offered, *held_unhealthy.parts, *missing.parts])
    return DeviceCount(devices, groups, _by_node(present), _by_node(healthy), _by_node(free))


def _by_nodes(parts: Iterable[DeviceIds]) -> dict[_Nodes, set[str]]:
    """Sorts ids by the set of NUMA nodes that each is on. There must be one part at most for each node."""
    found: dict[_Nodes, set[str]] = {}
    for part in parts:
        ids = set(part.unpack())
        for nodes, earlier in list(found.items()):
            if both := earlier & ids:
                earlier.difference_update(both)
                ids -= both
                found[nodes | {part.node}] = both
        found[frozenset([part.node])] = ids
    return found


def _without(parts: Iterable[DeviceIds], excluded: Iterable[Set[str]]) -> DeviceSet:
    def rest(part: DeviceIds) -> DeviceIds:
        ids = part.unpack()
        for others in excluded:
            ids = filterfalse(others.__contains__, ids)
        return DeviceIds.pack(part.resource, part.node, ids)

    return DeviceSet.join(map(rest, parts))


def _sizes(ids: Mapping[_Nodes, Set[str]]) -> Counter[_Nodes]:
    return Counter({nodes: len(members) for nodes, members in ids.items() if members})


def _by_node(sizes: Mapping[_Nodes, int]) -> Counter[int | None]:
    totals: Counter[int | None] = Counter()
    for nodes, size in sizes.items():
        totals.update(dict.fromkeys(nodes, size))
    return totals
