"""The pods whose removal would let a workload fit, at the least cost, and where they could go instead."""

from collections import Counter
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
from nrt_operator.core.planning.victims import Budgets, Victims, broken_budgets, find_victims, importance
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
    spared = {pod.name for pods, each in sets.items() for pod in (*each.template.running, *pods.rollout.old)}
    search, placed = _Search(plan.models, survey.budgets, spared), Counter(spot.key for spot in plan.spots)
    rooms = {
        pods.key: search.run(pods, _most_hopeful(explanation.verdicts), placed[pods.key])
        for pods, explanation in sets.items()
        if placed[pods.key] < pods.count
    }
    victims = [pod for room in rooms.values() for eviction in room.plan for pod in eviction.pods]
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
    may_preempt = explanation.template.spec.get("preemptionPolicy") != "Never"
    if pods.scheduler != "extender" or not may_preempt or explanation.nominated:
        return None
    plans = {}
    for node in _most_hopeful(explanation.verdicts):
        model = models[node]
        lower = [each for each in model.shown_pods if may_be_preempted(each, pod.priority)]
        if lower and (victims := plan_preemption(pod, model, budgets, lower)) and victims.pods:
            plans[node] = victims
    if not plans:
        return None
    cheapest = min(plans, key=lambda node: plans[node].cost)
    return _eviction(cheapest, plans[cheapest], budgets)


class _Search:
    """The nodes and the budgets, as one set after the other takes its victims."""

    def __init__(self, models: Models, budgets: Budgets, spared: Collection[str]) -> None:
        self._models, self._budgets, self._spared = dict(models), budgets, spared

    def run(self, pods: PodSet, nodes: Sequence[str], placed: int) -> Room:
        """Takes the cheapest offer again and again, until all the pods have a place or no node has room left."""
        doubts = {node: doubt for node in nodes if (doubt := self._doubt(node))}
        offers = self._offers(pods, [node for node in nodes if node not in doubts])
        cheapest = sorted((node for node in offers if offers[node].pods), key=lambda node: offers[node].cost)
        options = [_eviction(node, offers[node], self._budgets) for node in cheapest[:NODES_NAMED]]
        plan: dict[str, Eviction] = {}
        while offers and placed < pods.count:
            node = min(offers, key=lambda node: offers[node].cost)
            if (offer := offers.pop(node)).pods:
                plan[node] = _joined(plan.get(node), _eviction(node, offer, self._budgets))
            remove(self._models, offer.pods)
            spots = place(self._models, pods, [node], placed).spots
            placed += len(spots)
            changed = [node] if spots else []
            if self._is_guarded(offer):
                self._spend_budgets(offer)
                changed += [other for other in offers if self._is_guarded(offers[other])]
            offers |= self._offers(pods, changed)
        return Room(options, list(plan.values()), doubts)

    def _offers(self, pods: PodSet, nodes: Sequence[str]) -> dict[str, Victims]:
        """The victims that one more pod takes on each node, if any are enough."""

        def has_room(model: NodeModel) -> bool:
            return pods.fit(model).answer == "yes"

        found = {
            node: find_victims(self._models[node], self._movable(node), has_room, pods.pod.requests, self._budgets)
            for node in nodes
        }
        return {node: victims for node, victims in found.items() if victims}

    def _movable(self, node: str) -> list[CountedPod]:
        return [pod for pod in self._models[node].shown_pods if pod.name not in self._spared and not pod.tied_to_node]

    def _doubt(self, node: str) -> str | None:
        return self._models[node].without([pod.name for pod in self._movable(node)]).doubt

    def _is_guarded(self, victims: Victims) -> bool:
        return any(name in self._budgets for name in victims.names)

    def _spend_budgets(self, victims: Victims) -> None:
        spent = Counter((each.namespace, each.name) for name in victims.names for each in self._budgets.get(name, ()))
        self._budgets = {
            pod: [each._replace(allowed=each.allowed - spent[each.namespace, each.name]) for each in budgets]
            for pod, budgets in self._budgets.items()
        }


def _eviction(node: str, victims: Victims, budgets: Budgets) -> Eviction:
    return Eviction(node, victims.pods, victims.best, broken_budgets(victims.pods, budgets))


def _joined(earlier: Eviction | None, later: Eviction) -> Eviction:
    if earlier is None:
        return later
    budgets = sorted({*earlier.budgets, *later.budgets})
    return Eviction(later.node, [*earlier.pods, *later.pods], earlier.best and later.best, budgets)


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
        selection, kind = parse_selection(spec), schedulers.of_spec(spec).kind
        nodes = [name for name, model in models.items() if not survey.obstacle(selection, model.node)]
        spots = place(models, PodSet(pod.name, lambda _, pod=pod: pod, 1, nodes, kind), nodes).spots  # type: ignore[misc]
        yield pod.name, spots[0].node if spots else None
