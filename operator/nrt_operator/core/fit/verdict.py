"""Joins the node-wide books, the kubelet's admission and the scheduler's filter into one answer for a node."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.occupancy import RESERVED, find_occupancy
from nrt_operator.core.cluster.requests import CountedPod, exclusive_requests
from nrt_operator.core.cluster.topology import Topology
from nrt_operator.core.cluster.wording import format_amount, resource_order
from nrt_operator.core.fit.kubelet import Admission, Placement, admit
from nrt_operator.core.fit.outcomes import OUT_OF, RefusedError, Shortage, UndecidedError
from nrt_operator.core.fit.scheduler import filter_objection
from nrt_operator.core.values.names import CPU, MEMORY, is_device

Answer = Literal["yes", "no", "unknown"]

NOT_CHECKED = ("node selectors", "affinity", "taints", "volumes", "ports", "DRA claims", "quotas", "LimitRanges")


class Opinion(NamedTuple):
    admits: Answer
    message: str | None = None
    reason: str | None = None  # What the kubelet would write into the pod's status


class Lack(NamedTuple):
    shortage: Shortage
    holders: Sequence[tuple[str, int]]  # Pods and their amounts, the largest first


@dataclass(frozen=True)
class Verdict:
    node: ClusterNode
    topology: Topology | None
    kubelet: Opinion
    scheduler: Opinion
    placements: Sequence[Placement]
    lacks: Sequence[Lack]
    copies: int
    copies_exact: bool
    notes: Sequence[str]

    @property
    def fits(self) -> Answer:
        return "no" if self.scheduler.admits == "no" else self.kubelet.admits

    def zone_names(self, positions: Sequence[int]) -> list[str]:
        return [self.topology.zones[position].name for position in positions] if self.topology else []


def judge(counted: CountedPod, node: ClusterNode, topology: Topology | None) -> Verdict:
    requests = {name: counted.requests[name] for name in sorted(counted.requests, key=resource_order)}
    short = [Shortage(name, (), size, node.free(name)) for name, size in requests.items() if size > node.free(name)]
    room = min(node.free(name) // size for name, size in requests.items() if size)
    kubelet, admission, shortages = Opinion("yes"), Admission([], 0, copies_exact=True), []
    try:
        admission = admit(counted.pod, node, topology, room)
    except RefusedError as refusal:
        kubelet, shortages = Opinion("no", str(refusal), refusal.reason), list(refusal.shortages)
    except UndecidedError as doubt:
        kubelet, admission = Opinion("unknown", str(doubt)), Admission([], 0, copies_exact=False)

    node_wide = f"node-wide, requests leave too little {' and '.join(each.resource for each in short)}"
    # The kubelet passes over an extended resource that its node doesn't have at all.
    counted_by_kubelet = [each for each in short if each.resource in node.allocatable or not is_device(each.resource)]
    if counted_by_kubelet and kubelet.admits != "no":
        kubelet = Opinion("no", node_wide, OUT_OF + counted_by_kubelet[0].resource)
    objection = node_wide if short else filter_objection(counted, topology)
    fits = not objection and kubelet.admits != "no"
    return Verdict(
        node=node,
        topology=topology,
        kubelet=kubelet,
        scheduler=Opinion("no", objection) if objection else Opinion("yes"),
        placements=admission.placements if kubelet.admits == "yes" else (),
        lacks=[*_zone_lacks(shortages, short, node, topology), *(_node_lack(each, node) for each in short)],
        copies=admission.copies if fits else 0,
        copies_exact=admission.copies_exact or not fits,
        notes=list(_node_notes(counted.pod, topology)) if topology else [],
    )


def pinning_notes(pod: Pod) -> Iterator[str]:
    """Why no kubelet would pin the pod, or a part of it."""
    if pod.pod_level_resources:
        yield "its CPUs and memory are not pinned, because it has pod-level resources"
    elif not pod.guaranteed:
        culprit = next((f" (see container {each.name})" for each in pod.containers if not each.guaranteed), "")
        yield (
            "its CPUs and memory are not pinned, because its QoS class is not Guaranteed: every container needs "
            f"cpu and memory limits that equal its requests{culprit}"
        )
    else:
        for each in pod.containers:
            if not each.whole_cpus:
                cpus = format_amount(CPU, each.requests.get(CPU, 0))
                yield f"container {each.name} runs on the shared CPUs, because {cpus} is not a whole number of them"


def _node_notes(pod: Pod, topology: Topology) -> Iterator[str]:
    wanted = {name for each in pod.containers for name in exclusive_requests(pod, each)}
    for resource, manager in ((CPU, "CPU"), (MEMORY, "memory")):
        if resource in wanted and not topology.pins(resource):
            yield f"its {resource} is not pinned, because the kubelet's {manager} manager is off"
    if wanted and topology.estimated:
        yield "the zones' figures are cautious estimates, so there may be more room"
    if wanted and not topology.ours:
        yield "another updater wrote the figures, which may omit init containers, memory groups and whole-core rules"


def _node_lack(shortage: Shortage, node: ClusterNode) -> Lack:
    amounts = Counter({each.name: each.requests.get(shortage.resource, 0) for each in node.live_pods})
    return Lack(shortage, (+amounts).most_common())


def _zone_lacks(
    shortages: Sequence[Shortage], node_wide: Sequence[Shortage], node: ClusterNode, topology: Topology | None
) -> Iterator[Lack]:
    if not (shortages and topology):
        return
    shares = [
        each for each in find_occupancy(topology, (each.pod for each in node.pods)).shares if each.kind != RESERVED
    ]
    for shortage in shortages:
        if not shortage.zones and any(each.resource == shortage.resource for each in node_wide):
            continue
        zones = {topology.zones[position].name for position in shortage.zones}
        amounts: Counter[str] = Counter()
        for share in shares:
            if not zones or zones.intersection(share.zones):
                amounts[share.owner] += share.amounts.get(shortage.resource, 0)
        yield Lack(shortage, (+amounts).most_common())
