"""The pods whose removal would let a workload fit, at the least cost, and where they could go instead."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from typing import NamedTuple

from nrt_operator.core.cluster.requests import CountedPod
from nrt_operator.core.cluster.schedulers import Schedulers
from nrt_operator.core.cluster.selection import parse_selection
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.preemption import may_be_preempted, plan_preemption
from nrt_operator.core.planning.sets import Models, PodSet, place, remove
from nrt_operator.core.planning.survey import Survey
from nrt_operator.core.planning.together import Plan, place_together
from nrt_operator.core.planning.victims import Budgets, Victims, broken_budgets, cost_of, find_victims, importance
from nrt_operator.core.reports.explanation import Explanation
from nrt_operator.core.reports.verdict import Verdict

NODES_NAMED = 3
NODES_SEARCHED = 200  # Those that lack the least


class Eviction(NamedTuple):
    """Pods to remove from one node."""

    node: str
    pods: Sequence[CountedPod]
    best: bool  # False if there were too many combinations to try them all.
    budgets: Sequence[str]  # The PodDisruptionBudgets that forbid it now, each `namespace/name`


class Room(NamedTuple):
    """How to make room for one set of pods."""

    options: Sequence[Eviction]  # Any one of them lets one more pod in.
    plan: Sequence[Eviction]  # All of them, for all its pods
    doubts: Mapping[str, str]  # Why a node couldn't be searched, by its name
    enough: bool = False  # With every set's plan carried out, all the pods fit.
    moves: Mapping[str, str | None] = {}  # The node that each victim could go to, or None


def make_room(survey: Survey, plan: Plan, sets: Mapping[PodSet, Explanation]) -> dict[str, Room]:
    """Finds room for the pods that the plan left out, by the key of their set.

    It spares the workloads' own pods, and DaemonSet and static pods, which would come straight back.
    """
    models, placed, rooms = dict(plan.models), Counter(spot.key for spot in plan.spots), {}
    spared = {pod.name for pods, each in sets.items() for pod in (*each.template.running, *pods.rollout.old)}
    victims: list[CountedPod] = []
    for pods, explanation in sets.items():
        if placed[pods.key] < pods.count:
            search = _Search(models, pods, spared, survey.budgets, victims)
            rooms[pods.key] = search.run(_most_hopeful(explanation.verdicts), placed[pods.key])
    # The victims would leave before any pod comes, so the kubelets may choose other zones than they did above.
    cleared = dict(survey.models)
    remove(cleared, victims)
    after = place_together(cleared, list(sets))
    moves = dict(_moves(dict(after.models), victims, survey, next(iter(sets.values())).schedulers))
    return {
        key: room._replace(
            enough=after.answer == "yes", moves={pod.name: moves[pod.name] for each in room.plan for pod in each.pods}
        )
        for key, room in rooms.items()
    }


def foresee_preemption(models: Models, pods: PodSet, explanation: Explanation) -> Eviction | None:
    """The pods that the extender would preempt for one more of the set, if it would."""
    pod, budgets = explanation.counted, explanation.survey.budgets
    if (
        pods.scheduler != "extender"
        or explanation.template.spec.get("preemptionPolicy") == "Never"
        or explanation.nominated
    ):
        return None
    plans = {}
    for node in _most_hopeful(explanation.verdicts):
        model = models[node]
        lower = [
            each
            for each in model.node.live_pods
            if may_be_preempted(each, pod.priority) and each.name not in model.added
        ]
        if lower and (victims := plan_preemption(pod, model, budgets, lower)) and victims.pods:
            plans[node] = victims
    if not plans:
        return None
    node, victims = min(plans.items(), key=lambda plan: plan[1].cost)
    return Eviction(node, victims.pods, victims.best, broken_budgets(victims.pods, budgets))


class _Search:
    """The search for one set. It changes `models`, and adds to `victims`, which the sets share."""

    def __init__(
        self,
        models: MutableMapping[str, NodeModel],
        pods: PodSet,
        spared: Collection[str],
        budgets: Budgets,
        victims: list[CountedPod],
    ) -> None:
        self._models, self._pods, self._spared, self._budgets, self._victims = models, pods, spared, budgets, victims
        self._offers: dict[str, Victims] = {}  # What one more pod costs on each node
        self._doubts: dict[str, str] = {}

    def run(self, nodes: Sequence[str], placed: int) -> Room:
        """Takes the cheapest offer again and again, until all the pods have a place or no node has room left."""
        for node in nodes:
            self._ask(node)
        cheapest = sorted((node for node, offer in self._offers.items() if offer.pods), key=self._cost)[:NODES_NAMED]
        options = [self._eviction(node, [self._offers[node]], ()) for node in cheapest]
        taken = defaultdict(list)
        while self._offers and placed < self._pods.count:
            node = min(self._offers, key=self._cost)
            taken[node].append(offer := self._offers.pop(node))
            self._victims += offer.pods
            remove(self._models, offer.pods)
            placed += len(spots := place(self._models, self._pods, [node], placed).spots)
            if spots:
                self._ask(node)
        plan = [self._eviction(node, offers, self._victims) for node, offers in taken.items()]
        return Room(options, [eviction for eviction in plan if eviction.pods], self._doubts)

    def _ask(self, node: str) -> None:
        model = self._models[node]
        staying = (*self._spared, *model.added)
        movable = [pod for pod in model.node.live_pods if not pod.tied_to_node and pod.name not in staying]
        if doubt := model.without([pod.name for pod in movable]).doubt:
            self._doubts[node] = doubt
        elif offer := find_victims(model, movable, self._has_room, self._pods.pod.requests, self._budgets):
            self._offers[node] = offer

    def _has_room(self, model: NodeModel) -> bool:
        return self._pods.fit(model).answer == "yes"

    def _cost(self, node: str) -> tuple[int, object]:
        """The order of victims, where earlier victims have used up their part of the budgets."""
        offer = self._offers[node]
        guarded = any(pod.name in self._budgets for pod in offer.pods)
        spent = cost_of(self._victims, self._budgets).violations if guarded else 0
        return guarded and cost_of([*self._victims, *offer.pods], self._budgets).violations - spent, offer.cost

    def _eviction(self, node: str, offers: Sequence[Victims], others: Sequence[CountedPod]) -> Eviction:
        pods = [pod for offer in offers for pod in offer.pods]
        own = {f"{each.namespace}/{each.name}" for pod in pods for each in self._budgets.get(pod.name, ())}
        broken = [name for name in broken_budgets(others or pods, self._budgets) if name in own] if own else []
        return Eviction(node, pods, all(offer.best for offer in offers), broken)


def _most_hopeful(verdicts: Sequence[Verdict]) -> list[str]:
    hopeful = (verdict for verdict in verdicts if verdict.standing not in ("never", "excluded"))
    ranked = sorted(hopeful, key=lambda verdict: (verdict.copies, _shortfall(verdict)))
    return [verdict.node.name for verdict in ranked[:NODES_SEARCHED]]


def _shortfall(verdict: Verdict) -> float:
    """How much of the request is missing in the node's best place."""
    missing: dict[tuple[int, ...], float] = {}
    for (_, zones, requested, available), _ in verdict.lacks:
        missing[zones] = max(missing.get(zones, 0), 1 - available / requested)
    return max(missing.pop((), 0), min(missing.values(), default=0))


def _moves(
    models: MutableMapping[str, NodeModel], victims: Sequence[CountedPod], survey: Survey, schedulers: Schedulers
) -> Iterator[tuple[str, str | None]]:
    """Finds each victim another place, the most important first."""
    for pod in sorted(victims, key=importance, reverse=True):
        spec = survey.origins[pod.name].spec
        selection, kind = parse_selection(spec), schedulers.of({"spec": spec}, bypassed="nodeName" in spec).kind
        nodes = [name for name, model in models.items() if not survey.obstacle(selection, model.node)]
        spots = place(models, PodSet(pod.name, lambda _, pod=pod: pod, 1, nodes, kind), nodes).spots  # type: ignore[misc]
        yield pod.name, spots[0].node if spots else None
