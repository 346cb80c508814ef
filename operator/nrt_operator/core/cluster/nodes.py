"""A Node with its pods: the node-wide books that the scheduler keeps."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from nrt_operator.core.cluster.requests import Amounts, CountedPod, total
from nrt_operator.core.values.quantity import parse_amounts


@dataclass(frozen=True)
class ClusterNode:
    name: str
    allocatable: Amounts
    kubelet_version: tuple[int, ...] = ()  # Major and minor
    linux: bool = True
    pods: Sequence[CountedPod] = ()

    @cached_property
    def live_pods(self) -> list[CountedPod]:
        return [each for each in self.pods if not each.pod.finished]

    @cached_property
    def requested(self) -> Amounts:
        return total(each.requests for each in self.live_pods)

    def free(self, resource: str) -> int:
        return max(0, self.allocatable.get(resource, 0) - self.requested.get(resource, 0))


def parse_node(body: Mapping[str, Any]) -> ClusterNode:
    status = body.get("status") or {}
    info = status.get("nodeInfo") or {}
    return ClusterNode(
        name=body["metadata"]["name"],
        allocatable=parse_amounts(status.get("allocatable")),
        kubelet_version=tuple(map(int, re.findall(r"\d{1,4}", info.get("kubeletVersion", ""))[:2])),
        linux=info.get("operatingSystem") != "windows",
    )


def with_pods(nodes: Iterable[ClusterNode], pods: Iterable[CountedPod]) -> list[ClusterNode]:
    bound = defaultdict(list)
    for pod in pods:
        bound[pod.node].append(pod)
    return [replace(node, pods=bound[node.name]) for node in nodes]
