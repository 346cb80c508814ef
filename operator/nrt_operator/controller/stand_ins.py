"""Stand-ins: pods that never run, and that show an autoscaler what a waiting pod needs.

An autoscaler finds room for the real pod on a node whose zones are too full. Its stand-in is barred from those nodes.
"""

import logging
from datetime import datetime
from http import HTTPStatus
from typing import NamedTuple

from nrt_operator.controller.prospects import Prospects
from nrt_operator.controller.settings import ControllerSettings
from nrt_operator.controller.wishes import Wish, narrowed
from nrt_operator.core.cluster.nodes import HOSTNAME, INSTANCE_TYPE, ClusterNode
from nrt_operator.core.cluster.requests import PODS
from nrt_operator.core.cluster.selection import Requirement, Selection, Term
from nrt_operator.core.values import names
from nrt_operator.kube.client import MERGE_PATCH, OVERTAKEN, ApiServer, Body, ignoring
from nrt_operator.kube.paths import pod_path, pods_path, segment
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.pods import WatchedPod

SCHEDULER = "nrt-stand-in"  # Nobody serves it. The chart's admission policy has this name and the next.
NODE_LABEL = "nrt-operator/hostname"  # Karpenter ignores a pod that names the real hostname label.
POD_ANNOTATION = "nrt-operator/pod"
FAILURES_LABEL = "nrt-operator/failures"
PAUSED_UNTIL_LABEL = "nrt-operator/paused-until"

# The reasons of a stand-in's PodScheduled condition. Autoscalers act only on the first.
ASKING, NODE_ARRIVED, PAUSED = "Unschedulable", "NodeArrived", "Paused"
_MESSAGES = {
    ASKING: "It asks for a node for another pod, which no zone has room for.",
    NODE_ARRIVED: "A node has arrived that may take the pod that this one stands in for.",
    PAUSED: "A node arrived and didn't help, so no other is asked for now.",
}

logger = logging.getLogger(__name__)


class Pause(NamedTuple):
    """How often a new node has failed one wish, and until when no other is asked for."""

    failures: int = 0
    until: int = 0  # On the wall clock


class StandIn(NamedTuple):
    """One stand-in, as the watch shows it."""

    name: str
    uid: str
    created: float  # On the wall clock
    selection: Selection
    complaint: str
    pause: Pause


class StandIns:
    """The stand-ins in one namespace, and the writes that make, change and delete them."""

    def __init__(self, api: ApiServer, cluster: ClusterState, namespace: str, settings: ControllerSettings) -> None:
        self.by_pod: dict[str, StandIn] = {}  # By the UID of the pod that each stands in for
        self._api, self._cluster, self._namespace, self._owner = api, cluster, namespace, settings.stand_in_owner
        self._bar_label = NODE_LABEL if settings.scale_up == "karpenter" else HOSTNAME
        cluster.on_pod.append(self._on_pod)

    async def create(self, pod: WatchedPod, wish: Wish, prospects: Prospects, failures: int) -> None:
        if self._bar_label == NODE_LABEL:
            for node in prospects.barred:
                await self._label(node)
        requirements = [Requirement(self._bar_label, "NotIn", sorted(map(_hostname, prospects.barred)))]
        if None not in prospects.instance_types:  # The autoscaler would choose a size without regard to zones.
            requirements.append(Requirement(INSTANCE_TYPE, "In", sorted(filter(None, prospects.instance_types))))
        metadata = {
            "name": f"stand-in-{pod.uid}",
            "labels": {names.STAND_IN_LABEL: pod.uid, FAILURES_LABEL: str(failures)},
            "annotations": {POD_ANNOTATION: pod.key},
            "ownerReferences": await self._owners(),
        }
        spec = _spec(wish, narrowed(wish.selection, [Term(requirements, ())]))
        with ignoring(HTTPStatus.CONFLICT):  # Another controller has made it.
            await self._api.request("POST", pods_path(self._namespace), {"metadata": metadata, "spec": spec})
            logger.info("asked for a node", extra={"pod": pod.key})

    async def set_condition(self, stand_in: StandIn, reason: str) -> None:
        if stand_in.complaint != _MESSAGES[reason]:
            condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": _MESSAGES[reason]}
            await self._patch(f"{self._path(stand_in)}/status", {"status": {"conditions": [condition]}})

    async def pause(self, stand_in: StandIn, pause: Pause) -> None:
        """Stops it asking, and keeps the pause in its labels, where the next controller finds it."""
        if stand_in.pause != pause:
            labels = {FAILURES_LABEL: str(pause.failures), PAUSED_UNTIL_LABEL: str(pause.until)}
            await self._patch(self._path(stand_in), {"metadata": {"labels": labels}})
        await self.set_condition(stand_in, PAUSED)

    async def delete(self, stand_in: StandIn) -> None:
        with ignoring(*OVERTAKEN):
            await self._api.request("DELETE", self._path(stand_in), {"preconditions": {"uid": stand_in.uid}})
            logger.info("deleted a stand-in", extra={"pod": stand_in.name})

    async def _label(self, node: ClusterNode) -> None:
        state = self._cluster.nodes.get(node.name)  # It may have been labelled for another pod since the survey.
        if state and state.node and state.node.node.labels.get(NODE_LABEL) != _hostname(node):
            labels = {NODE_LABEL: _hostname(node)}
            await self._patch(f"/api/v1/nodes/{segment(node.name)}", {"metadata": {"labels": labels}})

    async def _owners(self) -> list[Body]:
        if not self._owner:
            return []
        path = f"/api/v1/namespaces/{segment(self._namespace)}/configmaps/{segment(self._owner)}"
        uid = (await self._api.request("GET", path))["metadata"]["uid"]
        return [{"apiVersion": "v1", "kind": "ConfigMap", "name": self._owner, "uid": uid}]

    async def _patch(self, path: str, patch: Body) -> None:
        with ignoring(*OVERTAKEN):
            await self._api.request("PATCH", path, patch, MERGE_PATCH)

    def _path(self, stand_in: StandIn) -> str:
        return pod_path(self._namespace, stand_in.name)

    def _on_pod(self, old: WatchedPod | None, new: WatchedPod | None) -> None:
        if old and (found := self._read(old)) and self.by_pod.get(found[0]) == found[1]:
            del self.by_pod[found[0]]
        if new and (found := self._read(new)):
            self.by_pod[found[0]] = found[1]

    def _read(self, pod: WatchedPod) -> tuple[str, StandIn] | None:
        if not (pod.namespace == self._namespace and pod.unbound and pod.unbound.scheduler == SCHEDULER):
            return None
        labels, created = pod.labels, datetime.fromisoformat(pod.unbound.created).timestamp()
        texts = (labels.get(key, "") for key in (FAILURES_LABEL, PAUSED_UNTIL_LABEL))
        pause = Pause(*(int(text) if text.isdecimal() else 0 for text in texts))
        stand_in = StandIn(pod.name, pod.uid, created, pod.unbound.selection, pod.unbound.complaint, pause)
        return (labels[names.STAND_IN_LABEL], stand_in) if names.STAND_IN_LABEL in labels else None


def _hostname(node: ClusterNode) -> str:
    return node.labels.get(HOSTNAME, node.name)


def _spec(wish: Wish, selection: Selection) -> Body:
    """Builds a spec that passes the Pod Security level `restricted`, with one container for all the requests."""
    requests = {name: size for name, size in wish.pod.requests.items() if size and name != PODS}
    amounts = {name: f"{size}m" if name == names.CPU else str(size) for name, size in requests.items()}
    container = {
        "name": "stand-in",
        "image": "stand-in.invalid/never-runs",
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    terms = [
        {
            "matchExpressions": [each._asdict() for each in term.labels],
            "matchFields": [each._asdict() for each in term.fields],
        }
        for term in selection.terms or ()
    ]
    return {
        "schedulerName": SCHEDULER,
        "containers": [container],
        "nodeSelector": selection.labels,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        "tolerations": [each._asdict() for each in selection.tolerations],
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    }
