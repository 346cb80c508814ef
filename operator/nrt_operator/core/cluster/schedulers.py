"""Which kind of scheduler a pod names."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from nrt_operator.core.cluster.agents import is_ready
from nrt_operator.core.cluster.requests import DEFAULT_SCHEDULER
from nrt_operator.core.values.names import PLUGIN_MESSAGES, REASON_PREFIX
from nrt_operator.core.values.shape import conditions_of

# `stock` knows nothing of zones. `none` is for a pod that names its node.
SchedulerKind = Literal["stock", "plugin", "extender", "none"]

SCHEDULER_SELECTOR = "app.kubernetes.io/name=nrt-operator,app.kubernetes.io/component=scheduler"
OUR_DEFAULT_NAME = "nrt-scheduler"

_NAME_ANNOTATION = "nrt-operator/scheduler-name"
_KIND_ANNOTATION = "nrt-operator/scheduler-kind"
_ADOPTS_ANNOTATION = "nrt-operator/adopts"
_SIGNATURES: dict[str, SchedulerKind] = {REASON_PREFIX: "extender", **dict.fromkeys(PLUGIN_MESSAGES, "plugin")}


class OurScheduler(NamedTuple):
    """A scheduler that the chart installed."""

    name: str
    kind: SchedulerKind
    ready: bool
    adopts_all: bool = False  # Its webhook sends it the default scheduler's new pods, and has no selector.


class NamedScheduler(NamedTuple):
    """The scheduler that a pod names."""

    name: str
    kind: SchedulerKind
    ours: bool  # It is the chart's, or has the chart's default name.
    stopped: bool  # It is ours, and no pod of it is ready.
    complaint: str | None  # Why it last found no node for the pod


class Schedulers(NamedTuple):
    """What is known of a cluster's schedulers."""

    ours: Mapping[str, OurScheduler] | None  # By name. None if their pods may not be read.
    stated: SchedulerKind | None = None  # The kind that the user says the pods' scheduler is

    def of(self, pod: Mapping[str, Any], *, bypassed: bool = False) -> NamedScheduler:
        """The scheduler that the pod names. `bypassed` says that the pod names its node too.

        The API doesn't show another scheduler's plugins, unless its complaint about the pod gives them away.
        """
        name, complaint = pod["spec"].get("schedulerName") or DEFAULT_SCHEDULER, last_complaint(pod)
        installed = (self.ours or {}).get(name)
        ours = installed is not None or name == OUR_DEFAULT_NAME
        if bypassed:
            return NamedScheduler(name, "none", ours, False, complaint)
        shown = next((kind for words, kind in _SIGNATURES.items() if words in (complaint or "")), None)
        kind = self.stated or (installed.kind if installed else shown) or ("extender" if ours else "stock")
        stopped = ours and self.ours is not None and not (installed and installed.ready)
        return NamedScheduler(name, kind, ours, stopped, complaint)

    def of_spec(self, spec: Mapping[str, Any]) -> NamedScheduler:
        """The scheduler of a new pod with that spec."""
        return self.of({"spec": spec}, bypassed="nodeName" in spec)

    def adopt(self, spec: Mapping[str, Any], namespace: object) -> Mapping[str, Any]:
        """The spec of a new pod once the chart's webhook has seen it. Labels that opt out are not looked at."""
        adopter = next((each for each in (self.ours or {}).values() if each.adopts_all and each.ready), None)
        chose = spec.get("nodeName") or (spec.get("schedulerName") or DEFAULT_SCHEDULER) != DEFAULT_SCHEDULER
        return {**spec, "schedulerName": adopter.name} if adopter and not chose and namespace != "kube-system" else spec

    def installed(self, kind: SchedulerKind) -> OurScheduler | None:
        return next((each for each in (self.ours or {}).values() if each.kind == kind), None)

    @property
    def advice(self) -> str:
        """How to get a workload's pods placed by the extender."""
        if extender := self.installed("extender"):
            return f"give the pods `schedulerName: {extender.name}`, or let the chart's scheduler.adopt select them"
        if self.installed("plugin"):
            return "set the chart's scheduler.kind to extender, and give the pods that scheduler's name"
        return f"turn on the chart's scheduler.enabled, and give the pods `schedulerName: {OUR_DEFAULT_NAME}`"


def parse_scheduler(body: Mapping[str, Any]) -> OurScheduler:
    """Reads one of the scheduler's pods, or its Deployment, which isn't taken for a sign that it runs."""
    pod = body["spec"].get("template", body)
    annotations = pod["metadata"].get("annotations") or {}
    kind: SchedulerKind = "plugin" if annotations.get(_KIND_ANNOTATION) == "plugin" else "extender"
    name, adopts = annotations.get(_NAME_ANNOTATION, OUR_DEFAULT_NAME), annotations.get(_ADOPTS_ANNOTATION)
    return OurScheduler(name, kind, is_ready(pod), adopts == "all")


def by_name(found: Iterable[OurScheduler]) -> dict[str, OurScheduler]:
    """Joins each scheduler's replicas. It is ready if one of them is."""
    return {scheduler.name: scheduler for scheduler in sorted(found, key=lambda scheduler: scheduler.ready)}


def last_complaint(pod: Mapping[str, Any]) -> str | None:
    """Why a scheduler last found no node for the pod, without its account of what it tried after that."""
    scheduled = conditions_of(pod).get("PodScheduled", {})
    if scheduled.get("status") == "False" and scheduled.get("message"):
        return re.split(r" (?:no new claims to deallocate|preemption:)", scheduled["message"])[0]
    return None
