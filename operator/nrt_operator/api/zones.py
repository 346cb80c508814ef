"""What is free in each zone, and who holds the rest. Amounts are millicores, bytes or units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.occupancy import find_occupancy
from nrt_operator.core.planning.trust import Distrust
from nrt_operator.core.topology import reading
from nrt_operator.core.values import names


class Figures(NamedTuple):
    """How much there is of one resource, in a zone or on a node."""

    capacity: int
    allocatable: int
    available: int

    @property
    def held(self) -> int:
        return max(0, self.allocatable - self.available)


@dataclass(frozen=True, slots=True)
class Zone:
    """One zone of a node."""

    name: str
    type: str  # `Node` for a NUMA node
    resources: Mapping[str, Figures]
    memory_group: tuple[str, ...]  # The zones whose memory the kubelet gives out only together with this one's
    attributes: Mapping[str, str]
    costs: Mapping[str, int]  # The distance to each zone

    def figures(self, resource: str) -> Figures:
        """The resource's figures, which are zeros if the zone doesn't list it."""
        return self.resources.get(resource, Figures(0, 0, 0))


@dataclass(frozen=True, slots=True)
class Topology:
    """One node's object."""

    node: str
    policy: str | None  # The topology manager's. This and the scope are None if the object doesn't say.
    scope: str | None
    accounting: str | None  # `exact` or `estimated`. None for another updater's object.
    zones: tuple[Zone, ...]  # Its NUMA nodes
    other_zones: tuple[Zone, ...]
    resources: Mapping[str, Figures]  # For the whole node, where a device on several zones counts once
    pinned: frozenset[str]  # The resources that the kubelet grants by zone
    untrusted: str | None  # Why the figures can't be relied on now
    cordoned: bool  # The node takes no new pods.

    def total(self, resource: str) -> Figures:
        """The resource's figures for the whole node."""
        return self.resources.get(resource, Figures(0, 0, 0))


class DraStock(NamedTuple):
    """One DRA driver's devices in one zone."""

    driver: str
    zone: str | None
    capacity: int
    held: int
    available: int | None  # None if it can't be counted.
    unit: str  # `millicores` for the driver of CPUs, and otherwise `units`


class NodeZones(NamedTuple):
    """A node's zones, and the DRA devices in them."""

    topology: Topology
    dra: tuple[DraStock, ...]


@dataclass(frozen=True, slots=True)
class Share:
    """What one container holds in one place."""

    owner: str  # `namespace/pod`, or `reserved`
    zones: tuple[str, ...]  # Several for memory in a group, and none for what has no topology
    kind: str  # `app`, `sidecar`, `init`, `pod`, `reserved`, `claim`, or `unknown` if the API doesn't have the pod
    namespace: str | None
    pod: str | None
    container: str | None
    phase: str | None
    cpus: frozenset[int]  # Their ids
    memory: Mapping[str, int]
    devices: Mapping[str, Sequence[str]]  # Their ids, by resource
    claims: Sequence[str]  # DRA devices, each `claim/driver/pool/device`
    claimed_millicores: int  # From the DRA driver for CPUs


@dataclass(frozen=True, slots=True)
class Occupancy:
    """Who holds what on one node."""

    node: str
    shares: tuple[Share, ...]
    zone_cpus: Mapping[str, frozenset[int]]  # The ids of each zone's CPUs
    incomplete: str | None  # Why some holders, or all, are missing
    all_pods_known: bool  # If not, a share with no phase may belong to a pod that the user can't see.
    untrusted: str | None  # Why the shares can't be relied on now


def present_topology(found: reading.Topology, distrust: Distrust | None, cordoned: bool = False) -> Topology:
    resources = found.resources
    return Topology(
        found.node,
        *policy_and_scope(found),
        accounting=found.attributes.get(names.ACCOUNTING),
        zones=tuple(map(_zone, found.zones)),
        other_zones=tuple(map(_zone, found.other_zones)),
        resources={name: Figures(*found.total(name)) for name in resources},
        pinned=frozenset(filter(found.pins, resources)),
        untrusted=distrust and str(distrust),
        cordoned=cordoned,
    )


def present_zones(found: reading.Topology, node: ClusterNode | None, distrust: Distrust | None) -> NodeZones:
    stocks = (DraStock(*stock) for stock in (node.dra.stocks(found) if node and node.dra else ()))
    return NodeZones(present_topology(found, distrust, bool(node and node.cordoned)), tuple(stocks))


def present_occupancy(topology: reading.Topology, node: ClusterNode, distrust: Distrust | None) -> Occupancy:
    found = find_occupancy(topology, (counted.pod for counted in node.pods), node.dra)
    shares = tuple(Share(share.owner, **vars(share)) for share in found.shares)
    return Occupancy(found.node, shares, found.zone_cpus, found.gap, node.all_pods_known, distrust and str(distrust))


def policy_and_scope(found: reading.Topology | None) -> tuple[str | None, str | None]:
    if not (found and found.config):
        return None, None
    return found.config.topology_policy, found.config.topology_scope if found.config.scope_known else None


def _zone(zone: reading.Zone) -> Zone:
    resources = {name: Figures(*figures) for name, figures in zone.resources.items()}
    return Zone(zone.name, zone.type, resources, tuple(zone.memory_group), zone.attributes, zone.costs)
