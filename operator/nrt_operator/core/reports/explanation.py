"""One pod, or one workload's pod, on each node of a cluster: where it fits alone, and why not elsewhere."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from nrt_operator.core.admission.fit import Fit
from nrt_operator.core.cluster.manifests import Template
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.occupancy import find_occupancy
from nrt_operator.core.cluster.origins import parse_origin
from nrt_operator.core.cluster.requests import CountedPod, Version
from nrt_operator.core.cluster.schedulers import NamedScheduler, Schedulers
from nrt_operator.core.cluster.selection import Selection, parse_selection
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.reports.refused_pods import Refusal, examine, was_refused
from nrt_operator.core.reports.verdict import BEST_FIRST, Verdict, judge, pinning_notes
from nrt_operator.core.values.grouping import group_by
from nrt_operator.core.values.wording import count, resource_order, some

WAITS_FOR_VICTIMS = "it is nominated for {}, and waits for the pods that were preempted there to end"


@dataclass(frozen=True, eq=False)
class Explanation:
    """A template set beside a cluster. Each part is worked out when it is first asked for."""

    template: Template
    survey: Survey
    schedulers: Schedulers

    @cached_property
    def pod_on(self) -> Callable[[Version], CountedPod]:
        return cache(self.template.counted)

    @cached_property
    def counted(self) -> CountedPod:
        home = self.survey.models.get(self.template.spec.get("nodeName") or "")
        return self.pod_on(home.node.kubelet_version if home else ())

    @cached_property
    def selection(self) -> Selection:
        """What the pod asks of its node. One that has been admitted stands for another like it, which has none yet."""
        selection = parse_selection(self.template.spec)
        return replace(selection, node_name=None) if self.counted.pod.admitted else selection

    @cached_property
    def scheduler(self) -> NamedScheduler:
        return self.schedulers.of(self.template.body, bypassed=bool(self.selection.node_name))

    @property
    def nominated(self) -> str | None:
        """The node on which pods have been preempted for this one, while it waits."""
        return None if self.counted.node else (self.template.body.get("status") or {}).get("nominatedNodeName")

    def obstacle(self, node: ClusterNode) -> str | None:
        """Why the pod may not go to the node, whatever is free there."""
        return (
            "it has its pod there already" if node.name in self._served else self.survey.obstacle(self.selection, node)
        )

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The answer on each node, the pod's own node first and then the best."""

        def rank(verdict: Verdict) -> tuple[bool, int, int]:
            return verdict.node.name != self.counted.node, BEST_FIRST.index(verdict.standing), len(verdict.lacks)

        return sorted(map(self._judge, self.survey.models.values()), key=rank)

    @property
    def main_cause(self) -> Verdict | None:
        """A verdict that stands for the largest group of nodes among those with the best answer."""
        alike = group_by(self.verdicts, lambda verdict: (BEST_FIRST.index(verdict.standing), verdict.cause))
        return alike[min(alike, key=lambda key: (key[0], -len(alike[key])))][0] if alike else None

    @cached_property
    def held(self) -> Mapping[str, Sequence[str]] | None:
        """The resources that the pod holds in each zone of its node. None unless it is on its node now."""
        counted = self.counted
        if not counted.pod.admitted or counted.pod.finished:
            return None
        topology, held = self.survey.topologies.get(counted.node or ""), defaultdict[str, set[str]](set)
        for share in find_occupancy(topology, [counted.pod]).shares if topology else ():
            for zone in share.zones if share.owner == counted.name else ():
                held[zone].update(share.amounts)
        return {zone: sorted(resources, key=resource_order) for zone, resources in held.items()}

    @property
    def refusal(self) -> Refusal | None:
        """Why a kubelet refused the pod, if one did."""
        home = self.survey.models.get(self.counted.node or "")
        if home is None or not was_refused(self.counted):
            return None
        origin, record = parse_origin(self.template.body), self.template.refusal_record
        return examine(self.counted, origin, home, self.schedulers, record)

    @property
    def notes(self) -> list[str]:
        return [*pinning_notes(self.counted.pod), *self._notes()]

    @cached_property
    def _served(self) -> set[str | None]:
        return {pod.node for pod in self.template.running} if self.template.per_node else set()

    def _judge(self, model: NodeModel) -> Verdict:
        counted, kind = self.pod_on(model.node.kubelet_version), self.scheduler.kind
        obstacle = self.obstacle(model.node)
        verdict = judge(counted, model, kind, max_copies=1 if obstacle or self.template.per_node else None)
        if obstacle:
            return replace(verdict, scheduler=Fit("no", obstacle), excluded=True, node_wide_copies=0)
        if verdict.fits == "no" or (model.distrust and model.kubelet):
            when_empty = judge(counted, model.emptied(), kind, max_copies=1)
            if when_empty.fits == "no":
                verdict = verdict if verdict.fits == "no" else replace(when_empty, model=model)
                verdict = replace(verdict, never=when_empty.cause)
        if counted.shape.pinned and model.topology and (model.distrust or self.survey.lacks_agent(model.name)):
            verdict = replace(verdict, stale=True)
        return verdict

    def _notes(self) -> Iterator[str]:
        name, kind = self.scheduler.name, self.scheduler.kind
        if self.scheduler.stopped:
            yield f"it names the scheduler {name}, which isn't running"
        if self.nominated:
            yield WAITS_FOR_VICTIMS.format(self.nominated)
        if old := self.template.old:
            yield f"the rollout replaces {count(len(old), 'old pod')}, and only the new ones are counted"
        if not self.template.replicas_known:
            yield "it isn't known how many pods this kind of workload has, so only one is judged"
        if stale := _names(verdict for verdict in self.verdicts if verdict.stale and not verdict.model.distrust):
            yield f"no ready agent pod keeps the figures of {stale} current, so the answer there may be out of date"
        passed = [verdict.kubelet.answer for verdict in self.verdicts if verdict.scheduler.answer == "yes"]
        if "no" in passed and kind in ("stock", "plugin"):
            nodes = count(passed.count("no"), "node")
            yield f"{name} may bind it to {nodes} whose kubelet refuses it; to prevent that, {self.schedulers.advice}"
        if "unknown" in passed and kind == "extender":
            yield f"{name} keeps it from nodes where it can't tell, unless it has `undecided: pass`"


def _names(verdicts: Iterable[Verdict]) -> str:
    return some([verdict.node.name for verdict in verdicts])
