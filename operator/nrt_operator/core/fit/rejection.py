"""Looks back at a pod that the kubelet refused, though a scheduler or a user had sent it there."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.cluster.requests import PODS, CountedPod
from nrt_operator.core.cluster.wording import resource_order
from nrt_operator.core.fit.outcomes import MISALIGNED, NOT_ALLOCATED, OUT_OF, PARTIAL_CORE
from nrt_operator.core.fit.verdict import Verdict

_OUT_OF_FIGURES = re.compile(r"resource: (\S+), requested: \d+, used: (\d{1,30}), capacity: (\d{1,30})")


class Comparison(NamedTuple):
    resource: str
    requested: int
    kubelet_free_then: int | None  # Node-wide. Only an `OutOf` message gives it.
    kubelet_available: Mapping[str, int]  # By zone
    scheduler_free: int  # Node-wide


class Rejection(NamedTuple):
    node: str
    reason: str
    message: str
    figures: Sequence[Comparison]
    cause: str


def was_refused(status: Mapping[str, Any]) -> bool:
    reasons = (MISALIGNED, PARTIAL_CORE, NOT_ALLOCATED, OUT_OF)
    return status.get("phase") == "Failed" and status.get("reason", "").startswith(reasons)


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


def _likely_cause(counted: CountedPod, reason: str, message: str, now: Verdict) -> str:
    config = now.topology and now.topology.config
    if reason == PARTIAL_CORE:
        return "the kubelet grants only whole cores (full-pcpus-only), and no scheduler checks that"
    if reason.startswith(OUT_OF):
        resource = reason.removeprefix(OUT_OF)
        if counted.requests.get(resource, 0) > now.node.free(resource):
            return "the scheduler sees no room either, so the pod came by spec.nodeName or lost a race to another pod"
        return (
            "the kubelet counted pods that the scheduler doesn't count now: ones that have ended since, "
            "had just been deleted by force, or came back with a restart of the kubelet"
        )
    if "healthy devices" in message or "unregistered device" in message:
        return "the device plugin had not registered yet, as happens just after the node or the kubelet restarts"
    if now.topology is None:
        return "the node has no NodeResourceTopology object, so the scheduler knew nothing of its zones"
    if now.kubelet.admits == "yes":
        return "it would be admitted now, so the zones were fuller then than the scheduler knew"
    if not config or config.topology_policy != SINGLE_NUMA_NODE:
        return f"the scheduler's topology plugin filters only nodes whose policy is {SINGLE_NUMA_NODE}"
    if now.scheduler.admits == "yes":
        return "the scheduler's topology plugin passes this pod, as it misses what init containers and sidecars keep"
    return "the scheduler's topology plugin rejects this node too, so the pod was placed without it or on older figures"
