"""Devices that DRA drivers serve, from ResourceSlices, ResourceClaims and DeviceClasses.

The kubelet doesn't align them, and they are no part of a zone's `resources`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values.grouping import group_by
from nrt_operator.core.values.names import CPU
from nrt_operator.core.values.quantity import MILLI, parse_amount
from nrt_operator.core.values.wording import unit_of

CPU_DRIVER = "dra.cpu"
CLASS_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"  # Every class serves this, followed by its name.

DeviceKey = tuple[str, str, str]  # Driver, pool and name
_Body = Mapping[str, Any]

_CPU_CAPACITY = f"{CPU_DRIVER}/cpu"
_NUMA_ATTRIBUTES = ("resource.kubernetes.io/numaNode", "dra.net/numaNode", f"{CPU_DRIVER}/numaNodeID")
_OWN_NUMA_ATTRIBUTES = ("numaNode", "numa")
_DRIVER = ""  # Stands for the driver among a device's attributes.
_COMPARISON = re.compile(
    r"""device\.(?:driver|attributes\[["']([\w.-]+)["']\]\.(\w+))\s*==\s*(?:"([^"\\]*)"|'([^'\\]*)')"""
)


class Use(NamedTuple):
    """A claim's hold on one device."""

    device: DeviceKey
    namespace: str
    claim: str
    pods: tuple[str, ...]  # Those that the claim is reserved for
    millicores: int | None  # Its part of a shared device of the CPU driver


@dataclass(frozen=True, slots=True)
class DraDevice:
    """One device of a ResourceSlice."""

    key: DeviceKey
    numa_node: int | None  # The kernel's id
    texts: Mapping[str, str]  # Its string attributes, by qualified name
    countable: bool  # False if taints, shared counters or sharing keep it from being simply free or held.
    millicores: int | None  # For the CPU driver
    uses: Sequence[Use] = ()

    @property
    def driver(self) -> str:
        return self.key[0]


class Slice(NamedTuple):
    """A ResourceSlice."""

    node: str | None  # None for devices that several nodes can reach
    pool: tuple[str, str]  # Driver and name
    generation: int
    devices: Sequence[DraDevice]


class DeviceClass(NamedTuple):
    """A DeviceClass, with as much of its selectors as can be read without running CEL."""

    name: str
    extended_resource: str | None
    created: str
    required: Sequence[tuple[str, str]]  # Attributes and their values
    wholly_read: bool

    def may_select(self, device: DraDevice) -> bool:
        return all((device.texts.get(name) if name else device.driver) == value for name, value in self.required)


class DraStock(NamedTuple):
    """One driver's devices in one zone. The CPU driver's are in millicores."""

    driver: str
    zone: str | None
    capacity: int
    held: int
    available: int | None  # None if it can't be counted.
    unit: str


class FreeDevices(NamedTuple):
    """Bounds on how many devices are free."""

    least: int
    most: int


@dataclass(frozen=True)
class NodeDevices:
    """What DRA has on one node."""

    devices: Sequence[DraDevice] = ()
    classes: Sequence[DeviceClass] = ()
    remote: Sequence[DraDevice] = ()  # Those that belong to no one node, and may be within its reach
    claims_known: bool = True

    @property
    def serves_cpus(self) -> bool:
        return any(device.driver == CPU_DRIVER for device in self.devices)

    def room_for(self, resource: str) -> FreeDevices | None:
        """How many devices are free for an extended resource. The newest class that serves it counts, if any does."""
        serving = [
            candidate
            for candidate in self.classes
            if resource in (candidate.extended_resource, CLASS_RESOURCE_PREFIX + candidate.name)
        ]
        if not serving:
            return None
        chosen = max(sorted(serving), key=lambda candidate: candidate.created)
        local, remote = (list(filter(chosen.may_select, devices)) for devices in (self.devices, self.remote))
        certain = sum(device.countable and not device.uses for device in local)
        possible = sum(not (device.countable and device.uses) for device in (*local, *remote))
        return FreeDevices(certain if chosen.wholly_read and self.claims_known else 0, possible)

    def stocks(self, topology: Topology) -> list[DraStock]:
        places = group_by(self.devices, lambda device: (device.driver, topology.zone_of(device.numa_node)))
        ordered = sorted(places, key=lambda place: (place[0], not place[1], len(place[1] or ""), place[1]))
        return [_stock(driver, zone, places[driver, zone], self.claims_known) for driver, zone in ordered]

    def emptied(self) -> "NodeDevices":
        return replace(self, devices=[replace(device, uses=()) for device in self.devices]) if self.devices else self


def parse_slice(body: _Body) -> Slice:
    spec = body["spec"]
    driver, pool = spec["driver"], spec["pool"]
    devices = [_device(driver, pool["name"], device) for device in spec.get("devices") or ()]
    return Slice(spec.get("nodeName"), (driver, pool["name"]), pool.get("generation", 0), devices)


def parse_claim(body: _Body) -> list[Use]:
    """The devices that a claim holds. Admin access holds none, since it takes nothing from other claims."""
    metadata, status = body["metadata"], body.get("status") or {}
    pods = tuple(user["name"] for user in status.get("reservedFor") or () if user["resource"] == "pods")
    uses = []
    for result in ((status.get("allocation") or {}).get("devices") or {}).get("results") or ():
        if not result.get("adminAccess"):
            key, consumed = (result["driver"], result["pool"], result["device"]), result.get("consumedCapacity") or {}
            cpus = _qualified(result["driver"], consumed).get(_CPU_CAPACITY)
            millicores = None if cpus is None else parse_amount(CPU, cpus)
            uses.append(Use(key, metadata["namespace"], metadata["name"], pods, millicores))
    return uses


def parse_device_class(body: _Body) -> DeviceClass:
    """Reads selectors of the usual form, `device.driver == "a" && device.attributes["a"].type == "b"`."""
    spec = body.get("spec") or {}
    expressions = [(selector.get("cel") or {}).get("expression", "") for selector in spec.get("selectors") or ()]
    terms = [
        _COMPARISON.fullmatch(term.strip())
        for expression in expressions
        for term in ([expression] if re.search(r"\|\||[?(]", expression) else expression.split("&&"))
    ]
    return DeviceClass(
        name=body["metadata"]["name"],
        extended_resource=spec.get("extendedResourceName"),
        created=body["metadata"].get("creationTimestamp", ""),
        required=[(f"{term[1]}/{term[2]}" if term[1] else _DRIVER, term[3] or term[4] or "") for term in terms if term],
        wholly_read=all(terms),
    )


def devices_by_node(
    slices: Sequence[Slice], uses: Iterable[Use], classes: Sequence[DeviceClass], claims_known: bool = True
) -> defaultdict[str, NodeDevices]:
    """Sorts the devices by node, each with its uses. Only a pool's highest generation counts."""
    newest: dict[tuple[str, str], int] = {}
    for part in slices:
        newest[part.pool] = max(part.generation, newest.get(part.pool, part.generation))
    uses_of = group_by(uses, lambda use: use.device)
    devices: defaultdict[str | None, list[DraDevice]] = defaultdict(list)
    for part in slices:
        if part.generation == newest[part.pool]:
            devices[part.node] += [replace(device, uses=uses_of.get(device.key, ())) for device in part.devices]
    bare = NodeDevices((), classes, devices.get(None, ()), claims_known)
    return defaultdict(lambda: bare, {node: replace(bare, devices=found) for node, found in devices.items() if node})


def _device(driver: str, pool: str, named: _Body) -> DraDevice:
    body = named.get("basic") or named  # v1beta1 nests the fields.
    attributes = _qualified(driver, body.get("attributes") or {})
    cpus = _qualified(driver, body.get("capacity") or {}).get(_CPU_CAPACITY, {}).get("value", 1)
    shared = body.get("allowMultipleAllocations") and driver != CPU_DRIVER
    return DraDevice(
        key=(driver, pool, named["name"]),
        numa_node=next(_numa_nodes(driver, attributes), None),
        texts={name: value["string"] for name, value in attributes.items() if "string" in value},
        countable=not (shared or body.get("taints") or body.get("consumesCounters")),
        millicores=parse_amount(CPU, cpus) if driver == CPU_DRIVER else None,
    )


def _numa_nodes(driver: str, attributes: Mapping[str, _Body]) -> Iterator[int]:
    for name in (*_NUMA_ATTRIBUTES, *(f"{driver}/{own}" for own in _OWN_NUMA_ATTRIBUTES)):
        value = attributes.get(name, {})
        yield from [value["int"]] if "int" in value else value.get("ints") or ()


def _qualified(driver: str, values: _Body) -> dict[str, Any]:
    """The values by their full names. A name without a domain is in the driver's."""
    return {name if "/" in name else f"{driver}/{name}": value for name, value in values.items()}


def _stock(driver: str, zone: str | None, devices: Sequence[DraDevice], claims_known: bool) -> DraStock:
    if driver == CPU_DRIVER:
        capacity = sum(device.millicores or 0 for device in devices)
        held = sum(amount_used(device, use) for device in devices for use in device.uses)
    else:
        capacity, held = len(devices), sum(bool(device.uses) for device in devices)
    sure = claims_known and all(device.countable for device in devices)
    unit = unit_of(CPU if driver == CPU_DRIVER else driver)
    return DraStock(driver, zone, capacity, held, max(0, capacity - held) if sure else None, unit)


def amount_used(device: DraDevice, use: Use) -> int:
    """How much a claim takes of the device: millicores for the CPU driver, and otherwise one."""
    if device.driver != CPU_DRIVER:
        return 1
    return (device.millicores or MILLI) if use.millicores is None else use.millicores
