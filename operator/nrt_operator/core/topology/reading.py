"""Reads a NodeResourceTopology object, whichever updater wrote it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from nrt_operator.core.accounting.devices import DeviceGroup
from nrt_operator.core.accounting.figures import Figures
from nrt_operator.core.accounting.snapshot import TOPOLOGY_POLICIES, KubeletConfig
from nrt_operator.core.topology.coverage import decode_coverage
from nrt_operator.core.topology.devices import decode_devices
from nrt_operator.core.topology.document import LEGACY_POLICIES, published_attributes, published_config
from nrt_operator.core.topology.schema import Document, ZoneInfo
from nrt_operator.core.values import names
from nrt_operator.core.values.errors import ParseError
from nrt_operator.core.values.quantity import parse_amount
from nrt_operator.core.values.wording import resource_order

NUMA_ZONE = "Node"  # The type of zone that schedulers read
SCOPES = ("container", "pod")

_ABSENT = Figures(0, 0, 0)


@dataclass(frozen=True, slots=True)
class Zone:
    """One zone of a node. Its figures are in millicores, bytes or units."""

    name: str
    resources: Mapping[str, Figures]
    attributes: Mapping[str, str]
    costs: Mapping[str, int]
    type: str = NUMA_ZONE

    def figures(self, resource: str) -> Figures:
        return self.resources.get(resource, _ABSENT)

    @property
    def memory_group(self) -> list[str]:
        return [name for name in self.attributes.get(names.MEMORY_GROUP, "").split(",") if name]


@dataclass(frozen=True, slots=True)
class Topology:
    """One node's object."""

    node: str
    zones: tuple[Zone, ...]  # Only NUMA nodes, in the order of their numbers
    config: KubeletConfig | None  # None if the object names no policy that the scheduler knows.
    attributes: Mapping[str, str]
    annotations: Mapping[str, str]
    ours: bool
    writers: tuple[str, ...]  # The field managers that own its zones or attributes
    devices: Mapping[str, Sequence[DeviceGroup]] = field(default_factory=dict)  # Each device counted once
    other_zones: tuple[Zone, ...] = ()  # Of other types, such as sockets
    legacy_policy: str = ""  # The first of `topologyPolicies`

    @property
    def policy(self) -> str | None:
        return self.config.topology_policy if self.config else None

    @property
    def resources(self) -> list[str]:
        return sorted({name for zone in self.zones for name in zone.resources}, key=resource_order)

    @property
    def excluded_resources(self) -> list[str]:
        """Those that the kubelet grants by zone, and that the agent was told to leave out."""
        text = self.attributes.get(names.EXCLUDED_RESOURCES)
        return text.split(",") if text else []

    @property
    def estimated(self) -> bool:
        return self.attributes.get(names.ACCOUNTING) == "estimated"

    @property
    def portions_in_doubt(self) -> bool:
        """Whether the agent says that a pod's end may free less than `podPortions` gives for it."""
        return self.attributes.get(names.ENDED_PODS) == names.UNKNOWN

    @property
    def frees_ended_pods(self) -> bool:
        """Whether a pod's end is known to free exactly what `podPortions` gives for it."""
        in_doubt = self.estimated or names.ENDED_PODS in self.attributes
        order_matters = any(zone.memory_group for zone in self.zones)  # In which the kubelet purges the blocks
        return names.POD_PORTIONS in self.attributes and not (in_doubt or order_matters)

    @property
    def options_withheld(self) -> bool:
        """Whether the agent says that it doesn't know the kubelet's policy options."""
        return self.attributes.get(names.POLICY_OPTIONS) == names.UNKNOWN

    @property
    def threads_per_core(self) -> int | None:
        text = self.attributes.get(names.THREADS_PER_CORE, "")
        return int(text) or None if text.isdecimal() and len(text) < 4 else None

    @property
    def reserved_siblings(self) -> tuple[int, int] | None:
        """How many allocatable CPUs share a core with a reserved one, and how many of those are free."""
        found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", self.attributes.get(names.RESERVED_SIBLINGS, ""))
        return (int(found[1]), int(found[2])) if found else None

    @property
    def covered(self) -> frozenset[str] | None:
        """The tokens of the pods that the figures include. None if the object doesn't say, in a format that we know."""
        try:
            return decode_coverage(self.attributes.get(names.COVERED_PODS, ""))
        except ParseError:
            return None

    @property
    def fingerprint(self) -> str | None:
        return self.attributes.get(names.FINGERPRINT) or self.annotations.get(names.LEGACY_FINGERPRINT_ANNOTATION)

    @property
    def tells_coverage(self) -> bool:
        """Whether there is any way to know which pods the figures include."""
        return bool(self.fingerprint) or self.covered is not None

    def lists(self, resource: str) -> bool:
        return any(resource in zone.resources for zone in self.zones)

    def pins(self, resource: str) -> bool:
        """Whether the kubelet grants it by zone. Other updaters show that only by listing some of it."""
        if resource != names.CPU and not names.is_memory(resource):
            return self.lists(resource)
        kind, attribute = (resource, names.CPU_POLICY) if resource == names.CPU else (names.MEMORY, names.MEMORY_POLICY)
        if policy := self.attributes.get(attribute):
            return policy.lower() != "none"
        return self.total(kind).allocatable > 0

    def total(self, resource: str) -> Figures:
        """For the whole node, so a device on several zones counts once where the object tells which those are."""
        parts: list[Sequence[int]] = (
            [(group.known, group.healthy, group.free) for group in self.devices[resource]]
            if resource in self.devices
            else [zone.figures(resource) for zone in self.zones]
        )
        return Figures(*map(sum, zip(_ABSENT, *parts, strict=True)))

    def zone_of(self, numa_node: int | None) -> str | None:
        """The zone that has this kernel id. Other updaters put the id in the name."""
        for zone in self.zones:
            if zone.attributes.get(names.NUMA_NODE_ID, zone.name.removeprefix("node-")) == str(numa_node):
                return zone.name
        return None


def held(figures: Figures) -> int:
    return max(0, figures.allocatable - figures.available)


def parse_topology(body: Mapping[str, Any]) -> Topology:
    document, metadata = cast(Document, body), body["metadata"]
    zones = sorted(map(_zone, document.get("zones") or ()), key=lambda zone: (len(zone.name), zone.name))
    numa_zones = tuple(zone for zone in zones if zone.type == NUMA_ZONE)
    attributes, legacy_policy = published_attributes(document), next(iter(body.get("topologyPolicies") or ()), "")
    return Topology(
        node=metadata["name"],
        zones=numa_zones,
        config=_config(published_config(document), legacy_policy),
        attributes=attributes,
        annotations=metadata.get("annotations") or {},
        ours=(metadata.get("labels") or {}).get(names.MANAGED_BY_LABEL) == names.MANAGED_BY,
        writers=tuple(
            entry.get("manager", "")
            for entry in metadata.get("managedFields") or ()
            if not {"f:zones", "f:attributes"}.isdisjoint(entry.get("fieldsV1") or ())
        ),
        devices={
            name.removeprefix(names.DEVICES_PREFIX): _device_groups(text, len(numa_zones))
            for name, text in attributes.items()
            if name.startswith(names.DEVICES_PREFIX)
        },
        other_zones=tuple(zone for zone in zones if zone.type != NUMA_ZONE),
        legacy_policy=legacy_policy,
    )


def _zone(body: ZoneInfo) -> Zone:
    resources = {}
    for entry in body.get("resources") or ():
        name = entry["name"]
        resources[name] = Figures(
            max(0, parse_amount(name, entry["capacity"])),
            max(0, parse_amount(name, entry["allocatable"])),
            max(0, parse_amount(name, entry["available"])),
        )
    attributes = {pair["name"]: pair["value"] for pair in body.get("attributes") or ()}
    costs = {cost["name"]: cost["value"] for cost in body.get("costs") or ()}
    return Zone(body["name"], resources, attributes, costs, body["type"])


def _device_groups(text: str, zone_count: int) -> Sequence[DeviceGroup]:
    groups = decode_devices(text)
    if any(zone >= zone_count for group in groups for zone in group.zones or ()):
        raise ParseError(f"its devices {text} are in zones that it doesn't have")
    return groups


def _config(published: KubeletConfig | None, legacy_policy: str) -> KubeletConfig | None:
    """The attributes, completed from the deprecated field, whose names are like `RestrictedPodLevel`."""
    level = next((scope for scope in SCOPES if legacy_policy.endswith(f"{scope.title()}Level")), None)
    if published and published.topology_policy in TOPOLOGY_POLICIES:
        if published.topology_scope not in SCOPES:
            return replace(published, topology_scope=level or "container", scope_known=bool(level))
        return published
    name = legacy_policy.removesuffix(f"{(level or '').title()}Level")
    policy = "none" if name == "None" else next((new for new, old in LEGACY_POLICIES.items() if old == name), None)
    if policy is None:
        return None
    return KubeletConfig(policy, level or "container", options_known=False, scope_known=bool(level))
