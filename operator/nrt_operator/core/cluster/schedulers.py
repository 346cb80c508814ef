"""Which kind of scheduler a pod names."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from nrt_operator.core.cluster.agents import is_ready
from nrt_operator.core.cluster.requests import DEFAULT_SCHEDULER

# `stock` knows nothing of zones. `none` is for a pod that names its node.
SchedulerKind = Literal["stock", "plugin", "extender", "none"]

SCHEDULER_SELECTOR = "app.kubernetes.io/name=nrt-operator,app.kubernetes.io/component=scheduler"
OUR_DEFAULT_NAME = "nrt-scheduler"

_NAME_ANNOTATION = "nrt-operator/scheduler-name"
_KIND_ANNOTATION = "nrt-operator/scheduler-kind"
_SIGNATURES: tuple[tuple[str, SchedulerKind], ...] = (
    ("NUMA: ", "extender"),
    ("cannot align", "plugin"),
    ("invalid node topology data", "plugin"),
)


class OurScheduler(NamedTuple):
    """A scheduler that the chart installed."""

    name: str
    kind: SchedulerKind
    ready: bool


class NamedScheduler(NamedTuple):
    """The scheduler that a pod names."""

    name: str
    kind: SchedulerKind
    stopped: bool  # It is ours, and no pod of it is ready.
    complaint: str | None  # Why it last found no node for the pod


def parse_scheduler(body: Mapping[str, Any]) -> OurScheduler:
    """From one of its pods, or from its Deployment, which isn't taken for a sign that it runs."""
    pod = body["spec"].get("template", body)
    annotations = pod["metadata"].get("annotations") or {}
    kind: SchedulerKind = "plugin" if annotations.get(_KIND_ANNOTATION) == "plugin" else "extender"
    return OurScheduler(annotations.get(_NAME_ANNOTATION, OUR_DEFAULT_NAME), kind, is_ready(pod))


def by_name(found: Iterable[OurScheduler]) -> dict[str, OurScheduler]:
    """One ready replica is enough."""
    return {scheduler.name: scheduler for scheduler in sorted(found, key=lambda scheduler: scheduler.ready)}


def named_scheduler(
    pod: Mapping[str, Any], ours: Mapping[str, OurScheduler] | None, kind: SchedulerKind | None = None
) -> NamedScheduler:
    """`ours` is None if the chart's schedulers aren't known. `kind` is what the caller knows better.

    The API doesn't show another scheduler's plugins, unless its complaint about the pod gives them away.
    """
    name = pod["spec"].get("schedulerName") or DEFAULT_SCHEDULER
    conditions = (pod.get("status") or {}).get("conditions") or ()
    unscheduled = (found for found in conditions if found["type"] == "PodScheduled" and found["status"] == "False")
    complaint = next((condition.get("message") for condition in unscheduled), None)
    betrayed = (sign for words, sign in _SIGNATURES if words in (complaint or ""))
    guess: SchedulerKind = next(betrayed, "extender" if name == OUR_DEFAULT_NAME else "stock")
    if ours is None or kind == "none":
        return NamedScheduler(name, kind or guess, stopped=False, complaint=complaint)
    if name in ours:
        return NamedScheduler(name, kind or ours[name].kind, not ours[name].ready, complaint)
    return NamedScheduler(name, kind or guess, name == OUR_DEFAULT_NAME, complaint)
