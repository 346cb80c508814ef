"""A node as it would be without some of its pods, and the fewest pods that must go for another to fit."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from nrt_operator.core.accounting.figures import Figures
from nrt_operator.core.accounting.memory import split_in_order
from nrt_operator.core.admission.refusals import UndecidedError
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.occupancy import RESERVED, Occupancy, Share, find_occupancy
from nrt_operator.core.cluster.requests import CountedPod, exclusive_requests
from nrt_operator.core.cluster.schedulers import SchedulerKind
from nrt_operator.core.planning.verdict import judge
from nrt_operator.core.topology.devices import DeviceGroup
from nrt_operator.core.topology.reading import Topology, Zone, held
from nrt_operator.core.values import names
from nrt_operator.core.values.quantity import MILLI

MAX_TRIES = 300  # For one node, beyond those that find a first answer

_Place = tuple[int, ...]  # A device's zones, by position


class Victims(NamedTuple):
    """Pods whose removal lets another fit."""

    names: Sequence[str]  # `namespace/name`
    fewest: bool  # False if the search stopped early. Even then, none of them can be spared.


def without_pods(node: ClusterNode, topology: Topology, names: Collection[str]) -> tuple[ClusterNode, Topology]:
    """The node once the pods, each `namespace/name`, have gone. Raises UndecidedError if their holdings aren't known.

    The holders annotation is left as it was, so name all the pods in one call.
    """
    return _Holdings(node, topology).without(names)


def emptied(node: ClusterNode, topology: Topology | None) -> tuple[ClusterNode, Topology | None]:
    """The node with no pod at all."""
    node = replace(node, pods=(), all_pods_known=True, dra=node.dra and node.dra.emptied())
    if topology is None:
        return node, None
    zones = tuple(
        _ungrouped(replace(zone, resources={name: _refilled(figures) for name, figures in zone.resources.items()}))
        for zone in topology.zones
    )
    devices = {
        name: [group._replace(free=group.healthy) for group in groups] for name, groups in topology.devices.items()
    }
    return node, replace(topology, zones=zones, devices=devices, annotations={})


def fewest_victims(
    pod: CountedPod,
    node: ClusterNode,
    topology: Topology,
    candidates: Sequence[str],
    *,
    gone: Collection[str] = (),
    scheduler: SchedulerKind = "extender",
    copies: int = 1,
) -> Victims | None:
    """None if removing them all isn't known to be enough. Between equal answers, earlier candidates are taken.

    `gone` has pods that leave in any case, and `copies` says how many like `pod` must fit. Raises UndecidedError if the
    pods' holdings aren't known.
    """
    holdings = _Holdings(node, topology)

    def makes_room(victims: Collection[str]) -> bool:
        emptier, zones = holdings.without({*gone, *victims})
        if any(amount > emptier.free(name) for name, amount in pod.requests.items() if emptier.allocatable.get(name)):
            return False
        return judge(pod, emptier, replace(zones, annotations={}), scheduler, max_copies=copies).copies == copies

    if makes_room(()):
        return Victims([], fewest=True)
    candidates = [name for name in candidates if name not in gone]
    if not makes_room(candidates):
        return None
    needed = list(candidates)
    for name in reversed(candidates):
        if makes_room(others := [other for other in needed if other != name]):
            needed = others
    alike = defaultdict(list)
    for name in candidates:
        alike[holdings.footprint(name, pod.requests)].append(name)
    smaller = (choice for size in range(1, len(needed)) for choice in _choices(list(alike.values()), size))
    if found := next(filter(makes_room, islice(smaller, MAX_TRIES)), None):
        return Victims(found, fewest=True)
    return Victims(needed, fewest=next(smaller, None) is None)


def _choices(kinds: Sequence[Sequence[str]], size: int, start: int = 0) -> Iterator[list[str]]:
    """Every way to pick that many pods, where those of one kind are interchangeable."""
    if not size:
        yield []
    elif sum(map(len, kinds[start:])) >= size:
        for position in range(start, len(kinds)):
            for taken in range(min(size, len(kinds[position])), 0, -1):
                for others in _choices(kinds, size - taken, position + 1):
                    yield [*kinds[position][:taken], *others]


class _Holdings:
    """What each pod of a node holds, ready to be given back in many combinations."""

    def __init__(self, node: ClusterNode, topology: Topology) -> None:
        self._node, self._topology = node, topology
        self._pods = {counted.name: counted for counted in node.live_pods}
        self._occupancy: Occupancy = find_occupancy(topology, (counted.pod for counted in node.pods))
        self._positions = {zone.name: position for position, zone in enumerate(topology.zones)}
        self._shares: dict[str, list[Share]] = {}
        for share in self._occupancy.shares:
            if share.kind != RESERVED and all(zone in self._positions for zone in share.zones):
                self._shares.setdefault(share.owner, []).append(share)
        self._devices = {owner: self._devices_of(shares) for owner, shares in self._shares.items()}
        self._all_devices = sum(self._devices.values(), Counter[tuple[str, _Place]]())

    def footprint(self, name: str, resources: Collection[str]) -> Hashable:
        """The same for pods that free the same amounts of these resources in the same zones."""
        requests = self._pods[name].requests if name in self._pods else {}
        shares = self._shares.get(name, ())
        return tuple(requests.get(resource) for resource in resources), tuple(
            (share.zones, *map(share.amounts.get, resources)) for share in shares
        )

    def without(self, victims: Collection[str]) -> tuple[ClusterNode, Topology]:
        for name in victims:
            self._require_known(name)
        shares = [share for name in victims for share in self._shares.get(name, ())]
        figures = [dict(zone.resources) for zone in self._topology.zones]
        for share in shares:
            self._release(share, figures)
        devices = self._release_devices(victims, figures)
        zones = [replace(zone, resources=left) for zone, left in zip(self._topology.zones, figures, strict=True)]
        if not self._occupancy.gap:  # A zone leaves its group with its last block of memory.
            staying = (share for name, kept in self._shares.items() if name not in victims for share in kept)
            vacated = _memory_zones(iter(shares)) - _memory_zones(staying)
            zones = [_ungrouped(zone) if zone.name in vacated else zone for zone in zones]
        node = replace(self._node, pods=[counted for counted in self._node.pods if counted.name not in victims])
        return node, replace(self._topology, zones=tuple(zones), devices=devices)

    def _require_known(self, name: str) -> None:
        if name in self._shares and self._topology.attributes.get(names.ENDED_PODS) == names.HELD:
            raise UndecidedError("the kubelet keeps what ended pods held")
        if self._occupancy.gap and name not in self._shares and (counted := self._pods.get(name)):
            wanted = (exclusive_requests(counted.pod, container) for container in counted.pod.containers)
            if any(self._topology.pins(resource) for amounts in wanted for resource in amounts):
                raise UndecidedError(self._occupancy.gap)

    def _release(self, share: Share, figures: Sequence[dict[str, Figures]]) -> None:
        """Memory goes back to a group's zones in ascending order: RemoveContainer in memorymanager/policy_static.go."""
        zones = [figures[self._positions[name]] for name in share.zones]
        for resource, amount in {names.CPU: len(share.cpus) * MILLI, **share.memory}.items():
            listing = [zone for zone in zones if resource in zone]
            parts = split_in_order(amount, [held(zone[resource]) for zone in listing])
            for zone, part in zip(listing, parts, strict=True):
                zone[resource] = _refilled(zone[resource], part)

    def _release_devices(
        self, victims: Collection[str], figures: Sequence[dict[str, Figures]]
    ) -> dict[str, Sequence[DeviceGroup]]:
        """The object doesn't say which held devices are unhealthy, so the victims' are taken to be the ones."""
        groups = dict(self._topology.devices)
        released = sum(
            (self._devices[name] for name in victims if name in self._devices), Counter[tuple[str, _Place]]()
        )
        for (resource, place), amount in released.items():
            known = next((group for group in groups.get(resource, ()) if group.zones == place), None)
            if known:
                unhealthy = known.known - known.healthy
                if not self._occupancy.gap:
                    unhealthy = min(unhealthy, self._all_devices[resource, place] - (known.healthy - known.free))
                gain = max(0, min(amount - max(0, unhealthy), known.healthy - known.free))
                groups[resource] = [
                    group._replace(free=group.free + gain) if group is known else group for group in groups[resource]
                ]
            elif place and resource in figures[place[0]]:
                capacity, allocatable, _ = figures[place[0]][resource]
                gain = max(0, amount - (capacity - allocatable))
            else:
                continue
            for zone in place:
                if resource in figures[zone]:
                    figures[zone][resource] = _refilled(figures[zone][resource], gain)
        return groups

    def _devices_of(self, shares: Sequence[Share]) -> Counter[tuple[str, _Place]]:
        """A device on several zones is listed in each."""
        places: Mapping[tuple[str, str], set[int]] = defaultdict(set)
        for share in shares:
            for resource, ids in share.devices.items():
                for device in ids:
                    places[resource, device].update(self._positions[zone] for zone in share.zones)
        return Counter((resource, tuple(sorted(zones))) for (resource, _), zones in places.items())


def _memory_zones(shares: Iterator[Share]) -> set[str]:
    return {zone for share in shares if share.memory for zone in share.zones}


def _refilled(figures: Figures, amount: int | None = None) -> Figures:
    """By the amount, or else wholly."""
    capacity, allocatable, available = figures
    return Figures(capacity, allocatable, allocatable if amount is None else min(allocatable, available + amount))


def _ungrouped(zone: Zone) -> Zone:
    if names.MEMORY_GROUP not in zone.attributes:
        return zone
    return replace(
        zone, attributes={name: value for name, value in zone.attributes.items() if name != names.MEMORY_GROUP}
    )
