"""All that there is to say about one pod on the nodes of a cluster."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from nrt_operator.core.cluster.manifests import Template
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.occupancy import find_occupancy
from nrt_operator.core.cluster.requests import CountedPod, count_pod
from nrt_operator.core.cluster.topology import Topology
from nrt_operator.core.fit.rejection import Rejection, examine, was_refused
from nrt_operator.core.fit.verdict import Verdict, judge, pinning_notes

_BEST_FIRST = ("yes", "unknown", "no")


@dataclass(frozen=True)
class Explanation:
    title: str
    counted: CountedPod
    notes: Sequence[str]
    verdicts: Sequence[Verdict]  # The best first. For a pod that has been admitted, they are about one more like it.
    admitted_zones: Sequence[str] | None  # None unless it is on its node now
    rejection: Rejection | None

    @property
    def fits(self) -> bool:
        return self.admitted_zones is not None or any(each.fits == "yes" for each in self.verdicts)


def explain(template: Template, nodes: Iterable[ClusterNode], topologies: Mapping[str, Topology]) -> Explanation:
    counted, status = count_pod(template.body), template.body.get("status") or {}
    pod, home = counted.pod, topologies.get(counted.node or "")
    admitted_zones, rejection, verdicts = None, None, []
    if pod.admitted and not pod.finished:
        shares = find_occupancy(home, [pod]).shares if home else ()
        admitted_zones = list(
            dict.fromkeys(zone for each in shares if each.owner == counted.name for zone in each.zones)
        )
    for node in nodes:
        if node.name == counted.node and not pod.admitted:  # It must not compete with itself.
            node = replace(node, pods=[each for each in node.pods if each.name != counted.name])
        verdicts.append(judge(counted, node, topologies.get(node.name)))
        if node.name == counted.node and was_refused(status):
            rejection = examine(counted, status, verdicts[-1])
    verdicts.sort(key=lambda each: (each.node.name != counted.node, _BEST_FIRST.index(each.fits), len(each.lacks)))
    return Explanation(template.title, counted, list(pinning_notes(pod)), verdicts, admitted_zones, rejection)
