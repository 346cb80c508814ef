"""Whether several sets of pods all fit at once: a placement that shows it, or a proof that there is none."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import add, le, mul
from typing import NamedTuple

from nrt_operator.core.admission.fit import Answer
from nrt_operator.core.cluster.requests import Amounts, total
from nrt_operator.core.cluster.rollouts import NO_ROLLOUT
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.node_wide import open_books
from nrt_operator.core.planning.sets import Models, PodSet, Spot, place, remove
from nrt_operator.core.values.grouping import group_by

# What one search may spend before it gives up
MAX_SETS = 24
MAX_ADMISSIONS = 10_000
MAX_SUMS = 1_000_000

_Counts = tuple[int, ...]  # A number of pods for each set
_Order = tuple[int, ...]  # The set of each pod that comes to a node
_Arrival = tuple[PodSet, str]  # A pod of that set comes to that node.


class Plan(NamedTuple):
    """A placement of all the pods, or else of as many as were found room for."""

    answer: Answer  # Whether they all fit. Unknown if no placement was found, and none is ruled out.
    spots: Sequence[Spot]  # In the order in which the pods were placed
    models: Models  # The nodes with those pods


def place_together(models: Models, sets: Sequence[PodSet]) -> Plan:
    """Places all the sets. It tries a few likely orders, and then every placement if there are few enough."""
    first, *other_orders = _likely_orders(sets)
    best, waiting = _first_fit(models, first), [pods for pods in sets if pods.count]
    if best.answer != "unknown":
        return best
    rolling = any(pods.rollout.old for pods in sets)
    if not (rolling or _can_search(waiting)) and _exceed_totals(models, waiting, best):
        return best._replace(answer="no")
    for order in other_orders:
        best = max(best, _first_fit(models, order), key=lambda plan: len(plan.spots))
        if best.answer == "yes":
            return best
    if rolling:
        return best._replace(answer="no") if _rollouts_fail(models, sets) else best
    pinned = [pods for pods in waiting if pods.pod.shape.pinned]
    # The other pods only take node-wide room, so a search without them is far smaller and often settles it.
    for searched in filter(_can_search, [waiting] if len(pinned) in (0, len(waiting)) else [pinned, waiting]):
        answer, arrivals = _search(models, searched)
        if answer == "no":
            return best._replace(answer="no")
        if answer == "yes" and (plan := _first_fit(models, first, arrivals)).answer == "yes":
            return plan
    return best._replace(answer="no") if _can_search(waiting) and _exceed_totals(models, waiting, best) else best


def _requested(sets: Sequence[PodSet]) -> Amounts:
    return total({name: size * pods.count for name, size in pods.pod.requests.items()} for pods in sets)


def _largest_first(sets: Sequence[PodSet]) -> list[PodSet]:
    """Sorts the sets by one pod's largest share of all that is requested of any resource. Pinned ones go first."""
    requested = _requested(sets)

    def size(pods: PodSet) -> tuple[bool, bool, list[float]]:
        shares = (size / (requested[name] or 1) for name, size in pods.pod.requests.items())
        return pods.per_node, pods.pod.shape.pinned, sorted(shares, reverse=True)

    return sorted(sets, key=size, reverse=True)


def _likely_orders(sets: Sequence[PodSet]) -> list[Sequence[PodSet]]:
    by_size = _largest_first(sets)
    pickiest_first = sorted(by_size, key=lambda pods: len(pods.nodes))
    rollouts_first = sorted(by_size, key=lambda pods: not pods.rollout.old)  # They may leave more room than they take.
    return list(dict.fromkeys(map(tuple, (pickiest_first, by_size, rollouts_first, sets))))


def _first_fit(before: Models, order: Sequence[PodSet], arrivals: Sequence[_Arrival] = ()) -> Plan:
    """Places the given arrivals, and then the rest of each set in turn."""
    models, spots, sure = dict(before), list[Spot](), True
    for pods, node in arrivals:
        spots += place(models, replace(pods, count=1), [node]).spots
    done = Counter(spot.key for spot in spots)
    for pods in order:
        placed = place(models, pods, pods.nodes, done[pods.key])
        spots += placed.spots
        sure &= placed.sure
    if len(spots) == sum(pods.count for pods in order):
        return Plan("yes", spots, models)
    # Pods of one shape leave nothing to choose: each node has taken as many as it can.
    no_choice = len({_kind(pods) for pods in order if pods.count}) == 1 and not any(pods.rollout.old for pods in order)
    return Plan("no" if sure and no_choice else "unknown", spots, models)


def _kind(pods: PodSet) -> object:
    """What sets have in common whose pods are interchangeable."""
    requests, nodes = frozenset(pods.pod.requests.items()), frozenset(pods.nodes)
    return pods.pod.shape, requests, nodes, pods.scheduler, pods.per_node and pods.key


def _rollouts_fail(models: Models, sets: Sequence[PodSet]) -> bool:
    """Whether the new pods don't fit even with all the old ones gone, or some rollout can't take its first step."""

    def fails(leaving: Sequence[PodSet], coming: Sequence[PodSet]) -> bool:
        emptier = dict(models)
        remove(emptier, (old for pods in leaving for old in pods.rollout.old))
        return place_together(emptier, [replace(pods, rollout=NO_ROLLOUT) for pods in coming]).answer == "no"

    for pods in sets:
        first_step = replace(pods, count=min(pods.count, 1 - pods.rollout.head_start))
        others = [each for each in sets if each is not pods]
        if pods.rollout.old and first_step.count > 0 and fails(others, [first_step]):
            return True
    return fails(sets, sets)


def _can_search(sets: Sequence[PodSet]) -> bool:
    """Whether a search has any chance to get to its end. It tries at least a few pods of each set on each node."""
    return len(sets) <= MAX_SETS and 3 * sum(len(pods.nodes) for pods in sets) <= MAX_ADMISSIONS


def _search(models: Models, sets: Sequence[PodSet]) -> tuple[Answer, Sequence[_Arrival]]:
    """Tries every way to share the pods out among the nodes, and every order in which they can come to each."""
    wanted, loads, budget = tuple(pods.count for pods in sets), {}, _Budget(MAX_ADMISSIONS)
    for name, model in models.items():
        loads[name] = _loads(model, sets, budget)
        if budget.admissions < 0:
            return "unknown", ()
    failure: Answer = "unknown" if budget.met_doubt else "no"
    if _outweigh(sets, [list(options) for options in loads.values()]):
        return failure, ()
    reached: dict[_Counts, tuple[_Arrival, ...]] = {(0,) * len(sets): ()}
    sums = 0
    for name, options in loads.items():
        if (sums := sums + len(reached) * len(options)) > MAX_SUMS:
            return "unknown", ()
        for counts, arrivals in list(reached.items()):
            for load, order in options.items():
                if (more := tuple(map(add, counts, load))) not in reached and all(map(le, more, wanted)):
                    reached[more] = (*arrivals, *((sets[index], name) for index in order))
        if wanted in reached:
            return "yes", reached[wanted]
    return failure, ()


@dataclass
class _Budget:
    """What a search has left to spend, and whether any node couldn't tell."""

    admissions: int
    met_doubt: bool = False


def _loads(model: NodeModel, sets: Sequence[PodSet], budget: _Budget) -> Mapping[_Counts, _Order]:
    """Lists each mix of pods that the node can take, with one order in which it does."""
    nothing = (0,) * len(sets)
    loads, seen, todo = {nothing: _Order()}, set(), [(nothing, _Order(), model)]
    while todo and budget.admissions >= 0:
        counts, order, model = todo.pop()
        for index, pods in enumerate(sets):
            if counts[index] == pods.count or model.name not in pods.nodes:
                continue
            budget.admissions -= 1
            fit, fuller = pods.add_to(model)
            budget.met_doubt |= fit.answer == "unknown"
            more = (*counts[:index], counts[index] + 1, *counts[index + 1 :])
            if fuller and (key := (more, frozenset(fuller.states), fuller.doubt)) not in seen:
                seen.add(key)
                loads.setdefault(more, (*order, index))
                todo.append((more, (*order, index), fuller))
    return loads


def _outweigh(sets: Sequence[PodSet], loads: Sequence[Sequence[_Counts]]) -> bool:
    """Whether the pods request more of some resource than the nodes' heaviest loads add up to."""
    for resource in {name for pods in sets for name in pods.pod.requests}:
        weights = [pods.pod.requests.get(resource, 0) for pods in sets]
        carried = sum(max(sum(map(mul, weights, load)) for load in options) for options in loads)
        if carried < sum(weight * pods.count for weight, pods in zip(weights, sets, strict=True)):
            return True
    return False


def _exceed_totals(models: Models, sets: Sequence[PodSet], tried: Plan) -> bool:
    """Whether the pods request more than is free node-wide, or a kind that `tried` left out doesn't fit even alone."""
    nodes = [models[name].node for name in {name for pods in sets for name in pods.nodes}]
    requested = _requested(sets)
    for name, pod in {name: pods.pod for pods in sets for name, size in pods.pod.requests.items() if size}.items():
        if requested[name] > sum(open_books(pod, node).free[name] for node in nodes):
            return True
    placed = Counter(spot.key for spot in tried.spots)
    lacking = (
        alike for alike in group_by(sets, _kind).values() if any(placed[pods.key] < pods.count for pods in alike)
    )
    return any(_first_fit(models, alike).answer == "no" for alike in lacking)
