"""Everything that one scan knows. NUMA nodes go by their kernel ids here; zones get their names later."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from nrt_operator.core.accounting.device_set import NO_DEVICES, DeviceSet
from nrt_operator.core.accounting.pods import Pod, PodName

TOPOLOGY_POLICIES = ("none", "best-effort", "restricted", "single-numa-node")
TOPOLOGY_SCOPES = ("container", "pod")
SINGLE_NUMA_NODE = "single-numa-node"
POD_LEVEL = ""  # Stands for a container's name where the pod as a whole holds something.


@dataclass(frozen=True)
class NumaNode:
    """One NUMA node, as sysfs shows it."""

    id: int
    cpus: frozenset[int]
    memory: Mapping[str, int]  # Bytes of `memory`, which includes the hugepages, and of each hugepage size.
    distances: Mapping[int, int]
    socket: int | None = None  # None unless all its CPUs are known to be in one.


@dataclass(frozen=True)
class Machine:
    """The node's hardware."""

    nodes: tuple[NumaNode, ...]  # In id order
    threads_per_core: int = 1
    cores: int | None = field(default=None, compare=False)  # Those with a thread online
    siblings: frozenset[frozenset[int]] | None = None  # The CPUs of each core that has several. None if not known.

    @cached_property
    def node_of_cpu(self) -> Mapping[int, int]:
        return {cpu: node.id for node in self.nodes for cpu in node.cpus}

    @cached_property
    def zone_of_node(self) -> Mapping[int | None, int]:
        """Lacks the nodes that a device plugin may make up."""
        return {node.id: zone for zone, node in enumerate(self.nodes)}


@dataclass(frozen=True)
class KubeletConfig:
    """The kubelet's settings that bear on alignment."""

    topology_policy: str = "none"
    topology_scope: str = "container"
    max_numa_nodes: int = 8
    cpu_options: Mapping[str, str] = field(default_factory=dict)
    # Only what the config says. `managers.py` finds what the kubelet runs.
    pins_cpus: bool = False
    pins_memory: bool = False
    topology_options: Mapping[str, str] = field(default_factory=dict)
    options_known: bool = True  # False if the two kinds of options may not be those that the kubelet runs with.
    scope_known: bool = True  # False if the scope is only the default.
    feature_gates: Mapping[str, bool] = field(default_factory=dict)  # The confirmed ones that admission depends on

    @property
    def may_want_whole_cores(self) -> bool:
        return not self.options_known or self.cpu_options.get("full-pcpus-only", "0").lower() not in ("0", "f", "false")


class MemoryBlock(NamedTuple):
    """Bytes of memory, or of one size of hugepages, from a set of NUMA nodes."""

    resource: str
    size: int
    nodes: tuple[int, ...]  # Ascending


class Grant(NamedTuple):
    """What the kubelet has given to one container, or has to give in all."""

    cpus: frozenset[int] = frozenset()
    memory: tuple[MemoryBlock, ...] = ()  # Sorted
    devices: DeviceSet = NO_DEVICES
    claims: tuple[str, ...] = ()  # DRA devices, as `claim/driver/pool/device`. They have no zone.


NOTHING = Grant()
Grants = Mapping[str, Grant]  # By container name


class ListedPod(NamedTuple):
    """A pod as the podresources API lists it: by name, without its ordinary init containers."""

    key: PodName
    grants: Grants


@dataclass(frozen=True)
class Ledger:
    """One resource manager's state file."""

    enabled: bool
    pods: Mapping[str, Grants]  # By UID


@dataclass(frozen=True)
class MemoryLedger(Ledger):
    """The memory manager's state file, which also has totals for each NUMA node."""

    reserved: Mapping[tuple[int, str], int]  # Bytes given out, by NUMA node and resource
    balanced: bool  # False between the two writes that make up one change.
    cells: Mapping[int, tuple[int, ...]] | None = None  # Each node's memory group. The first captures lack it.


@dataclass(frozen=True)
class DeviceLedger(Ledger):
    """The device manager's state file, which also remembers the plugins across a restart."""

    resources: frozenset[str]


@dataclass(frozen=True)
class Ledgers:
    """The three state files. None stands for one that is not mounted or can't be read."""

    cpu: Ledger | None = None
    memory: MemoryLedger | None = None
    devices: Ledger | None = None

    @cached_property
    def pods(self) -> Mapping[str, Grants]:
        """All three, joined by UID and container."""
        joined = dict(self.memory.pods) if self.memory else {}
        for ledger in filter(None, (self.cpu, self.devices)):
            for uid, grants in ledger.pods.items():
                joined[uid] = join_grants(joined.get(uid, {}), grants)
        return joined

    @property
    def readable(self) -> Mapping[str, Ledger]:
        """By the name of the field."""
        ledgers = {"cpu": self.cpu, "memory": self.memory, "devices": self.devices}
        return {kind: ledger for kind, ledger in ledgers.items() if ledger}

    def grown_since(self, earlier: "Ledgers") -> frozenset[str]:
        """The UIDs that have a container in a state file which they didn't have there before."""
        before = earlier.readable
        return frozenset(
            uid
            for kind, ledger in self.readable.items()
            if kind in before and ledger is not before[kind]
            for uid, grants in ledger.pods.items()
            if not grants.keys() <= before[kind].pods.get(uid, {}).keys()
        )


@dataclass(frozen=True)
class Node:
    """What the agent takes from its Node object."""

    name: str
    uid: str | None = None
    resources: frozenset[str] = frozenset()  # The names in its status
    kubelet_url: str | None = None
    device_capacity: Mapping[str, int] = field(default_factory=dict, hash=False)  # Unhealthy devices count.
    exhausted_devices: frozenset[str] = frozenset()  # The device resources whose allocatable is 0
    cpu_capacity: int | None = None  # The CPUs that were online when the kubelet started
    kubelet_version: tuple[int, int] | None = None


@dataclass(frozen=True)
class Snapshot:
    """Everything that one scan read, and what it remembers of earlier ones."""

    node: Node
    machine: Machine
    config: KubeletConfig | None = None
    allocatable: Grant = NOTHING
    listed: tuple[ListedPod, ...] = ()
    ledgers: Ledgers = field(default_factory=Ledgers)
    pods: tuple[Pod, ...] = ()
    kubelet_just_started: bool = False
    last_listed: Mapping[str, Grants] = field(default_factory=dict)  # By UID: what earlier scans saw listed.
    last_resources: frozenset[str] = frozenset()  # The resources in the object's zones so far
    last_devices: DeviceSet = NO_DEVICES  # Those that earlier scans knew
    plugin_resources: frozenset[str] = frozenset()  # Those that a device plugin is known to have offered
    dra_resources: frozenset[str] = frozenset()  # The extended resources that a DeviceClass serves
    changing_uids: frozenset[str] = frozenset()  # Pods whose state file entries grew while the kubelet was asked
    kubelet_purges: bool | None = True  # Whether it releases what ended pods held. None without proof either way.

    @cached_property
    def unknown_uids(self) -> Set[str]:
        """The pods in the state files that the API doesn't know. Only the kubelet can say if they still run."""
        return self.ledgers.pods.keys() - {pod.uid for pod in self.pods if not pod.outdated_mirror}


def join_grants(first: Grants, second: Grants) -> Grants:
    """Two reports on one pod. Ids unite. Memory has no ids, so the first report of it stands."""
    joined = dict(first)
    for name, other in second.items():
        one = joined.setdefault(name, other)
        if one != other:
            joined[name] = Grant(
                one.cpus | other.cpus,
                one.memory or other.memory,
                one.devices | other.devices,
                one.claims or other.claims,
            )
    return joined
