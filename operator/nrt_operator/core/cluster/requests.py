"""What a pod counts for against its node.

Follows PodRequests and PodLimits in k8s.io/component-helpers/resource/helpers.go.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from nrt_operator.core.accounting.feature_gates import POD_LEVEL_MANAGERS
from nrt_operator.core.accounting.pods import MIRROR_POD, ContainerKind, Pod, exclusive_requests, parse_pod
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values.names import CPU, MEMORY
from nrt_operator.core.values.quantity import parse_amount, parse_amounts
from nrt_operator.core.values.shape import conditions_of

Amounts = Mapping[str, int]
Version = tuple[int, ...]  # Major and minor. Empty if it isn't known.
_Body = Mapping[str, Any]

PODS = "pods"  # Each pod takes one of these from its node.
DEFAULT_SCHEDULER = "default-scheduler"
NOT_STARTED = 10**14  # Later than any start

_SUMS_RESIZES_BY_POD = (1, 37)


class Failure(NamedTuple):
    """Why a Failed pod's status says that it failed."""

    reason: str
    message: str


@dataclass(frozen=True)
class Shape:
    """All that decides where a pod fits. Pods that differ only in their names and states have equal shapes."""

    key: str
    pod: Pod = field(compare=False)  # One of that shape
    pinned: bool = field(compare=False)

    @cached_property
    def largest(self) -> Sequence[tuple[str, int]]:
        """The most that any one container would pin of each resource."""
        return list(largest(exclusive_requests(self.pod, container) for container in self.pod.containers).items())


@dataclass(frozen=True)
class CountedPod:
    """A pod, with what the scheduler counts for it."""

    pod: Pod
    node: str | None
    requests: Amounts
    limits: Amounts
    overhead: Amounts  # Already part of the requests
    priority: int = 0
    tied_to_node: bool = False  # A DaemonSet's or a static pod, which comes back if it is removed
    resized: Mapping[str, Amounts] = field(default_factory=dict)  # By container: a grant that differs from its spec
    failure: Failure | None = None
    started: int = NOT_STARTED  # The digits of its start time, which sort as times do

    @property
    def name(self) -> str:
        return f"{self.pod.namespace}/{self.pod.name}"

    @cached_property
    def shape(self) -> Shape:
        pod = self.pod
        facts = (pod.containers, pod.guaranteed, pod.pod_level_resources, pod.pod_level_requests, self.requests)
        return Shape(repr(facts), pod, is_pinned(pod))

    def named(self, namespace: str, name: str, **fields: Any) -> "CountedPod":
        """Gives a pod of the same shape with another name. `fields` are further ones of its Pod."""
        return self.changed(pod=replace(self.pod, namespace=namespace, name=name, **fields))

    def changed(self, **fields: Any) -> "CountedPod":
        """Gives a copy with other values for fields that leave its shape as it is, which spares working that out."""
        copy = replace(self, **fields)
        vars(copy)["shape"] = self.shape
        return copy


def count_pod(body: _Body, version: Version = ()) -> CountedPod:
    """Counts a pod that the API server has validated and defaulted. `version` is that of its node."""
    metadata, spec, status, pod = body["metadata"], body["spec"], body.get("status") or {}, parse_pod(body)
    reports = {
        report["name"]: report
        for key in ("initContainerStatuses", "containerStatuses")
        for report in status.get(key) or ()
    }
    specs = (*(spec.get("initContainers") or ()), *spec["containers"])
    sizes = [
        _sizes(container.requests, container_spec, reports.get(container.name, {}))
        for container, container_spec in zip(pod.containers, specs, strict=True)
    ]
    kinds = [container.kind for container in pod.containers]
    # The field became a condition in 1.33.
    infeasible = "Infeasible" in (status.get("resize"), conditions_of(body).get("PodResizePending", {}).get("reason"))
    requests = total([_add_up(kinds, sizes, infeasible, version), _claimed_from_node(status)])
    limits = peak(zip(kinds, (_amounts("limits", container_spec) for container_spec in specs), strict=True))
    if pod.pod_level_resources:  # What the pod names as a whole replaces its containers' sum.
        whole = _sizes(_amounts("requests", spec), spec, status)
        requests |= {name: whole.largest(infeasible).get(name, 0) for name in whole.wanted}
        limits |= _amounts("limits", spec)
    overhead = parse_amounts(spec.get("overhead"))
    return CountedPod(
        pod=pod,
        node=spec.get("nodeName"),
        requests=total([requests, overhead, {PODS: 1}]),
        limits={name: amount + overhead.get(name, 0) for name, amount in limits.items() if amount},
        overhead=overhead,
        priority=spec.get("priority") or 0,
        tied_to_node=MIRROR_POD in (metadata.get("annotations") or ()) or is_daemon(metadata),
        resized={
            container.name: size.allocated
            for container, size in zip(pod.containers, sizes, strict=True)
            if size.allocated and size.allocated != size.wanted
        },
        failure=Failure(status.get("reason", ""), status.get("message", "")) if pod.phase == "Failed" else None,
        started=start_of(status),
    )


def is_resizing(counted: CountedPod, body: _Body) -> bool:
    """Whether the pod's sizes may differ from each other. Only then does the version matter to `count_pod`."""
    return bool(counted.resized) or any(kind.startswith("PodResize") for kind in conditions_of(body))


def is_daemon(metadata: _Body) -> bool:
    return any(owner["kind"] == "DaemonSet" for owner in metadata.get("ownerReferences") or ())


def start_of(status: _Body) -> int:
    return int(re.sub(r"\D", "", status.get("startTime") or "")[:14] or NOT_STARTED)


def is_pinned(pod: Pod, topology: Topology | None = None) -> bool:
    """Whether any kubelet's managers have a say in the pod's admission, or whether that node's grant it something."""
    pod_level = pod.guaranteed and pod.pod_level_resources
    wanted = exclusive_total(pod)
    if topology is None:
        return pod_level or bool(wanted)
    if pod_level and topology.config and topology.config.feature_gates.get(POD_LEVEL_MANAGERS):
        wanted |= {MEMORY: 1, CPU: 1}
    return any(amount and topology.pins(name) for name, amount in wanted.items())


def exclusive_total(pod: Pod) -> dict[str, int]:
    """Adds up the containers' exclusive requests, which is what the pod takes if none reuses another's."""
    return total(exclusive_requests(pod, container) for container in pod.containers)


def peak(containers: Iterable[tuple[ContainerKind, Amounts]]) -> dict[str, int]:
    """The most that is in use at once. An init container runs beside the sidecars that come before it."""
    running: dict[str, int] = {}
    moments = []
    for kind, amounts in containers:
        if kind == "init":
            moments.append(total([running, amounts]))
        else:
            for name, amount in amounts.items():
                running[name] = running.get(name, 0) + amount
    return largest([running, *moments]) if moments else running


def total(parts: Iterable[Amounts]) -> dict[str, int]:
    result: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = result.get(name, 0) + amount
    return result


def largest(parts: Iterable[Amounts]) -> dict[str, int]:
    result: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = max(result.get(name, 0), amount)
    return result


class _Sizes(NamedTuple):
    """The three sizes that a container or a pod has during a resize. The last two are None until it is reported."""

    wanted: Amounts
    allocated: Amounts | None = None
    running: Amounts | None = None

    def largest(self, infeasible: bool) -> Amounts:
        if self.running is None or self.wanted == self.allocated == self.running:
            return self.wanted
        return largest([self.running, self.allocated or {}, {} if infeasible else self.wanted])


def _sizes(wanted: Amounts, spec: _Body, status: _Body) -> _Sizes:
    asked = (spec.get("resources") or {}).get("requests")

    def parsed(quantities: _Body | None) -> Amounts:
        return wanted if quantities == asked else parse_amounts(quantities)  # They are nearly always the same.

    allocated, running = status.get("allocatedResources"), status.get("resources")
    return _Sizes(
        wanted,
        None if allocated is None else parsed(allocated),
        None if running is None else parsed(running.get("requests")),
    )


def _add_up(kinds: Sequence[ContainerKind], sizes: Sequence[_Sizes], infeasible: bool, version: Version) -> Amounts:
    """Adds up the containers as AggregateContainerRequests does: each at its largest, or from 1.37 the largest sum."""
    if version < _SUMS_RESIZES_BY_POD:
        return peak(
            (kind, size.wanted if kind == "init" else size.largest(infeasible))
            for kind, size in zip(kinds, sizes, strict=True)
        )
    wanted = [{} if infeasible else size.wanted for size in sizes]
    allocated = [size.allocated or fallback for size, fallback in zip(sizes, wanted, strict=True)]
    running = [size.running or fallback for size, fallback in zip(sizes, allocated, strict=True)]
    return largest(peak(zip(kinds, amounts, strict=True)) for amounts in (wanted, allocated, running))


def _claimed_from_node(status: _Body) -> Amounts:
    """CPUs and memory that come with DRA claims. The scheduler writes this field only where it counts them."""
    return total(
        {entry["name"]: parse_amount(entry["name"], entry["quantity"])}
        for claim in status.get("nodeAllocatableResourceClaimStatuses") or ()
        for entry in claim.get("mapping") or ()
    )


def _amounts(key: str, owner: _Body) -> dict[str, int]:
    return parse_amounts((owner.get("resources") or {}).get(key))
