"""Looks back at a pod that the kubelet refused, though a scheduler or a user had sent it there."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.admission.refusals import NO_SHARED_POOL, NOT_ALLOCATED, OUT_OF, PARTIAL_CORE, REFUSAL_REASONS
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.requests import PODS, CountedPod
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.reports.findings import Finding
from nrt_operator.core.reports.verdict import Verdict, judge
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values.wording import count, resource_order, some

_OUT_OF_FIGURES = re.compile(r"resource: (\S+), requested: \d+, used: (\d{1,30}), capacity: (\d{1,30})")
# The managers' own words for a shortage. Any other UnexpectedAdmissionError has nothing to do with zones.
_SHORTAGE = re.compile(r"not enough cpus|number of devices unavailable|\[memorymanager\]|failed to allocate cpus")
_OTHER_CAUSES = (
    ("failed to represent quantity", "it asks for no whole number of bytes, which the memory manager refuses"),
    ("rpc error", "the device plugin's own call failed, which has nothing to do with zones; read the plugin's log"),
    (
        "healthy devices|unregistered device|no longer healthy",
        "the device plugin had no healthy device, or had not registered yet, as just after the node or the kubelet "
        "restarts",
    ),
)


class Comparison(NamedTuple):
    """What a refused pod requested of one resource, beside what was and is free."""

    resource: str
    requested: int
    kubelet_free_then: int | None  # Node-wide. Only an `OutOf` message gives it.
    kubelet_available: Mapping[str, int]  # By zone
    scheduler_free: int  # Node-wide


class Rejection(NamedTuple):
    """A kubelet's refusal, and its likely cause."""

    node: str
    reason: str
    message: str
    figures: Sequence[Comparison]
    cause: str


def was_refused(status: Mapping[str, Any]) -> bool:
    return status.get("phase") == "Failed" and status.get("reason", "").startswith(REFUSAL_REASONS)


def examine(counted: CountedPod, status: Mapping[str, Any], now: Verdict) -> Rejection:
    """`now` is the verdict on the same pod and node with today's figures."""
    reason, message, topology = status["reason"], status.get("message", ""), now.topology
    then = {name: max(0, int(limit) - int(used)) for name, used, limit in _OUT_OF_FIGURES.findall(message)}
    figures = [
        Comparison(
            name,
            counted.requests[name],
            then.get(name),
            {zone.name: zone.figures(name).available for zone in topology.zones}
            if topology and topology.pins(name)
            else {},
            now.node.free(name),
        )
        for name in sorted(counted.requests, key=resource_order)
        if name != PODS or name in then
    ]
    return Rejection(now.node.name, reason, message, figures, _likely_cause(counted, reason, message, now))


def find_refusals(node: ClusterNode, topology: Topology | None) -> Iterator[Finding]:
    """One finding for each cause. A Deployment can leave hundreds of such pods."""
    alike = defaultdict(list)
    for counted in node.pods:
        if counted.failure and counted.failure.reason.startswith(REFUSAL_REASONS):
            now = judge(counted, NodeModel.of(node, topology), "plugin", max_copies=1)
            alike[counted.failure.reason, _likely_cause(counted, *counted.failure, now)].append(counted.pod)
    for (reason, cause), pods in alike.items():
        names = some(["/".join(pod.key) for pod in pods])
        message = f"the kubelet refused {count(len(pods), 'pod')} with {reason} ({names}): {cause}"
        fix = f"see `nrt explain -n {pods[0].namespace} {pods[0].name}`, then delete the Failed pods"
        yield Finding(node.name, "refused", message, fix)


def _likely_cause(counted: CountedPod, reason: str, message: str, now: Verdict) -> str:
    config = now.topology and now.topology.config
    if reason == PARTIAL_CORE:
        return "the kubelet grants only whole cores (full-pcpus-only), which no scheduler checks but the NUMA extender"
    if reason == NO_SHARED_POOL:
        return "its pinned containers use up the pod-level request, and leave nothing for the others"
    if reason.startswith(OUT_OF):
        resource = reason.removeprefix(OUT_OF)
        if counted.requests.get(resource, 0) > now.node.free(resource):
            return "the scheduler sees no room either, so the pod came by spec.nodeName or lost a race to another pod"
        return (
            "the kubelet counted pods that the scheduler doesn't count now: ones that have ended since, "
            "had just been deleted by force, or came back with a restart of the kubelet"
        )
    if cause := next((cause for words, cause in _OTHER_CAUSES if re.search(words, message)), None):
        return cause
    if reason == NOT_ALLOCATED and not _SHORTAGE.search(message):
        return "the kubelet's message names no shortage, so zones are not the cause; read its log and the plugin's"
    if now.topology is None:
        return "the node has no NodeResourceTopology object, so the scheduler knew nothing of its zones"
    if now.kubelet.answer == "yes":
        return "it would be admitted now, so the zones were fuller then than the scheduler knew"
    if not config or config.topology_policy != SINGLE_NUMA_NODE:
        return f"the scheduler's topology plugin filters only nodes whose policy is {SINGLE_NUMA_NODE}"
    if not now.model.plugin_objection(counted):
        return "the scheduler's topology plugin passes this pod, as it misses what init containers and sidecars keep"
    return "the scheduler's topology plugin rejects this node too, so the pod was placed without it or on older figures"
