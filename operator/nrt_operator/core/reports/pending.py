"""Why pods that have no node yet are waiting."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nrt_operator.core.cluster.manifests import Template
from nrt_operator.core.cluster.requests import count_pod
from nrt_operator.core.cluster.schedulers import OurScheduler, SchedulerKind, named_scheduler
from nrt_operator.core.cluster.selection import parse_selection
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.reports.explanation import Explanation, explain_in

_PREFIXES = {
    "unknown": "can't tell",
    "not now": "doesn't fit now",
    "never": "would never fit, even on an empty node",
    "excluded": "may go to no node",
}


class AlikePods(NamedTuple):
    """Waiting pods that are the same to a scheduler and a kubelet."""

    names: Sequence[str]  # `namespace/name`
    first: Template


class WaitingPods(NamedTuple):
    """Alike pods, why they wait, and the explanation of the first."""

    names: Sequence[str]
    cause: str
    explanation: Explanation


def sort_alike(bodies: Iterable[Mapping[str, Any]]) -> list[AlikePods]:
    """Keeps one body of each kind, so a long queue takes little memory."""
    names, firsts = defaultdict(list), dict[str, Template]()
    for body in bodies:
        counted, spec = count_pod(body), body["spec"]
        shape = (counted.shape.key, parse_selection(spec))
        key = repr((shape, named_scheduler(body, {})[:2], bool(spec.get("schedulingGates"))))
        names[key].append(counted.name)
        if key not in firsts:
            firsts[key] = Template(f"Pod {counted.name}", dict(body))
    return [AlikePods(names[key], first) for key, first in firsts.items()]


def explain_waiting(
    survey: Survey,
    queue: Iterable[AlikePods],
    ours: Mapping[str, OurScheduler] | None,
    kind: SchedulerKind | None = None,
    find_room: bool = False,
) -> Iterator[WaitingPods]:
    for names, first in queue:
        explanation = explain_in(survey, first, ours, kind, find_room)
        yield WaitingPods(names, _cause(first, explanation), explanation)


def _cause(template: Template, explanation: Explanation) -> str:
    scheduler = explanation.scheduler
    if template.body["spec"].get("schedulingGates"):
        return "held back by a scheduling gate"
    if scheduler and scheduler.stopped:
        return f"the scheduler {scheduler.name} isn't running"
    if not (groups := explanation.groups):
        return "there is no node"
    if groups[0].standing != "fits":
        return f"{_PREFIXES[groups[0].standing]}: {groups[0].cause}"
    if scheduler and not scheduler.complaint:
        return f"fits, but {scheduler.name} has not looked at it yet"
    return "fits by resources, so the scheduler has not tried again yet, or objects to something that isn't checked"
