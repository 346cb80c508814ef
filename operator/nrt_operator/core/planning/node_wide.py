"""The node-wide sums of requests, which the scheduler and the kubelet each keep."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nrt_operator.core.admission.fit import Fit, Shortage, cant_tell
from nrt_operator.core.admission.refusals import OUT_OF
from nrt_operator.core.cluster.dra import CLASS_RESOURCE_PREFIX, FreeDevices
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.requests import CountedPod
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values.names import is_device
from nrt_operator.core.values.wording import resource_order

_DRA_SERVES_EXTENDED_FROM = (1, 36)


class Books(NamedTuple):
    """A pod's requests beside what a node has free."""

    requests: Mapping[str, int]
    free: Mapping[str, int]  # At most, where DRA serves the resource
    from_dra: Mapping[str, FreeDevices]

    @property
    def shortages(self) -> list[Shortage]:
        short = [name for name, size in self.requests.items() if size > self.free[name]]
        return [Shortage(name, (), self.requests[name], self.free[name]) for name in sorted(short, key=resource_order)]

    @property
    def copies(self) -> int:
        """How many such pods the requests alone leave room for."""
        return min(self.free[name] // size for name, size in self.requests.items())


def open_books(pod: CountedPod, node: ClusterNode, unclaimed: Sequence[CountedPod] = ()) -> Books:
    """`unclaimed` has pods on the node that no DRA claim stands for yet."""
    requests, from_dra = {name: size for name, size in pod.requests.items() if size}, {}
    for name in requests:
        if room := _dra_room(name, node):
            taken = sum(other.requests.get(name, 0) for other in unclaimed)
            from_dra[name] = FreeDevices(max(0, room.least - taken), max(0, room.most - taken))
    return Books(
        requests, {name: from_dra[name].most if name in from_dra else node.free(name) for name in requests}, from_dra
    )


def count_requests(pod: CountedPod, node: ClusterNode, copies: int, unclaimed: Sequence[CountedPod] = ()) -> Fit:
    """Answers as the scheduler's NodeResourcesFit does."""
    books = open_books(pod, node, unclaimed)
    if short := books.shortages:
        return Fit("no", _describe(short), shortages=short)
    if not node.all_pods_known:
        return cant_tell("node-wide, it depends on the requests of pods that couldn't be read")
    most = sure = min(copies, books.copies)
    for name, room in books.from_dra.items():
        if not (sure := min(sure, room.least // books.requests[name])):
            return cant_tell(f"it depends on whether DRA has {name} free there, which can't be counted")
    return Fit("yes", copies=sure, more_may_fit=sure < most)


def kubelet_objection(books: Books, node: ClusterNode, topology: Topology | None) -> Fit | None:
    """Answers as Admit in pkg/kubelet/lifecycle/predicate.go does, which runs after the resource managers."""
    doubt, short = None, books.shortages
    for name, _, requested, available in short:
        if name in books.from_dra or (is_device(name) and name not in node.allocatable):
            continue  # The kubelet passes over an extended resource that its node doesn't have at all.
        # sanitizeNodeAllocatable in devicemanager/manager.go raises the Node's figure to what that manager gave out,
        # so a pod on an unhealthy device takes nothing from the healthy ones.
        unhealthy = node.capacity.get(name, 0) - node.allocatable.get(name, 0) if is_device(name) else 0
        if unhealthy <= 0 or requested > min(node.allocatable[name], available + unhealthy):
            return Fit("no", _describe(short), OUT_OF + name)
        if not (topology and name in topology.devices):
            doubt = cant_tell(f"it depends on whether the {name} devices in use are the unhealthy ones")
    return doubt


def free_for_pods(resource: str, node: ClusterNode) -> int:
    """Gives what is free node-wide, or from DRA where that serves the resource."""
    served = _dra_room(resource, node) if node.dra else None
    return served.most if served else node.free(resource)


def _dra_room(resource: str, node: ClusterNode) -> FreeDevices | None:
    """The scheduler and the kubelet defer to DRA for an extended resource of which the Node has none."""
    if "/" not in resource or node.allocatable.get(resource):
        return None
    if node.dra:
        return node.dra.room_for(resource)
    may_be_served = resource.startswith(CLASS_RESOURCE_PREFIX) or node.kubelet_version >= _DRA_SERVES_EXTENDED_FROM
    return FreeDevices(0, 2**31) if may_be_served else None


def _describe(short: Sequence[Shortage]) -> str:
    return f"node-wide, requests leave too little {' and '.join(shortage.resource for shortage in short)}"
