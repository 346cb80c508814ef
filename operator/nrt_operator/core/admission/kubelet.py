"""What is known of a kubelet and its machine, apart from what pods change."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

from nrt_operator.core.accounting.snapshot import KubeletConfig
from nrt_operator.core.admission.masks import Mask, all_zones
from nrt_operator.core.admission.pools import Pool
from nrt_operator.core.admission.state import read_pools
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.requests import Version
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values import names
from nrt_operator.core.values.names import CPU, MEMORY, is_device
from nrt_operator.core.values.quantity import MILLI

_DEVICE_HINTS_SKIP_BARE_ZONES_FROM = (1, 36)


class Plugin(NamedTuple):
    """The devices of one resource."""

    registered: bool  # The Node counts some, healthy or not.
    working: bool  # Some are healthy.
    unplaced: bool  # The zones' counts don't add up to the Node's, and the object doesn't say which devices differ.
    unseen: int  # How many are unhealthy, in zones that the object doesn't give


@dataclass(frozen=True, eq=False)
class Kubelet:
    """One kind of kubelet. Nodes that are set up alike share this object, and so the answers for it."""

    version: Version
    config: KubeletConfig | None
    options_withheld: bool
    threads_per_core: int | None
    zone_cpus: tuple[int, ...]  # With the reserved ones
    distances: tuple[tuple[int | None, ...], ...]
    sockets: tuple[str | None, ...]
    pins_cpus: bool
    pins_memory: bool
    listed: tuple[str, ...]  # The resources that the zones list
    left_out: tuple[str, ...]  # Those that the node has, and the zones would list if the object were complete
    plugins: Mapping[str, Plugin]
    empty_pools: tuple[Pool, ...]

    @property
    def zone_count(self) -> int:
        return len(self.zone_cpus)

    @property
    def policy(self) -> str | None:
        return self.config.topology_policy if self.config else None

    def pins(self, resource: str) -> bool:
        """Whether it grants the resource by zone."""
        if is_device(resource):
            return resource in self.listed or resource in self.left_out
        return self.pins_cpus if resource == CPU else self.pins_memory

    def zones_offered(self, pool: Pool) -> Mask:
        """Gives the zones that the pool's manager makes its hints of."""
        only_home = pool.resource == CPU or self.version >= _DEVICE_HINTS_SKIP_BARE_ZONES_FROM
        return (only_home and pool.home) or all_zones(self.zone_count)

    def has_unplaced(self, resource: str) -> bool:
        return resource in self.plugins and self.plugins[resource].unplaced


_KINDS: WeakValueDictionary[str, Kubelet] = WeakValueDictionary()


def read_kubelet(node: ClusterNode, topology: Topology) -> Kubelet:
    zones, listed = topology.zones, topology.resources
    memory_kinds = (name for name, amount in node.allocatable.items() if amount and names.is_memory(name))
    left_out = {CPU, MEMORY, *memory_kinds, *topology.excluded_resources}.difference(listed)
    devices = sorted(filter(is_device, {*listed, *node.allocatable}))
    kubelet = Kubelet(
        version=node.kubelet_version,
        config=topology.config,
        options_withheld=topology.options_withheld,
        threads_per_core=topology.threads_per_core,
        zone_cpus=tuple(zone.figures(CPU).capacity // MILLI for zone in zones),
        distances=tuple(tuple(zone.costs.get(other.name) for other in zones) for zone in zones),
        sockets=tuple(zone.attributes.get(names.SOCKET_ID) for zone in zones),
        pins_cpus=topology.pins(CPU),
        pins_memory=topology.pins(MEMORY),
        listed=tuple(listed),
        left_out=tuple(sorted(left_out)),
        plugins={name: _plugin(name, node, topology) for name in devices},
        empty_pools=read_pools(topology, empty=True),
    )
    return _KINDS.setdefault(repr(kubelet), kubelet)


def _plugin(resource: str, node: ClusterNode, topology: Topology) -> Plugin:
    in_zones, by_node = topology.total(resource), node.allocatable.get(resource, 0)
    capacity = node.capacity.get(resource, 0)
    never_seen = sum(group.known for group in topology.devices.get(resource, ()) if group.zones is None)
    return Plugin(
        registered=bool(capacity),
        working=bool(in_zones.allocatable if topology.lists(resource) else by_node),
        unplaced=resource not in topology.devices and in_zones.allocatable != by_node,
        unseen=max(never_seen, capacity - (in_zones.capacity - never_seen)),
    )
