"""Pods that need a node: which are alike, and what holds them up beyond a lack of room."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from nrt_operator.core.cluster.manifests import Template
from nrt_operator.core.cluster.requests import DEFAULT_SCHEDULER, count_pod
from nrt_operator.core.cluster.schedulers import NamedScheduler, Schedulers, last_complaint
from nrt_operator.core.cluster.selection import parse_selection
from nrt_operator.core.reports.explanation import WAITS_FOR_VICTIMS, Explanation
from nrt_operator.core.reports.refused_pods import was_refused
from nrt_operator.core.values.wording import count, some

_Body = Mapping[str, Any]

GATED = "held back by a scheduling gate"

# kube-scheduler's words for the filters that we don't check
_UNCHECKED = re.compile(r"affinity rules|topology spread|volume|free ports|claim", re.IGNORECASE)
_PREFIXES = {
    "unknown": "can't tell",
    "not now": "doesn't fit now",
    "never": "would never fit, even on an empty node",
    "excluded": "may go to no node",
}


class AlikePods(NamedTuple):
    """Pods that are the same to a scheduler and a kubelet."""

    names: Sequence[str]  # `namespace/name`
    template: Template


def sort_alike(bodies: Iterable[_Body], *, queued: bool) -> list[AlikePods]:
    """Groups pods that have no node. It keeps one body of each group, so a long queue takes little memory."""
    names, firsts = defaultdict[object, list[str]](list), dict[object, _Body]()
    for body in bodies:
        counted, spec = count_pod(body), body["spec"]
        scheduler, nominated = Schedulers({}).of(body), (body.get("status") or {}).get("nominatedNodeName")
        wishes = (repr(parse_selection(spec)), scheduler.name, scheduler.kind, bool(spec.get("schedulingGates")))
        names[key := (counted.shape, counted.priority, nominated, wishes)].append(counted.name)
        firsts.setdefault(key, body)
    return [
        AlikePods(names[key], Template(f"Pod {names[key][0]}", dict(body), len(names[key]), queued=queued))
        for key, body in firsts.items()
    ]


def as_recreated(body: _Body) -> _Body:
    """A running pod as its controller would create it again: with no node, and no history."""
    metadata = {key: body["metadata"][key] for key in ("name", "namespace")}
    status = {"qosClass": (body.get("status") or {}).get("qosClass")}
    return {"metadata": metadata, "spec": {**body["spec"], "nodeName": None}, "status": status}


def why_held_up(template: Template, scheduler: NamedScheduler) -> str | None:
    """Why pods that are in the cluster don't start, whatever room there is."""
    waiting = [template.body] if template.queued else template.troubles.waiting
    if waiting and scheduler.stopped:
        return f"the scheduler {scheduler.name} isn't running"
    unseen = any(not (last_complaint(body) or body["spec"].get("schedulingGates")) for body in waiting)
    if unseen and scheduler.name != DEFAULT_SCHEDULER and not scheduler.ours:
        return f"the scheduler {scheduler.name} has not looked at it, and may not be running"
    refused = [pod for pod in template.troubles.failed if was_refused(pod)]
    complete = template.replicas is not None and sum(pod.pod.admitted for pod in template.running) >= template.replicas
    if refused and not complete:
        reasons = some(sorted({pod.failure.reason for pod in refused if pod.failure}))
        return f"kubelets have refused {count(len(refused), 'pod')} of it with {reasons}, such as {refused[0].name}"
    for body in template.troubles.waiting:
        if body["spec"].get("schedulingGates"):
            return f"its pods are {GATED}"
        if _UNCHECKED.search(complaint := last_complaint(body) or ""):
            return f"its pods wait for something that isn't checked here: {complaint}"
    return template.troubles.reported


def why_waiting(explanation: Explanation, held_up: str | None, all_placed: bool) -> str:
    """The cause, in words that hold for all the pods that share it."""
    scheduler = explanation.scheduler
    if explanation.template.spec.get("schedulingGates"):
        return GATED
    if held_up:
        return held_up
    if explanation.nominated:
        return WAITS_FOR_VICTIMS.format(explanation.nominated)
    if not all_placed:
        if (best := explanation.main_cause) is None:
            return "there is no node"
        if best.standing == "fits":
            return "one such pod fits, but no room was found for them all"
        return f"{_PREFIXES[best.standing]}: {best.cause}"
    if not explanation.template.queued:
        unchecked = explanation.counted.shape.pinned and scheduler.kind == "stock"
        return (
            f"fits, but {scheduler.name} doesn't check zones, and may choose a node that refuses it"
            if unchecked
            else "fits"
        )
    if not scheduler.complaint:
        return f"fits, but {scheduler.name} has not looked at it yet"
    return "fits by resources, so the scheduler has not tried again yet, or objects to something that isn't checked"
