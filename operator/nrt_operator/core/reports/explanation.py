"""All that there is to say about one pod, or one workload, on the nodes of a cluster."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from nrt_operator.core.admission.fit import Fit
from nrt_operator.core.cluster.manifests import Template
from nrt_operator.core.cluster.occupancy import find_occupancy
from nrt_operator.core.cluster.requests import CountedPod
from nrt_operator.core.cluster.schedulers import NamedScheduler, OurScheduler, SchedulerKind, named_scheduler
from nrt_operator.core.cluster.selection import parse_selection
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.reports.make_room import RoomSearch, make_room
from nrt_operator.core.reports.refused_pods import Rejection, examine, was_refused
from nrt_operator.core.reports.verdict import BEST_FIRST, Standing, Verdict, judge, pinning_notes
from nrt_operator.core.values.wording import count, some


class Replicas(NamedTuple):
    """How many of a workload's pods can run."""

    wanted: int
    running: int  # Those that have a node already
    fit: int  # Those, and as many more as there is room for
    exact: bool  # False if more may fit.


class NodeGroup(NamedTuple):
    """Nodes that give the same answer for the same reason."""

    standing: Standing
    cause: str | None
    verdicts: Sequence[Verdict]


@dataclass(frozen=True)
class Explanation:
    """Where a pod fits, and why not elsewhere."""

    title: str
    counted: CountedPod
    notes: Sequence[str]
    verdicts: Sequence[Verdict]  # The best first. For a pod that has been admitted, they are about one more like it.
    admitted_zones: Sequence[str] | None  # None unless it is on its node now
    rejection: Rejection | None
    scheduler: NamedScheduler | None = None
    replicas: Replicas | None = None  # None for a single pod
    room: RoomSearch | None = None  # None unless it was asked for, and is needed

    @property
    def fits(self) -> bool:
        """Whether the pod runs, or some node would take it. For a workload, see `all_fit`."""
        running = self.admitted_zones is not None or bool(
            self.replicas and self.replicas.running == self.replicas.wanted > 0
        )
        return running or any(verdict.fits == "yes" for verdict in self.verdicts)

    @property
    def all_fit(self) -> bool:
        return self.replicas.fit == self.replicas.wanted if self.replicas else self.fits

    @property
    def copies(self) -> int:
        """How many more such pods the nodes have room for, at least."""
        return sum(verdict.copies for verdict in self.verdicts)

    @property
    def copies_exact(self) -> bool:
        return all(verdict.copies_exact for verdict in self.verdicts)

    @property
    def groups(self) -> list[NodeGroup]:
        """The best first, and then the largest."""
        alike = defaultdict(list)
        for verdict in self.verdicts:
            alike[verdict.standing, verdict.cause].append(verdict)
        groups = (NodeGroup(*key, verdicts) for key, verdicts in alike.items())
        return sorted(groups, key=lambda group: (BEST_FIRST.index(group.standing), -len(group.verdicts)))


def explain_in(
    survey: Survey,
    template: Template,
    ours: Mapping[str, OurScheduler] | None,
    kind: SchedulerKind | None = None,
    find_room: bool = False,
) -> Explanation:
    """`ours` has the chart's schedulers, and is None if they aren't known. `kind` overrides what they suggest."""
    counted_on = cache(template.counted)
    home = next((node for node in survey.nodes if node.name == template.body["spec"].get("nodeName")), None)
    counted, status = counted_on(home.kubelet_version if home else ()), template.body.get("status") or {}
    pod, selection = counted.pod, parse_selection(template.body["spec"])
    if pod.admitted:  # Its scheduler set the node's name, and would choose again for another like it.
        selection = replace(selection, node_name=None)
    scheduler = named_scheduler(template.body, ours, "none" if selection.node_name else kind)
    running = _same_shape(template.running, counted)
    served = {other.node for other in running} if template.per_node else set()
    verdicts, rejection = [], None
    for model in survey.models.values():
        node = model.node
        if node is home and "uid" in template.body["metadata"] and not pod.admitted:  # It must not compete with itself.
            model = survey.model_without(node, counted.name)
        obstacle = "it has its pod there already" if node.name in served else selection.obstacle(node)
        verdict = _judge(counted_on(node.kubelet_version), model, survey, obstacle, scheduler.kind, template.per_node)
        verdicts.append(verdict)
        if node.name == counted.node and was_refused(status):
            rejection = examine(counted, status, verdict)
    verdicts.sort(
        key=lambda verdict: (verdict.node.name != counted.node, BEST_FIRST.index(verdict.standing), len(verdict.lacks))
    )
    explanation = Explanation(
        title=template.title,
        counted=counted,
        notes=[*pinning_notes(pod), *_notes(verdicts, scheduler, len(template.running) - len(running))],
        verdicts=verdicts,
        admitted_zones=_admitted_zones(counted, survey),
        rejection=rejection,
        scheduler=scheduler,
        replicas=_count_replicas(template, running, verdicts),
    )
    if find_room and not explanation.all_fit:
        spared = {other.name for other in running}
        wanting = [verdict for verdict in verdicts if not (template.per_node and verdict.copies)]
        return replace(explanation, room=make_room(counted, wanting, scheduler.kind, survey.budgets, spared))
    return explanation


def _judge(
    counted: CountedPod, model: NodeModel, survey: Survey, obstacle: str | None, kind: SchedulerKind, only_one: bool
) -> Verdict:
    verdict = judge(counted, model, kind, max_copies=1 if obstacle or only_one else None)
    if obstacle:
        return replace(verdict, scheduler=Fit("no", obstacle), excluded=True, node_wide_copies=0)
    if verdict.fits == "no" or (model.distrust and model.kubelet):
        when_empty = judge(counted, model.emptied(), kind, max_copies=1)
        if when_empty.fits == "no":
            verdict = replace(
                verdict if verdict.fits == "no" else replace(when_empty, model=model), never=when_empty.cause
            )
    if counted.shape.pinned and model.topology and (model.distrust or survey.lacks_agent(model.name)):
        verdict = replace(verdict, stale=True)
    return verdict


def _admitted_zones(counted: CountedPod, survey: Survey) -> list[str] | None:
    if not counted.pod.admitted or counted.pod.finished:
        return None
    topology = survey.topologies.get(counted.node or "")
    shares = find_occupancy(topology, [counted.pod]).shares if topology else ()
    return list(dict.fromkeys(zone for share in shares if share.owner == counted.name for zone in share.zones))


def _same_shape(pods: Iterable[CountedPod], pattern: CountedPod) -> list[CountedPod]:
    """Leaves out the pods of an earlier revision that asked for other amounts. Injected containers don't matter."""

    def requests(counted: CountedPod) -> set[tuple[str, str, int]]:
        return {(part.name, *request) for part in counted.pod.containers for request in part.requests.items()}

    wanted = requests(pattern)
    return [counted for counted in pods if wanted <= requests(counted)]


def _count_replicas(template: Template, running: Sequence[CountedPod], verdicts: Sequence[Verdict]) -> Replicas | None:
    if template.per_node:
        wanted = len(running) + sum(not verdict.excluded for verdict in verdicts)
    elif template.replicas is not None:
        wanted = template.replicas
    else:
        return None
    fit = min(wanted, len(running) + sum(verdict.copies for verdict in verdicts))
    exact = fit == wanted or all(verdict.copies_exact for verdict in verdicts)
    return Replicas(wanted, min(wanted, len(running)), fit, exact)


def _notes(verdicts: Sequence[Verdict], scheduler: NamedScheduler, outdated: int) -> Iterator[str]:
    if scheduler.stopped:
        yield f"it names the scheduler {scheduler.name}, which isn't running"
    if stale := [verdict.node.name for verdict in verdicts if verdict.stale and not verdict.model.distrust]:
        yield f"no ready agent pod keeps the figures of {some(stale)} current, so the answer there may be out of date"
    passed = [verdict for verdict in verdicts if verdict.scheduler.answer == "yes"]
    traps = sum(verdict.kubelet.answer == "no" for verdict in passed)
    if traps and scheduler.kind in ("stock", "plugin"):
        nodes = count(traps, "node")
        yield f"{scheduler.name} may bind it to {nodes} whose kubelet refuses it; the NUMA extender prevents that"
    if scheduler.kind == "extender" and any(verdict.kubelet.answer == "unknown" for verdict in passed):
        yield f"{scheduler.name} keeps it from nodes where it can't tell, unless it has `undecided: pass`"
    if outdated:
        yield f"it also has {count(outdated, 'pod')} with other requests, counted as staying"
