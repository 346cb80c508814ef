"""What is kept of a pod. Every pod of the cluster is watched, so that is little, and shared where it can be."""

import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import orjson

from nrt_operator.core.accounting.pods import MIRROR_POD, STATIC_POD_UID
from nrt_operator.core.cluster.agents import AgentPod, is_agent, parse_agent_pod
from nrt_operator.core.cluster.requests import (
    DEFAULT_SCHEDULER,
    NOT_STARTED,
    CountedPod,
    count_pod,
    is_daemon,
    start_of,
)
from nrt_operator.core.cluster.selection import Selection, parse_selection
from nrt_operator.core.cluster.ties import NO_TIES, Ties, parse_ties
from nrt_operator.core.topology.coverage import pod_token
from nrt_operator.core.values import shape
from nrt_operator.core.values.names import PREEMPTED_REASON, REASON_PREFIX
from nrt_operator.core.values.shape import conditions_of

SOME_POD = "?"  # In place of the preemptor's UID, which the scheduler leaves out of its own mark

_Body = Mapping[str, Any]
_PREEMPTOR = re.compile(r"\(pod ([\w-]+)\)$")  # Ends the message of a condition that the extender set.


class Unbound(NamedTuple):
    """What matters of a pod only until it has a node."""

    scheduler: str
    created: str
    selection: Selection
    volume_claims: tuple[str, ...]
    may_preempt: bool
    nominated: str | None  # The node where pods were preempted for it
    unschedulable: bool
    errored: bool  # Its last attempt ended in an error, as when the extender was down.
    complaint: str  # Why its scheduler last found no node for it

    @property
    def rejected_here(self) -> bool:
        """Whether the complaint has one of the extender's reasons."""
        return REASON_PREFIX in self.complaint


class WatchedPod(NamedTuple):
    """One pod."""

    uid: str  # In the API
    namespace: str
    name: str
    node: str | None
    phase: str
    template: CountedPod  # With no name. Pods that request the same share it.
    kubelet_uid: str = ""
    token: str = ""  # Stands for it in an object. Empty unless it is pinned.
    started: int = NOT_STARTED
    terminating: bool = False
    preempted_for: str | None = None  # The UID of the pod that it was preempted for
    labels_text: str = "{}"  # As JSON, which is small, and shared between replicas
    ties: Ties = NO_TIES
    unbound: Unbound | None = None
    agent: AgentPod | None = None  # Set if it runs our agent.

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def pinned(self) -> bool:
        return bool(self.token)

    @property
    def admitted(self) -> bool:
        return self.started != NOT_STARTED

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def priority(self) -> int:
        return self.template.priority

    @property
    def labels(self) -> Mapping[str, str]:
        labels: Mapping[str, str] = orjson.loads(self.labels_text)
        return labels

    @property
    def nominated(self) -> str | None:
        return self.unbound.nominated if self.unbound else None

    def counted(self) -> CountedPod:
        """Gives the pod as the node model takes it."""
        named = self.template.named(
            self.namespace, self.name, uid=self.kubelet_uid, phase=self.phase, admitted=self.admitted
        )
        return named.changed(started=self.started) if self.admitted else named


UNREADABLE = count_pod({"metadata": {"name": ""}, "spec": {"containers": []}})


class PodReader:
    """A parser of pods that works out each distinct set of requests once."""

    def __init__(self) -> None:
        self._templates: WeakValueDictionary[bytes, CountedPod] = WeakValueDictionary()

    def __call__(self, body: _Body) -> WatchedPod:
        metadata, spec, status = body["metadata"], body["spec"], body.get("status") or {}
        annotations, labels = metadata.get("annotations") or {}, shape.mapping(metadata.get("labels"))
        conditions = conditions_of(body)
        uid, phase, node = shape.text(metadata["uid"]), status.get("phase", "Pending"), spec.get("nodeName")
        kubelet_uid = annotations.get(STATIC_POD_UID, uid) if MIRROR_POD in annotations else uid
        template = self._template(body, resizing=bool(status.get("resize")) or "PodResizePending" in conditions)
        return WatchedPod(
            uid=uid,
            namespace=sys.intern(shape.text(metadata.get("namespace", "default"))),
            name=shape.text(metadata["name"]),
            node=sys.intern(node) if node else None,
            phase=sys.intern(phase),
            template=template,
            kubelet_uid=kubelet_uid,
            token=pod_token(kubelet_uid) if template.shape.pinned else "",
            started=start_of(status),
            terminating=bool(metadata.get("deletionTimestamp")),
            preempted_for=_preemptor(conditions.get("DisruptionTarget")),
            labels_text=sys.intern(orjson.dumps(labels).decode()),
            ties=parse_ties(spec),
            unbound=None if node else _unbound(body, conditions.get("PodScheduled") or {}, template),
            agent=parse_agent_pod(body) if is_agent(labels) and phase not in ("Succeeded", "Failed") else None,
        )

    def _template(self, body: _Body, *, resizing: bool) -> CountedPod:
        metadata, spec, status = body["metadata"], body["spec"], body.get("status") or {}
        # During a resize the status has a say in what the pod holds.
        reported = ("resize", "conditions", "initContainerStatuses", "containerStatuses", "resources") * resizing
        bare = {
            "metadata": {
                "name": "",
                "annotations": {MIRROR_POD: ""} if MIRROR_POD in (metadata.get("annotations") or ()) else None,
                "ownerReferences": [{"kind": "DaemonSet"}] if is_daemon(metadata) else None,
            },
            "spec": {
                "initContainers": list(map(_bare_container, spec.get("initContainers") or ())),
                "containers": list(map(_bare_container, spec["containers"])),
                "resources": spec.get("resources"),
                "overhead": spec.get("overhead"),
                "priority": spec.get("priority"),
            },
            "status": {
                name: status.get(name) for name in ("qosClass", "nodeAllocatableResourceClaimStatuses", *reported)
            },
        }
        if (template := self._templates.get(key := orjson.dumps(bare))) is None:
            shape.integer(spec.get("priority") or 0, lowest=-(2**31))
            template = self._templates[key] = count_pod(bare)
        return template


def _bare_container(body: _Body) -> _Body:
    return {
        "name": shape.text(body["name"]),
        "resources": body.get("resources"),
        "restartPolicy": body.get("restartPolicy"),
    }


def _unbound(body: _Body, scheduled: _Body, template: CountedPod) -> Unbound:
    metadata, spec = body["metadata"], body["spec"]
    return Unbound(
        scheduler=sys.intern(spec.get("schedulerName") or DEFAULT_SCHEDULER),
        created=shape.text(metadata.get("creationTimestamp") or ""),
        selection=parse_selection(spec) if template.shape.pinned else Selection(),
        volume_claims=tuple(filter(None, (_claim_name(metadata["name"], each) for each in spec.get("volumes") or ()))),
        may_preempt=spec.get("preemptionPolicy") != "Never",
        nominated=shape.text((body.get("status") or {}).get("nominatedNodeName") or "") or None,
        unschedulable=scheduled.get("reason") == "Unschedulable",
        errored=scheduled.get("reason") == "SchedulerError",
        complaint=sys.intern(scheduled.get("message", "")),
    )


def _claim_name(pod: str, volume: _Body) -> str | None:
    if "ephemeral" in volume:
        return f"{pod}-{volume['name']}"
    return shape.text(volume["persistentVolumeClaim"]["claimName"]) if "persistentVolumeClaim" in volume else None


def _preemptor(condition: _Body | None) -> str | None:
    if condition and condition["status"] == "True" and condition.get("reason") == PREEMPTED_REASON:
        return match[1] if (match := _PREEMPTOR.search(condition.get("message", ""))) else SOME_POD
    return None
