"""Everything that one scan knows. NUMA nodes go by their kernel ids here; zones get their names later."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from nrt_operator.core.accounting.pods import Pod, PodName

TOPOLOGY_POLICIES = ("none", "best-effort", "restricted", "single-numa-node")
TOPOLOGY_SCOPES = ("container", "pod")
SINGLE_NUMA_NODE = "single-numa-node"
POD_LEVEL = ""  # Stands for a container's name where the pod as a whole holds something.


@dataclass(frozen=True)
class NumaNode:
    id: int
    cpus: frozenset[int]
    memory: Mapping[str, int]  # Bytes of `memory`, which includes the hugepages, and of each hugepage size.
    distances: Mapping[int, int]


@dataclass(frozen=True)
class Machine:
    nodes: tuple[NumaNode, ...]  # In id order
    threads_per_core: int = 1

    @cached_property
    def node_of_cpu(self) -> Mapping[int, int]:
        return {cpu: node.id for node in self.nodes for cpu in node.cpus}

    @cached_property
    def zone_of_node(self) -> Mapping[int | None, int]:
        """Lacks the nodes that a device plugin may make up."""
        return {node.id: zone for zone, node in enumerate(self.nodes)}


@dataclass(frozen=True)
class KubeletConfig:
    topology_policy: str = "none"
    topology_scope: str = "container"
    max_numa_nodes: int = 8
    cpu_options: Mapping[str, str] = field(default_factory=dict)
    # Only what the config says. `managers.py` finds what the kubelet runs.
    pins_cpus: bool = False
    pins_memory: bool = False


class MemoryBlock(NamedTuple):
    resource: str
    size: int
    nodes: tuple[int, ...]  # Ascending


class Device(NamedTuple):
    """A device on several NUMA nodes has one of these for each."""

    resource: str
    id: str
    node: int | None


class Grant(NamedTuple):
    """What the kubelet has given to one container, or has to give in all."""

    cpus: frozenset[int] = frozenset()
    memory: tuple[MemoryBlock, ...] = ()  # Sorted
    devices: frozenset[Device] = frozenset()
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
    reserved: Mapping[tuple[int, str], int]  # Bytes given out, by NUMA node and resource
    balanced: bool  # False between the two writes that make up one change.


@dataclass(frozen=True)
class Ledgers:
    """None stands for a state file that is not mounted or can't be read."""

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


@dataclass(frozen=True)
class Node:
    name: str
    uid: str | None = None
    resources: frozenset[str] = frozenset()  # The names in its status
    kubelet_url: str | None = None


@dataclass(frozen=True)
class Snapshot:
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

    @cached_property
    def unknown_uids(self) -> Set[str]:
        """The pods in the state files that the API doesn't know. Only the kubelet can say if they still run."""
        return self.ledgers.pods.keys() - {pod.uid for pod in self.pods}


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
