"""What there is to say about one pod on one node: the kubelet's answer and the scheduler's, and who is in the way."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.admission.fit import Answer, Fit, Placement, Shortage, combine
from nrt_operator.core.cluster.dra import CPU_DRIVER
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.requests import CountedPod, exclusive_total
from nrt_operator.core.cluster.schedulers import SchedulerKind
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.node_wide import Books, kubelet_objection, open_books
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values.names import CPU, CPU_POLICY, MEMORY, MEMORY_POLICY
from nrt_operator.core.values.quantity import scale_of
from nrt_operator.core.values.wording import format_amount

Standing = Literal["fits", "unknown", "not now", "never", "excluded"]

BEST_FIRST: tuple[Standing, ...] = ("fits", "unknown", "not now", "never", "excluded")
UNKNOWN_PODS = "(other pods)"  # In place of a holder's name, where the API doesn't show it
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


class Lack(NamedTuple):
    """A shortage, and the pods that cause it."""

    shortage: Shortage
    holders: Sequence[tuple[str, int]]  # Pods and their amounts, the largest first


@dataclass(frozen=True)
class Verdict:
    """The answer for one pod on one node."""

    model: NodeModel
    kubelet: Fit
    scheduler: Fit
    lacks: Sequence[Lack]
    notes: Sequence[str]
    node_wide_copies: int  # As many as the requests alone leave room for
    # `explain` fills in the rest.
    excluded: bool = False  # A selector, a taint or the node's state keeps the pod away.
    never: str | None = None  # Why it wouldn't fit even if the node were empty
    stale: bool = False  # The node's object isn't trusted, or no ready agent keeps it current.

    @property
    def node(self) -> ClusterNode:
        return self.model.node

    @property
    def topology(self) -> Topology | None:
        return self.model.topology

    @property
    def placements(self) -> Sequence[Placement]:
        return self.kubelet.placements

    @cached_property
    def _joint(self) -> Fit:
        """The scheduler's reason comes first where it keeps the pod away from the node."""
        return combine(self.scheduler, self.kubelet) if self.excluded else combine(self.kubelet, self.scheduler)

    @property
    def fits(self) -> Answer:
        return self._joint.answer

    @property
    def copies(self) -> int:
        return self._joint.copies

    @property
    def copies_exact(self) -> bool:
        return not self._joint.more_may_fit

    @property
    def standing(self) -> Standing:
        if self.fits != "no":
            return "fits" if self.fits == "yes" else "unknown"
        return "excluded" if self.excluded else "never" if self.never else "not now"

    @property
    def cause(self) -> str | None:
        """Why the answer isn't yes."""
        return self.never or self._joint.message


def judge(pod: CountedPod, model: NodeModel, scheduler: SchedulerKind, max_copies: int | None = None) -> Verdict:
    """Judges one pod on one node, by resources alone."""
    books = open_books(pod, model.node, model.unclaimed)
    copies = max(1, books.copies if max_copies is None else min(books.copies, max_copies))
    admission = kubelet = model.admission(pod, copies)
    if admission.answer != "no":
        kubelet = kubelet_objection(books, model.node, model.topology) or admission
    scheduling = model.scheduling(pod, scheduler, copies)
    if scheduler == "none" and scheduling.shortages and kubelet.answer == "no":
        scheduling = Fit("yes")  # No scheduler sees the pod.
    notes = list(_node_notes(pod.pod, model.node, model.topology, books))
    short = books.shortages
    lacks = [*_zone_lacks(admission.shortages, short, model), *(_node_lack(shortage, model.node) for shortage in short)]
    return Verdict(model, kubelet, scheduling, lacks, notes, books.copies)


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


def _node_notes(pod: Pod, node: ClusterNode, topology: Topology | None, books: Books) -> Iterator[str]:
    for name in books.from_dra:
        if node.dra:
            yield f"DRA serves {name} there, and the kubelet doesn't align such devices"
    if not (topology and topology.zones):
        return
    wanted = exclusive_total(pod)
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


def _zone_lacks(shortages: Sequence[Shortage], node_wide: Sequence[Shortage], model: NodeModel) -> Iterator[Lack]:
    for shortage in shortages:
        if not shortage.zones and any(other.resource == shortage.resource for other in node_wide):
            continue
        amounts: Counter[str] = Counter()
        for pod, resource, zones, amount, _ in model.portions:
            if resource == shortage.resource and not (shortage.zones and set(zones).isdisjoint(shortage.zones)):
                amounts[pod or UNKNOWN_PODS] += amount * scale_of(resource)
        yield Lack(shortage, (+amounts).most_common())
