"""Places sets of pods on nodes, one pod after the other, so that they all compete for the same zones."""

from collections.abc import Callable, Collection, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.core.admission.fit import Fit
from nrt_operator.core.cluster.requests import CountedPod, Version
from nrt_operator.core.cluster.rollouts import NO_ROLLOUT, Rollout
from nrt_operator.core.cluster.schedulers import SchedulerKind
from nrt_operator.core.planning.model import NodeModel

Models = Mapping[str, NodeModel]


@dataclass(frozen=True, eq=False)
class PodSet:
    """Alike pods that each need a node."""

    key: str  # Tells it from the other sets of a plan
    pod_on: Callable[[Version], CountedPod]  # The pod, as a node of that version counts it
    count: int
    nodes: Collection[str]  # Those that its selectors and tolerations allow
    scheduler: SchedulerKind
    per_node: bool = False  # A node takes only one, as of a DaemonSet.
    rollout: Rollout = NO_ROLLOUT

    @property
    def pod(self) -> CountedPod:
        return self.pod_on(())

    def fit(self, model: NodeModel, copies: int = 1) -> Fit:
        if self.per_node and self._copy(model, 0).name in model.added:
            return Fit("no", "it has its pod there already")
        return model.fit(self.pod_on(model.node.kubelet_version), self.scheduler, 1 if self.per_node else copies)

    def add_to(self, model: NodeModel) -> tuple[Fit, NodeModel | None]:
        """Tells whether one more fits, and if so gives the node with it."""
        fit, number = self.fit(model), 0 if self.per_node else len(model.added)
        return fit, model.with_pod(self._copy(model, number), self.scheduler) if fit.answer == "yes" else None

    def _copy(self, model: NodeModel, number: int) -> CountedPod:
        return self.pod_on(model.node.kubelet_version).named("", f"{self.key}#{number}")


class Spot(NamedTuple):
    """Where one pod of a set goes."""

    key: str
    node: str
    zones: tuple[int, ...]  # By position. Empty if nothing is pinned, or if the kubelet's choice can't be told.


class Placed(NamedTuple):
    """The pods of a set that found a node."""

    spots: Sequence[Spot]
    sure: bool  # Every node that turned one away did so with a no, and not for lack of a fact.


def place(models: MutableMapping[str, NodeModel], pods: PodSet, nodes: Iterable[str], already: int = 0) -> Placed:
    """Puts each pod on the first of the nodes that takes it, and updates `models`. `already` pods have a place.

    In a rollout the old pods leave as early as its strategy allows, and their nodes are tried again.
    """
    spots, sure, untried, gone = list[Spot](), True, list(nodes)[::-1], 0
    while True:
        leaving = pods.rollout.may_leave(already + len(spots))
        untried += [node for node in remove(models, pods.rollout.old[gone:leaving]) if node in pods.nodes]
        gone = leaving
        if already + len(spots) >= pods.count or not untried:
            return Placed(spots, sure)
        fit, fuller = pods.add_to(models[untried[-1]])
        if fuller:
            models[fuller.name] = fuller
            spots.append(Spot(pods.key, fuller.name, tuple(sorted(fit.zones))))
        else:
            sure &= fit.answer == "no"
            untried.pop()


def remove(models: MutableMapping[str, NodeModel], pods: Iterable[CountedPod]) -> list[str]:
    """Takes the pods off their nodes in `models`, and returns the nodes that changed."""
    changed = []
    for pod in pods:
        if pod.node and pod.node in models and pod.name not in models[pod.node].removed:
            models[pod.node] = models[pod.node].without([pod.name])
            changed.append(pod.node)
    return changed
