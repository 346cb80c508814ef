"""The one order of victims, and the search for those whose removal makes room at the least cost."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from nrt_operator.core.cluster.budgets import DisruptionBudget
from nrt_operator.core.cluster.requests import CountedPod
from nrt_operator.core.planning.model import NodeModel

MAX_TRIES = 200  # For one node, beyond those that find a first answer

Budgets = Mapping[str, Sequence[DisruptionBudget]]  # By pod
_Pods = Sequence[CountedPod]


class Cost(NamedTuple):
    """What losing some pods costs. Comparing two of these is the order of victims: the lower goes."""

    violations: int  # Victims beyond what their PodDisruptionBudgets allow
    top_priority: int
    pods: int
    sum_of_priorities: int
    ages: Sequence[int]  # The oldest first


class Victims(NamedTuple):
    """Pods whose removal makes room."""

    pods: _Pods  # The most important first
    cost: Cost
    best: bool  # False if the search stopped early. Even then, none of them can be spared.

    @property
    def names(self) -> list[str]:
        return [pod.name for pod in self.pods]


def importance(pod: CountedPod) -> tuple[int, int]:
    """Ranks a pod as MoreImportantPod in pkg/scheduler/util does: by priority, and then by an earlier start."""
    return pod.priority, -pod.started


def cost_of(pods: _Pods, budgets: Budgets) -> Cost:
    priorities = [pod.priority for pod in pods]
    ages = sorted((-pod.started for pod in pods), reverse=True)
    return Cost(len(_violations(pods, budgets)), max(priorities, default=-(2**31)), len(pods), sum(priorities), ages)


def broken_budgets(pods: _Pods, budgets: Budgets) -> list[str]:
    """Names the budgets that forbid evicting all the pods now, each as `namespace/name`."""
    return sorted({name for names in _violations(pods, budgets) for name in names})


def find_victims(
    model: NodeModel,
    candidates: _Pods,
    has_room: Callable[[NodeModel], bool],
    resources: Collection[str],
    budgets: Budgets,
    given: _Pods = (),
) -> Victims | None:
    """Finds the cheapest candidates without which `has_room` holds. None if removing them all isn't enough.

    `resources` are those that the room is wanted for. The pods in `given` are victims in any case.
    """
    search = _Search(model, has_room, budgets, given)
    if search.makes_room(()):
        return search.result((), best=True)
    if not search.makes_room(candidates):
        return None
    footprints = _footprints(model, candidates, resources)
    for zone in (None, *sorted({zone for _, places in footprints.values() for zones, *_ in places for zone in zones})):
        order = sorted(candidates, key=lambda pod: _claim_to_stay(pod, zone, footprints, budgets), reverse=True)
        search.offer(search.reprieve(order))
    kinds: dict[Hashable, list[CountedPod]] = defaultdict(list)
    for pod in sorted(candidates, key=importance):
        guards = tuple(budget.name for budget in budgets.get(pod.name, ()))
        kinds[footprints[pod.name], pod.priority, guards and (pod.pod.namespace, guards)].append(pod)
    complete = search.improve(list(kinds.values()))
    return search.result(search.reprieve(sorted(search.cheapest, key=importance, reverse=True)), best=complete)


_Footprint = tuple[tuple[int, ...], tuple[tuple[tuple[int, ...], str, int], ...]]  # Node-wide, and in the zones


def _footprints(model: NodeModel, pods: _Pods, resources: Collection[str]) -> dict[str, _Footprint]:
    """Gives what each pod frees. Pods with equal footprints are interchangeable."""
    places = defaultdict(list)
    for portion in (*model.portions, *(model.possibilities[0].added if model.possibilities else ())):
        if portion.resource in resources:
            places[portion.pod].append((portion.zones, portion.resource, portion.amount))
    return {
        pod.name: (tuple(pod.requests.get(name, 0) for name in resources), tuple(sorted(places[pod.name])))
        for pod in pods
    }


def _claim_to_stay(
    pod: CountedPod, zone: int | None, footprints: Mapping[str, _Footprint], budgets: Budgets
) -> tuple[bool, bool, int, list[int], int]:
    """Ranks a pod for being put back, when the aim is to free that zone. Small pods stay, so that few must go."""
    requests, places = footprints[pod.name]
    elsewhere = zone is not None and not any(zone in zones for zones, *_ in places)
    return elsewhere, pod.name in budgets, pod.priority, [-size for size in requests], -pod.started


def _violations(pods: _Pods, budgets: Budgets) -> list[list[str]]:
    """Lists the budgets that each victim breaks, counted as filterPodsWithPDBViolation does."""
    evicted, found = Counter[str](), []
    for pod in pods if budgets else ():
        allowed = {f"{budget.namespace}/{budget.name}": budget.allowed for budget in budgets.get(pod.name, ())}
        evicted.update(allowed.keys())
        if broken := [name for name in allowed if evicted[name] > allowed[name]]:
            found.append(broken)
    return found


class _Search:
    """The cheapest victims found so far on one node."""

    def __init__(self, model: NodeModel, has_room: Callable[[NodeModel], bool], budgets: Budgets, given: _Pods) -> None:
        self._model, self._has_room = model.without([pod.name for pod in given]), has_room
        self._budgets, self._given = budgets, given
        self._tried: dict[frozenset[str], bool] = {}
        self._lowest: Cost | None = None
        self.cheapest: _Pods = ()

    def makes_room(self, victims: Iterable[CountedPod]) -> bool:
        names = frozenset(pod.name for pod in victims)
        if names not in self._tried:
            self._tried[names] = self._has_room(self._model.without(names))
        return self._tried[names]

    def result(self, victims: _Pods, *, best: bool) -> Victims:
        pods = sorted([*self._given, *victims], key=importance, reverse=True)
        return Victims(pods, cost_of(pods, self._budgets), best)

    def offer(self, victims: _Pods) -> None:
        if self._is_cheaper(victims):
            self._lowest, self.cheapest = cost_of([*self._given, *victims], self._budgets), victims

    def reprieve(self, order: _Pods, others: _Pods = ()) -> list[CountedPod]:
        """Puts pods back in that order while there is still room, and returns the rest. `others` stay away."""
        if self.makes_room(others):
            return []
        if len(order) == 1:
            return list(order)
        first, second = order[: len(order) // 2], order[len(order) // 2 :]  # By halves, as most pods can stay.
        needed = self.reprieve(first, [*second, *others])
        return needed + self.reprieve(second, [*needed, *others])

    def improve(self, kinds: Sequence[_Pods]) -> bool:
        """Tries every number of victims of each kind that could be cheaper. Returns whether it got to the end."""
        limit = len(self._tried) + MAX_TRIES
        todo: list[tuple[_Pods, int]] = [((), 0)]  # Victims, and the first kind of which more may be added
        for _ in range(50 * MAX_TRIES):
            if not todo or len(self._tried) > limit:
                break
            victims, first = todo.pop()
            if not self._is_cheaper(victims):
                continue
            if self.makes_room(victims):
                self.offer(victims)
                continue
            affordable = [pod for kind in kinds[first:] if self._is_cheaper([*victims, kind[0]]) for pod in kind]
            if affordable and self.makes_room([*victims, *affordable]):
                todo += [([*victims, *kinds[first][:taken]], first + 1) for taken in range(len(kinds[first]), -1, -1)]
        return not todo

    def _is_cheaper(self, victims: _Pods) -> bool:
        return self._lowest is None or cost_of([*self._given, *victims], self._budgets) < self._lowest
