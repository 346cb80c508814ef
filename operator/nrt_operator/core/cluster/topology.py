"""Reads a NodeResourceTopology object, whichever updater wrote it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nrt_operator.core.accounting.figures import Figures
from nrt_operator.core.accounting.snapshot import TOPOLOGY_POLICIES, KubeletConfig
from nrt_operator.core.cluster.wording import resource_order
from nrt_operator.core.topology.document import LEGACY_POLICIES, published_config
from nrt_operator.core.values import names
from nrt_operator.core.values.quantity import parse_amount

_ABSENT = Figures(0, 0, 0)
_BY_LEGACY_NAME = {"None": "none"} | {legacy: policy for policy, legacy in LEGACY_POLICIES.items()}


@dataclass(frozen=True, slots=True)
class Zone:
    name: str
    resources: Mapping[str, Figures]
    attributes: Mapping[str, str]
    costs: Mapping[str, int]

    def figures(self, resource: str) -> Figures:
        return self.resources.get(resource, _ABSENT)

    @property
    def memory_group(self) -> list[str]:
        return [name for name in self.attributes.get(names.MEMORY_GROUP, "").split(",") if name]


@dataclass(frozen=True, slots=True)
class Topology:
    node: str
    zones: tuple[Zone, ...]  # Only NUMA nodes, in the order of their numbers
    config: KubeletConfig | None  # None if the object names no policy that the scheduler knows.
    attributes: Mapping[str, str]
    annotations: Mapping[str, str]
    ours: bool
    writers: tuple[str, ...]  # The field managers that own its zones or attributes

    @property
    def resources(self) -> list[str]:
        return sorted({name for zone in self.zones for name in zone.resources}, key=resource_order)

    @property
    def estimated(self) -> bool:
        return self.attributes.get(names.ACCOUNTING) == "estimated"

    @property
    def threads_per_core(self) -> int | None:
        text = self.attributes.get(names.THREADS_PER_CORE, "")
        return int(text) or None if text.isdecimal() and len(text) < 4 else None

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
        return Figures(*map(sum, zip(_ABSENT, *(zone.figures(resource) for zone in self.zones), strict=True)))

    def describe_policy(self) -> str:
        if self.config is None:
            return "policy unknown"
        policy, scope = self.config.topology_policy, self.config.topology_scope
        return "policy none" if policy == "none" else f"{policy}, {scope} scope"


def held(figures: Figures) -> int:
    return max(0, figures.allocatable - figures.available)


def parse_topology(body: Mapping[str, Any]) -> Topology:
    metadata = body["metadata"]
    zones = [_zone(each) for each in body.get("zones") or () if each["type"] == "Node"]
    config = published_config(body)
    return Topology(
        node=metadata["name"],
        zones=tuple(sorted(zones, key=lambda zone: (len(zone.name), zone.name))),
        config=config if config and config.topology_policy in TOPOLOGY_POLICIES else _legacy_config(body),
        attributes=_attributes(body),
        annotations=metadata.get("annotations") or {},
        ours=(metadata.get("labels") or {}).get(names.MANAGED_BY_LABEL) == names.MANAGED_BY,
        writers=tuple(
            entry.get("manager", "")
            for entry in metadata.get("managedFields") or ()
            if not {"f:zones", "f:attributes"}.isdisjoint(entry.get("fieldsV1") or ())
        ),
    )


def _zone(body: Mapping[str, Any]) -> Zone:
    resources = {
        each["name"]: Figures(*(max(0, parse_amount(each["name"], each[field])) for field in Figures._fields))
        for each in body.get("resources") or ()
    }
    costs = {each["name"]: each["value"] for each in body.get("costs") or ()}
    return Zone(body["name"], resources, _attributes(body), costs)


def _attributes(owner: Mapping[str, Any]) -> dict[str, str]:
    return {each["name"]: each["value"] for each in owner.get("attributes") or ()}


def _legacy_config(body: Mapping[str, Any]) -> KubeletConfig | None:
    name = next(iter(body.get("topologyPolicies") or ()), "")
    policy = _BY_LEGACY_NAME.get(name.removesuffix("ContainerLevel").removesuffix("PodLevel"))
    return KubeletConfig(policy, "pod" if name.endswith("PodLevel") else "container") if policy else None
