"""A Node with its pods: the node-wide books that the scheduler keeps."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from nrt_operator.core.cluster.dra import NodeDevices
from nrt_operator.core.cluster.requests import Amounts, CountedPod, Version, total
from nrt_operator.core.values.grouping import group_by
from nrt_operator.core.values.quantity import parse_amounts
from nrt_operator.core.values.shape import conditions_of

HOSTNAME = "kubernetes.io/hostname"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"


class Taint(NamedTuple):
    """One of a Node's `spec.taints`."""

    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{f'={self.value}' if self.value else ''}:{self.effect}"


@dataclass(frozen=True)
class ClusterNode:
    """A Node, and the pods that are bound to it."""

    name: str
    allocatable: Amounts
    kubelet_version: Version = ()
    linux: bool = True
    pods: Sequence[CountedPod] = ()
    capacity: Amounts = field(default_factory=dict)  # Unlike `allocatable`, it counts unhealthy devices.
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[Taint] = ()
    cordoned: bool = False
    ready: str = "True"  # The status of its Ready condition
    all_pods_known: bool = True  # False if some of its pods may be missing from `pods`.
    dra: NodeDevices | None = None  # None if DRA's objects were not read.

    @cached_property
    def live_pods(self) -> list[CountedPod]:
        return [counted for counted in self.pods if not counted.pod.finished]

    @cached_property
    def requested(self) -> Amounts:
        return total(counted.requests for counted in self.live_pods)

    def without_unadmitted(self, uids: Collection[str]) -> "ClusterNode":
        """The node without those of the pods that its kubelet has not admitted yet."""
        pods = [each for each in self.pods if each.pod.admitted or each.pod.uid not in uids]
        return self if len(pods) == len(self.pods) else replace(self, pods=pods)

    def free(self, resource: str) -> int:
        return max(0, self.allocatable.get(resource, 0) - self.requested.get(resource, 0))


def parse_node(body: Mapping[str, Any]) -> ClusterNode:
    spec, status = body.get("spec") or {}, body.get("status") or {}
    info = status.get("nodeInfo") or {}
    return ClusterNode(
        name=body["metadata"]["name"],
        allocatable=parse_amounts(status.get("allocatable")),
        kubelet_version=tuple(map(int, re.findall(r"\d{1,4}", info.get("kubeletVersion", ""))[:2])),
        linux=info.get("operatingSystem") != "windows",
        capacity=parse_amounts(status.get("capacity")),
        labels=body["metadata"].get("labels") or {},
        taints=[Taint(taint["key"], taint.get("value", ""), taint["effect"]) for taint in spec.get("taints") or ()],
        cordoned=bool(spec.get("unschedulable")),
        ready=conditions_of(body).get("Ready", {}).get("status", "True"),
    )


def with_pods(nodes: Iterable[ClusterNode], pods: Iterable[CountedPod]) -> list[ClusterNode]:
    bound = group_by(pods, lambda pod: pod.node)
    return [replace(node, pods=bound[node.name]) for node in nodes]
