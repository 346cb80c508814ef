"""What the extender keeps of a pod. It sees every pod of the cluster, so that is little, and shared where it can be."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from nrt_operator.core.accounting.pods import Pod, parse_pod
from nrt_operator.core.cluster.agents import AgentPod, parse_agent_pod
from nrt_operator.core.cluster.requests import CountedPod, count_pod, exclusive_requests
from nrt_operator.core.topology.coverage import pod_token
from nrt_operator.core.values.names import AGENT_POD_SELECTOR

REASON_PREFIX = "NUMA: "

_AGENT_LABELS = frozenset(tuple(label.split("=")) for label in AGENT_POD_SELECTOR.split(","))


@dataclass(frozen=True, eq=False)
class Shape:
    """All that decides where a pod fits. Pods of one shape share this object, and the answers for it."""

    key: str  # The same for an equal shape, even after this object has gone
    counted: CountedPod  # Of a pod with no name


class WatchedPod(NamedTuple):
    """One pod."""

    uid: str  # In the API
    namespace: str
    name: str
    node: str | None
    phase: str
    shape: Shape | None  # None if no kubelet's managers have a say in its admission.
    token: str = ""  # Stands for it in an object's `coveredPods`.
    created: str = ""
    admitted: bool = False
    static: bool = False
    terminating: bool = False
    nominated: str | None = None  # The node where the scheduler has preempted pods for it
    rejected_here: bool = False  # It is Unschedulable for one of our reasons.
    agent: AgentPod | None = None  # Set if it runs our agent.

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def priority(self) -> int:
        return self.shape.counted.priority if self.shape else 0

    @property
    def pod(self) -> Pod:
        blank = self.shape.counted.pod if self.shape else Pod("", "", "", ())
        return replace(blank, namespace=self.namespace, name=self.name, uid=self.uid, phase=self.phase)


class PodReader:
    """A parser of pods that gives equal shapes one object."""

    def __init__(self) -> None:
        self._shapes: WeakValueDictionary[str, Shape] = WeakValueDictionary()

    def __call__(self, body: Mapping[str, Any]) -> WatchedPod:
        metadata, status, pod = body["metadata"], body.get("status") or {}, parse_pod(body)
        node = body["spec"].get("nodeName")
        is_agent = not pod.finished and (metadata.get("labels") or {}).items() >= _AGENT_LABELS
        watched = WatchedPod(
            metadata["uid"],
            sys.intern(pod.namespace),
            pod.name,
            node and sys.intern(node),
            sys.intern(pod.phase),
            shape=None,
            agent=parse_agent_pod(body) if is_agent else None,
        )
        if not _is_pinned(pod):
            return watched
        complaints = (condition.get("message", "") for condition in status.get("conditions") or ())
        return watched._replace(
            shape=self._shape(pod, body),
            token=pod_token(pod.uid),
            created=metadata.get("creationTimestamp") or "",
            admitted=pod.admitted,
            static=pod.static,
            terminating=bool(metadata.get("deletionTimestamp")),
            nominated=None if node else status.get("nominatedNodeName"),
            rejected_here=not node and any(REASON_PREFIX in complaint for complaint in complaints),
        )

    def _shape(self, pod: Pod, body: Mapping[str, Any]) -> Shape:
        spec = body["spec"]
        key = repr((pod.containers, pod.guaranteed, spec.get("resources"), spec.get("overhead"), spec.get("priority")))
        if (shape := self._shapes.get(key)) is None:
            bare = {
                "metadata": {"name": ""},
                "spec": spec,
                "status": {"qosClass": body.get("status", {}).get("qosClass")},
            }
            shape = self._shapes[key] = Shape(sys.intern(key), replace(count_pod(bare), node=None))
        return shape


def _is_pinned(pod: Pod) -> bool:
    by_containers = any(exclusive_requests(pod, container) for container in pod.containers)
    return by_containers or (pod.guaranteed and pod.pod_level_resources)
