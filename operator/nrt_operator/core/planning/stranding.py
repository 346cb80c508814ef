"""Stranded capacity: what is still free on a node once no more pods of a shape fit.

`nrt capacity` tells it for one shape, from the node model's count. Packing weighs it for many shapes on every node, so
here the pods are counted by arithmetic: each within as many zones as the model gives it on an empty node.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from operator import add, ge, mul, sub
from typing import NamedTuple, TypeVar

from nrt_operator.core.accounting.pods import exclusive_requests
from nrt_operator.core.admission.fit import Fit
from nrt_operator.core.admission.kubelet import Kubelet
from nrt_operator.core.cluster.requests import Amounts, CountedPod, peak
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.values.names import CPU, is_device, is_memory

MAX_SHAPES = 16  # Those that ask for the most in all stand for the mix.
SCARCITY = 6  # A resource's price is its demand, relative to the scarcest one's, to this power.

# Large pods are expected though none has been seen. Keeping a node whole for one is worth a part of the node: this much
# of the largest, and more where few nodes are as large.
WHOLE_NODE = 0.05
LARGE_PODS = 5  # Expected for each size of node
WHOLE_ZONE = 0.3  # Relative to a node
WHOLENESS = 12  # That worth falls with this power of the share that is free, so small daemons leave most of it.

Vector = tuple[int, ...]  # An amount for each of the mix's resources
_Number = TypeVar("_Number", int, float)


def stranded(free: _Number, copies: int, request: _Number) -> _Number:
    """Gives what is still free once that many copies of a pod, and no more, have taken their request."""
    return free - copies * request


class Room(NamedTuple):
    """What one node has, and has free. Its zones have only the resources that its kubelet aligns."""

    kubelet: Kubelet | None
    size: Vector
    free: Vector
    zone_sizes: tuple[Vector, ...]
    zones: tuple[Vector, ...]


class Mix:
    """The pods that a cluster runs, with a price for each resource that follows from how scarce it is there."""

    def __init__(self, pods: Iterable[tuple[CountedPod, int]], nodes: Iterable[Amounts]) -> None:
        """`pods` has the number of each shape, and `nodes` what each node has allocatable."""
        pods, alike = list(pods), Counter(tuple(node.items()) for node in nodes)
        offered = {name for node in alike for name, amount in node if amount}
        self._resources = sorted(name for name in offered if name == CPU or is_memory(name) or is_device(name))
        sizes = Counter[Vector]()
        for node, count in alike.items():
            sizes[self._vector(dict(node))] += count
        self._prices = self._find_prices([(self._vector(pod.requests), count) for pod, count in pods], sizes)
        self._shapes, self._shares = self._find_shapes(pods)
        self._requests = tuple(zip(*(self._vector(pod.requests) for pod in self._shapes), strict=True))
        self._worths = [self._worth(self._vector(pod.requests)) for pod in self._shapes]
        self._sizes = Counter[Vector]()
        for size, count in sizes.items():
            self._sizes[_rounded(size)] += count
        self._largest = max(map(self._worth, self._sizes), default=0) or 1
        self._footprints: dict[Kubelet, dict[int, tuple[Vector, ...]]] = {}
        self._in_zones: dict[tuple[Kubelet | None, str], Vector] = {}
        self._whole_worths: dict[Vector, float] = {}
        self.waste = lru_cache(maxsize=8192)(self._waste)

    def room(self, model: NodeModel, requested: Amounts) -> Room:
        """Reads a node's room. `requested` is what its pods request node-wide."""
        size, kubelet = self._vector(model.node.allocatable), model.kubelet
        free = _less(size, self._vector(requested))
        if not (kubelet and model.topology) or kubelet.policy in (None, "none"):
            return Room(None, size, free, (), ())
        if kubelet not in self._footprints:
            self._footprints[kubelet] = self._find_footprints(kubelet, model.emptied())
        available, nothing = model.available, [0] * kubelet.zone_count
        zone_sizes = tuple(
            tuple([zone.figures(name).allocatable if name in available else 0 for name in self._resources])
            for zone in model.topology.zones
        )
        zones = tuple(zip(*[available.get(name, nothing) for name in self._resources], strict=True))
        return Room(kubelet, size, free, zone_sizes, zones)

    def after(self, room: Room, pod: CountedPod, fit: Fit) -> Room:
        """Gives the room once the pod is where the fit puts it. Of several zones the fullest gives first."""
        zones, wanted = list(room.zones), self._aligned(pod, room.kubelet)
        for zone in sorted(fit.zones or range(len(zones)), key=zones.__getitem__) if zones else ():
            zones[zone], wanted = _less(zones[zone], wanted), _less(wanted, zones[zone])
        free = _less(room.free, self._vector(pod.requests))
        return Room(room.kubelet, room.size, free, room.zone_sizes, tuple(zones))

    def copies(self, room: Room) -> Sequence[int]:
        """Counts how many more pods of each of the mix's shapes fit, aligned."""
        node_wide = _count(self._requests, room.free)
        if room.kubelet is None:
            return node_wide
        aligned = [0] * len(node_wide)
        for width, needs in self._footprints[room.kubelet].items():
            for free in _join(room.zones, width):
                aligned = list(map(add, aligned, _count(needs, free)))
        return list(map(min, node_wide, aligned))

    def _waste(self, room: Room) -> float:
        """Prices what the mix's pods would leave stranded in a room, less the worth of what is whole in it."""
        free = [self._worth(room.free)] * len(self._shapes)
        left: float = sum(map(mul, self._shares, map(stranded, free, self.copies(room), self._worths)))
        whole = _wholeness(room.free, room.size)
        if room.zones:
            whole += WHOLE_ZONE * sum(map(_wholeness, room.zones, room.zone_sizes)) / len(room.zones)
        return left - whole * self._whole_worth(room.size)

    def _whole_worth(self, size: Vector) -> float:
        if (size := _rounded(size)) not in self._whole_worths:
            as_large = sum(count for other, count in self._sizes.items() if all(map(ge, other, size)))
            part = WHOLE_NODE * self._worth(size) / self._largest + LARGE_PODS / max(LARGE_PODS, as_large)
            self._whole_worths[size] = part * self._worth(size)
        return self._whole_worths[size]

    def _find_prices(self, pods: Sequence[tuple[Vector, int]], sizes: Mapping[Vector, int]) -> list[float]:
        """Prices one unit of each resource. A device that no pod has asked for yet is taken to be scarce."""
        supply = [sum(size[at] * count for size, count in sizes.items()) for at in range(len(self._resources))]
        demand = [sum(requests[at] * count for requests, count in pods) / whole for at, whole in enumerate(supply)]
        return [
            (share / max(demand)) ** SCARCITY / whole if share else is_device(name) / whole
            for name, share, whole in zip(self._resources, demand, supply, strict=True)
        ]

    def _find_shapes(self, pods: Iterable[tuple[CountedPod, int]]) -> tuple[list[CountedPod], list[float]]:
        """Picks the pinned shapes that ask for the most, with each one's share of that."""
        examples, asked = dict[Vector, CountedPod](), dict[Vector, float]()
        for pod, count in pods:
            if pod.shape.pinned and (worth := self._worth(requests := self._vector(pod.requests))):
                examples[requests], asked[requests] = pod, asked.get(requests, 0) + count * worth
        chosen = sorted(asked, key=asked.__getitem__, reverse=True)[:MAX_SHAPES]
        whole = sum(asked[requests] for requests in chosen)
        return [examples[requests] for requests in chosen], [asked[requests] / whole for requests in chosen]

    def _find_footprints(self, kubelet: Kubelet, empty: NodeModel) -> dict[int, tuple[Vector, ...]]:
        """Gives what the shapes need of each resource, by the number of zones that they need it from."""
        fits, never = [empty.admission(pod) for pod in self._shapes], (sys.maxsize,) * len(self._resources)
        widths = [len(fit.zones) or kubelet.zone_count if fit.answer == "yes" else 0 for fit in fits]
        footprints = {}
        for width in set(widths) - {0}:
            pods = zip(self._shapes, widths, strict=True)
            needs = (self._aligned(pod, kubelet) if own == width else never for pod, own in pods)
            footprints[width] = tuple(zip(*needs, strict=True))
        return footprints

    def _aligned(self, pod: CountedPod, kubelet: Kubelet | None) -> Vector:
        """Gives what the pod takes from zones under that kubelet."""
        if (key := (kubelet, pod.shape.key)) not in self._in_zones:
            amounts = peak((part.kind, exclusive_requests(pod.pod, part)) for part in pod.pod.containers)
            pinned = {name: amounts[name] for name in amounts if kubelet and kubelet.pins(name)}
            self._in_zones[key] = self._vector(pinned)
        return self._in_zones[key]

    def _vector(self, amounts: Amounts) -> Vector:
        return tuple([amounts.get(name, 0) for name in self._resources])

    def _worth(self, amounts: Vector) -> float:
        worth: float = sum(map(mul, self._prices, amounts))
        return worth


# The cached functions see the same few amounts over and over, from one node to the next.
@lru_cache(maxsize=8192)
def _less(amounts: Vector, taken: Vector) -> Vector:
    return tuple([left if left > 0 else 0 for left in map(sub, amounts, taken)])


@lru_cache(maxsize=8192)
def _count(needs: tuple[Vector, ...], free: Vector) -> Sequence[int]:
    """Counts how often each shape fits. `needs` has, for each resource, what each shape needs of it."""
    by_resource = [
        [has // need if need else sys.maxsize for need in row] for row, has in zip(needs, free, strict=False)
    ]
    return list(map(min, zip(*by_resource, strict=True)))


def _join(zones: Sequence[Vector], width: int) -> Iterable[Vector]:
    """Adds up what is free in sets of that many zones, the emptiest zones together."""
    if width == 1:
        return zones
    in_order = sorted(zones, reverse=True)
    starts = range(0, len(zones) - width + 1, width)
    return [tuple(map(sum, zip(*in_order[start : start + width], strict=True))) for start in starts]


@lru_cache(maxsize=8192)
def _wholeness(free: Vector, size: Vector) -> float:
    """Gives 1 where nothing is taken, and soon next to 0."""
    return min([left / whole for left, whole in zip(free, size, strict=True) if whole], default=0) ** WHOLENESS


@lru_cache(maxsize=8192)
def _rounded(size: Vector) -> Vector:
    """Keeps five binary digits of each amount, as nodes of one kind differ a little in their memory."""
    return tuple(amount >> (cut := max(0, amount.bit_length() - 5)) << cut for amount in size)
