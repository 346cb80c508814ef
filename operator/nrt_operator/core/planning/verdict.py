"""Joins the node-wide books, the kubelet's admission and the scheduler's filter into one answer for a node."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.admission.kubelet import Admission, Placement, admit
from nrt_operator.core.admission.refusals import OUT_OF, RefusedError, Shortage, UndecidedError
from nrt_operator.core.cluster.dra import CLASS_RESOURCE_PREFIX, CPU_DRIVER, Room
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.occupancy import RESERVED, find_occupancy
from nrt_operator.core.cluster.requests import CountedPod, exclusive_requests
from nrt_operator.core.cluster.schedulers import SchedulerKind
from nrt_operator.core.planning.plugin_filter import filter_objection
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values.names import CPU, CPU_POLICY, MEMORY, MEMORY_POLICY, is_device, is_memory
from nrt_operator.core.values.wording import format_amount, resource_order

Answer = Literal["yes", "no", "unknown"]
Standing = Literal["fits", "unknown", "not now", "never", "excluded"]

BEST_FIRST: tuple[Standing, ...] = ("fits", "unknown", "not now", "never", "excluded")
NOT_CHECKED = (
    "pod affinity",
    "topology spread",
    "volumes",
    "ports",
    "DRA claims",
    "quotas",
    "LimitRanges",
    "what admission plugins add",
)

_DRA_SERVES_EXTENDED_FROM = (1, 36)


class Opinion(NamedTuple):
    """What the kubelet, or the scheduler, would do with the pod."""

    admits: Answer
    message: str | None = None
    reason: str | None = None  # What the kubelet would write into the pod's status


class Lack(NamedTuple):
    """A shortage, and the pods that cause it."""

    shortage: Shortage
    holders: Sequence[tuple[str, int]]  # Pods and their amounts, the largest first


@dataclass(frozen=True)
class Verdict:
    """The answer for one pod on one node."""

    node: ClusterNode
    topology: Topology | None
    kubelet: Opinion
    scheduler: Opinion
    placements: Sequence[Placement]
    lacks: Sequence[Lack]
    copies: int
    copies_exact: bool
    notes: Sequence[str]
    node_wide_copies: int = 0  # As many as the requests alone leave room for
    # `explain` fills in the rest.
    excluded: bool = False  # A selector, a taint or the node's state keeps the pod away.
    never: str | None = None  # Why it wouldn't fit even if the node were empty
    stale: bool = False  # The node has no ready agent to keep its object current.

    @property
    def fits(self) -> Answer:
        answers = (self.kubelet.admits, self.scheduler.admits)
        return "no" if "no" in answers else "unknown" if "unknown" in answers else "yes"

    @property
    def standing(self) -> Standing:
        if self.fits != "no":
            return "fits" if self.fits == "yes" else "unknown"
        return "excluded" if self.excluded else "never" if self.never else "not now"

    @property
    def cause(self) -> str | None:
        """Why the answer isn't yes."""
        if self.never:
            return self.never
        opinions = (self.scheduler, self.kubelet) if self.excluded else (self.kubelet, self.scheduler)
        return next((opinion.message for opinion in opinions if opinion.admits == self.fits != "yes"), None)

    def zone_names(self, positions: Sequence[int]) -> list[str]:
        return [self.topology.zones[position].name for position in positions] if self.topology else []


def judge(
    counted: CountedPod,
    node: ClusterNode,
    topology: Topology | None,
    scheduler: SchedulerKind = "plugin",
    max_copies: int | None = None,
) -> Verdict:
    """By resources alone. The plugin's filter decides only if `scheduler` is the plugin, and is otherwise a note."""
    requests = {name: size for name in sorted(counted.requests, key=resource_order) if (size := counted.requests[name])}
    from_dra = {name: served for name in requests if (served := _dra_room(name, node))}
    free = {name: from_dra[name].most if name in from_dra else node.free(name) for name in requests}
    short = [Shortage(name, (), size, free[name]) for name, size in requests.items() if size > free[name]]
    room = min(free[name] // size for name, size in requests.items())
    limit = room if max_copies is None else min(room, max_copies)
    kubelet, admission, shortages = _ask_kubelet(counted.pod, node, topology, limit)
    if kubelet.admits != "no":
        kubelet = _count_node_wide(short, node, topology, from_dra) or kubelet

    objection = None if short else filter_objection(counted, topology, node)
    notes = list(_node_notes(counted.pod, node, topology, from_dra))
    if short and scheduler != "none":
        opinion = Opinion("no", _describe_node_wide(short))
    elif objection and scheduler == "plugin":
        opinion = Opinion("no", objection)
    else:
        opinion = _doubt(requests, node, from_dra)
        if objection and kubelet.admits == "yes":
            notes.append(f"a scheduler with the topology plugin would reject the node: {objection}")

    admitted = kubelet.admits == opinion.admits == "yes"
    sure = min((from_dra[name].least // requests[name] for name in from_dra), default=admission.copies)
    refused = "no" in (kubelet.admits, opinion.admits)
    exact = (admission.copies_exact and sure >= admission.copies) if admitted else refused
    return Verdict(
        node=node,
        topology=topology,
        kubelet=kubelet,
        scheduler=opinion,
        placements=admission.placements if kubelet.admits == "yes" else (),
        lacks=[*_zone_lacks(shortages, short, node, topology), *(_node_lack(shortage, node) for shortage in short)],
        copies=max(1, min(admission.copies, sure)) if admitted else 0,
        copies_exact=exact,
        notes=notes,
        node_wide_copies=room,
    )


def free_for_pods(resource: str, node: ClusterNode) -> int:
    """Node-wide, and from DRA where that serves the resource."""
    served = _dra_room(resource, node) if node.dra else None
    return served.most if served else node.free(resource)


def pinning_notes(pod: Pod) -> Iterator[str]:
    """Why no kubelet would pin the pod, or a part of it."""
    if pod.pod_level_resources:
        yield (
            "its CPUs and memory are not pinned, because it has pod-level resources, "
            "unless a kubelet has the feature gate PodLevelResourceManagers"
        )
    elif not pod.guaranteed:
        culprits = (f" (see container {container.name})" for container in pod.containers if not container.guaranteed)
        yield (
            "its CPUs and memory are not pinned, because its QoS class is not Guaranteed: every container needs "
            f"cpu and memory limits that equal its requests{next(culprits, '')}"
        )
    else:
        for container in pod.containers:
            if not container.whole_cpus:
                name, cpus = container.name, format_amount(CPU, container.requests.get(CPU, 0))
                yield f"container {name} runs on the shared CPUs, because {cpus} is not a whole number of them"


def _ask_kubelet(
    pod: Pod, node: ClusterNode, topology: Topology | None, max_copies: int
) -> tuple[Opinion, Admission, Sequence[Shortage]]:
    nothing = Admission([], 0, copies_exact=False)
    try:
        return Opinion("yes"), admit(pod, node, topology, max_copies), ()
    except UndecidedError as doubt:
        return Opinion("unknown", str(doubt)), nothing, ()
    except RefusedError as refusal:
        if topology and topology.estimated and _is_estimated(refusal.shortages, node, topology):
            return Opinion("unknown", f"by cautious estimates, {refusal}"), nothing, refusal.shortages
        return Opinion("no", str(refusal), refusal.reason), nothing, refusal.shortages


def _is_estimated(shortages: Sequence[Shortage], node: ClusterNode, topology: Topology) -> bool:
    """The agent estimates what init containers keep, and how memory is split where it can span zones."""
    spans = topology.config is None or topology.config.topology_policy in ("best-effort", "restricted")
    if spans and node.live_pods and any(is_memory(shortage.resource) for shortage in shortages):
        return True
    kept = {
        name
        for counted in node.live_pods
        for container in counted.pod.containers
        if container.kind == "init"
        for name in exclusive_requests(counted.pod, container)
    }
    return any(shortage.resource in kept for shortage in shortages)


def _dra_room(resource: str, node: ClusterNode) -> Room | None:
    """The scheduler and the kubelet defer to DRA for an extended resource of which the Node has none."""
    if "/" not in resource or node.allocatable.get(resource):
        return None
    if node.dra:
        return node.dra.room_for(resource)
    may_be_served = resource.startswith(CLASS_RESOURCE_PREFIX) or node.kubelet_version >= _DRA_SERVES_EXTENDED_FROM
    return Room(0, 2**31) if may_be_served else None


def _count_node_wide(
    short: Sequence[Shortage], node: ClusterNode, topology: Topology | None, from_dra: Mapping[str, Room]
) -> Opinion | None:
    """Admit in pkg/kubelet/lifecycle/predicate.go, which runs after the resource managers."""
    doubt = None
    for shortage in short:
        name = shortage.resource
        if name in from_dra or (is_device(name) and name not in node.allocatable):
            continue  # The kubelet passes over an extended resource that its node doesn't have at all.
        # sanitizeNodeAllocatable in devicemanager/manager.go raises the Node's figure to what that manager gave out,
        # so a pod on an unhealthy device takes nothing from the healthy ones.
        unhealthy = node.capacity.get(name, 0) - node.allocatable.get(name, 0) if is_device(name) else 0
        if unhealthy <= 0 or shortage.requested > min(node.allocatable[name], shortage.available + unhealthy):
            return Opinion("no", _describe_node_wide(short), OUT_OF + name)
        if not (topology and name in topology.devices):
            doubt = Opinion("unknown", f"it depends on whether the {name} devices in use are the unhealthy ones")
    return doubt


def _doubt(requests: Mapping[str, int], node: ClusterNode, from_dra: Mapping[str, Room]) -> Opinion:
    """What a scheduler says that finds no shortage in what is known."""
    if not node.all_pods_known:
        return Opinion("unknown", "node-wide, it depends on the requests of pods that couldn't be read")
    for name, room in from_dra.items():
        if room.least < requests[name]:
            return Opinion("unknown", f"it depends on whether DRA has {name} free there, which can't be counted")
    return Opinion("yes")


def _describe_node_wide(short: Sequence[Shortage]) -> str:
    return f"node-wide, requests leave too little {' and '.join(shortage.resource for shortage in short)}"


def _node_notes(pod: Pod, node: ClusterNode, topology: Topology | None, from_dra: Mapping[str, Room]) -> Iterator[str]:
    for name in from_dra:
        if node.dra:
            yield f"DRA serves {name} there, and the kubelet doesn't align such devices"
    if not (topology and topology.zones):
        return
    wanted = {name for container in pod.containers for name in exclusive_requests(pod, container)}
    for resource, manager, policy in ((CPU, "CPU", CPU_POLICY), (MEMORY, "memory", MEMORY_POLICY)):
        if resource not in wanted or topology.pins(resource):
            continue
        if resource == CPU and node.dra and node.dra.serves_cpus:
            yield f"the driver {CPU_DRIVER} pins CPUs there, and only for a container with a claim"
        elif policy in topology.attributes:
            yield f"its {resource} is not pinned, because the kubelet's {manager} manager is off"
        else:
            yield f"the object offers no {resource}, which is how other updaters show that it isn't pinned"
    if wanted and topology.estimated:
        yield "the zones' figures are cautious estimates, so there may be more room"
    if wanted and not topology.ours:
        yield "another updater wrote the figures, which may omit init containers, memory groups and whole-core rules"


def _node_lack(shortage: Shortage, node: ClusterNode) -> Lack:
    amounts = Counter({counted.name: counted.requests.get(shortage.resource, 0) for counted in node.live_pods})
    return Lack(shortage, (+amounts).most_common())


def _zone_lacks(
    shortages: Sequence[Shortage], node_wide: Sequence[Shortage], node: ClusterNode, topology: Topology | None
) -> Iterator[Lack]:
    if not (shortages and topology):
        return
    occupancy = find_occupancy(topology, (counted.pod for counted in node.pods))
    shares = [share for share in occupancy.shares if share.kind != RESERVED]
    for shortage in shortages:
        if not shortage.zones and any(other.resource == shortage.resource for other in node_wide):
            continue
        zones = {topology.zones[position].name for position in shortage.zones}
        amounts: Counter[str] = Counter()
        for share in shares:
            if not zones or zones.intersection(share.zones):
                amounts[share.owner] += share.amounts.get(shortage.resource, 0)
        yield Lack(shortage, (+amounts).most_common())
