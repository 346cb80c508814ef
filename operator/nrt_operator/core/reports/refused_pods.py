"""Looks back at a pod that the kubelet refused, though a scheduler or a user had sent it there."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.admission.refusals import (
    NO_POD_LEVEL,
    NO_SHARED_POOL,
    NOT_ALLOCATED,
    OUT_OF,
    PARTIAL_CORE,
    REFUSAL_REASONS,
)
from nrt_operator.core.cluster.origins import Origin
from nrt_operator.core.cluster.requests import PODS, CountedPod, Failure
from nrt_operator.core.cluster.schedulers import Schedulers
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.topology.refusal_record import RefusalRecord
from nrt_operator.core.values.wording import resource_order

_OUT_OF_FIGURES = re.compile(r"resource: (\S+), requested: \d+, used: (\d{1,30}), capacity: (\d{1,30})")
# The managers' own words for a shortage. Any other UnexpectedAdmissionError has nothing to do with zones.
_SHORTAGE = re.compile(r"not enough cpus|number of devices unavailable|\[memorymanager\]|failed to allocate cpus")
_AGAIN = "create the pod again"
# What the kubelet's reason or message says by itself: its words, the cause and the fix
_PLAIN_CAUSES = (
    (PARTIAL_CORE, "the kubelet grants only whole cores (full-pcpus-only)", "request a multiple of a core's threads"),
    (
        NO_SHARED_POOL,
        "its pinned containers use up the pod-level request, and leave nothing for the others",
        "raise the pod-level request",
    ),
    (NO_POD_LEVEL, "the kubelet has the feature gate PodLevelResources off", "set the resources on each container"),
    (
        "failed to represent quantity",
        "it asks for no whole number of bytes, which the memory manager refuses",
        "request its memory in whole Mi",
    ),
    ("rpc error", "the device plugin's own call failed, which has nothing to do with zones", "read that plugin's log"),
    (
        "healthy devices|unregistered device|no longer healthy",
        "the device plugin had no healthy device, or had not registered yet, as just after the node or the kubelet "
        "restarts",
        f"once the device plugin is up, {_AGAIN}",
    ),
)


class Comparison(NamedTuple):
    """What a refused pod requested of one resource, beside what was and is free."""

    requested: int
    kubelet_free_then: int | None  # Node-wide. Only an `OutOf` message gives it.
    kubelet_available: Mapping[str, int]  # By zone
    scheduler_free: int  # Node-wide
    kubelet_available_then: Mapping[str, int]  # By zone. Empty unless the agent's Event gives it.


class Refusal(NamedTuple):
    """A kubelet's refusal, its likely cause, and what to do about it."""

    node: str
    reason: str
    message: str
    cause: str
    fix: str
    figures: Mapping[str, Comparison]


def was_refused(pod: CountedPod) -> bool:
    return pod.failure is not None and pod.failure.reason.startswith(REFUSAL_REASONS)


def examine(
    pod: CountedPod, origin: Origin, model: NodeModel, schedulers: Schedulers, record: RefusalRecord | None = None
) -> Refusal:
    """Sets a refused pod beside its node as that is now, and as the record has it."""
    failure, topology = pod.failure or Failure("", ""), model.topology
    then = {name: max(0, int(limit) - int(used)) for name, used, limit in _OUT_OF_FIGURES.findall(failure.message)}
    figures = {}
    for name in sorted(pod.requests.keys() - ({PODS} - then.keys()), key=resource_order):
        zones = topology.zones if topology and topology.pins(name) else ()
        available = {zone.name: zone.figures(name).available for zone in zones}
        recorded = (record or {}).get(name, {})
        figures[name] = Comparison(pod.requests[name], then.get(name), available, model.node.free(name), recorded)
    diagnosis = _by_message(pod, failure, model) or _by_scheduler(pod, origin, model, schedulers)
    return Refusal(model.name, *failure, *diagnosis, figures)


def _by_message(pod: CountedPod, failure: Failure, model: NodeModel) -> tuple[str, str] | None:
    """The cause and the fix, unless the pod simply found no room in the zones."""
    reason, message = failure
    if reason.startswith(OUT_OF):
        resource = reason.removeprefix(OUT_OF)
        if pod.requests.get(resource, 0) > model.node.free(resource):
            cause = "the scheduler sees no room either, so the pod came by spec.nodeName or lost a race to another pod"
            return cause, "let a scheduler choose its node"
        cause = (
            "the kubelet counted pods that the scheduler doesn't count now: ones that have ended since, "
            "had just been deleted by force, or came back with a restart of the kubelet"
        )
        return cause, _AGAIN
    for words, cause, fix in _PLAIN_CAUSES:
        if re.search(words, f"{reason} {message}"):
            return cause, fix
    if reason == NOT_ALLOCATED and not _SHORTAGE.search(message):
        return "the kubelet's message names no shortage, so zones are not the cause", "read the kubelet's log"
    return None


def _by_scheduler(pod: CountedPod, origin: Origin, model: NodeModel, schedulers: Schedulers) -> tuple[str, str]:
    """Why a pod that found no room in the zones was sent there, and the fix."""
    scheduler, advice = schedulers.of_spec(origin.spec), schedulers.advice
    if (when_empty := model.emptied().admission(pod)).answer == "no":
        fix = "request no more than one zone has, or use nodes with larger zones or the policy restricted"
        return f"the node couldn't hold it even if it were empty: {when_empty.message}", fix
    if scheduler.kind == "none":
        return "it names its node, so no scheduler checked the zones", f"take out spec.nodeName, and {advice}"
    if scheduler.kind == "stock":
        return f"{scheduler.name} doesn't check zones, and chose a node whose zones had no room for it", advice
    if model.topology is None:
        return "the node has no NodeResourceTopology object, so its zones weren't known", "run the agent on the node"
    if scheduler.kind == "extender":
        cause = f"a pod that {scheduler.name} didn't place took the room first, or it has `undecided: pass`"
        return cause, f"send all pinned pods through the scheduler {scheduler.name}, with `undecided: reject`"
    if model.admission(pod).answer == "yes":
        return "it would be admitted now, so the zones were fuller then than the topology plugin knew", advice
    if model.topology.policy != SINGLE_NUMA_NODE:
        return f"the topology plugin filters only nodes whose policy is {SINGLE_NUMA_NODE}", advice
    if not model.plugin_objection(pod):
        return "the topology plugin passes this pod, as it misses what init containers and sidecars keep", advice
    return "the topology plugin rejects this node too, so the pod was placed on older figures", advice
