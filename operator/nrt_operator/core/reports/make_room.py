"""The nodes on which removing the fewest pods would let another fit."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nrt_operator.core.admission.refusals import UndecidedError
from nrt_operator.core.cluster.budgets import DisruptionBudget
from nrt_operator.core.cluster.requests import CountedPod
from nrt_operator.core.cluster.schedulers import SchedulerKind
from nrt_operator.core.planning.verdict import Verdict
from nrt_operator.core.planning.victims import fewest_victims
from nrt_operator.core.topology.reading import Topology

NODES_NAMED = 3
NODES_SEARCHED = 200  # Those that lack the least

Budgets = Mapping[str, Sequence[DisruptionBudget]]  # By pod


class Clearance(NamedTuple):
    """One way to make room."""

    node: str
    pods: Sequence[str]  # `namespace/name`
    fewest: bool  # False if there were too many combinations to try them all.
    budgets: Sequence[str]  # The PodDisruptionBudgets that forbid evicting them now, each `namespace/name`


class RoomSearch(NamedTuple):
    """The best few clearances, and why some nodes couldn't be searched."""

    clearances: Sequence[Clearance]
    doubts: Mapping[str, str]  # By node


def make_room(
    pod: CountedPod, verdicts: Iterable[Verdict], scheduler: SchedulerKind, budgets: Budgets, spared: Collection[str]
) -> RoomSearch:
    """For one more pod than each node has room for now.

    DaemonSet and static pods are spared as well, since they would come straight back.
    """
    hopeful = (verdict for verdict in verdicts if verdict.standing not in ("never", "excluded"))
    clearances, doubts = [], {}
    for verdict in sorted(hopeful, key=lambda verdict: (verdict.copies, _shortfall(verdict)))[:NODES_SEARCHED]:
        try:
            found = list(_clearances(pod, verdict, scheduler, budgets, spared))
        except UndecidedError as doubt:
            doubts[verdict.node.name] = str(doubt)
            continue
        if found:
            clearances.append(min(found, key=lambda clearance: (len(clearance.pods), bool(clearance.budgets))))
        if sum(len(clearance.pods) == 1 and not clearance.budgets for clearance in clearances) == NODES_NAMED:
            break
    clearances.sort(key=lambda clearance: (bool(clearance.budgets), len(clearance.pods)))
    return RoomSearch(clearances[:NODES_NAMED], doubts)


def _shortfall(verdict: Verdict) -> float:
    """How much of the request is missing in the node's best place."""
    missing: dict[tuple[int, ...], float] = {}
    for (_, zones, requested, available), _ in verdict.lacks:
        missing[zones] = max(missing.get(zones, 0), 1 - available / requested)
    return max(missing.pop((), 0), min(missing.values(), default=0))


def _clearances(
    pod: CountedPod, verdict: Verdict, scheduler: SchedulerKind, budgets: Budgets, spared: Collection[str]
) -> Iterator[Clearance]:
    """The smallest, and if a budget forbids that, the smallest among the pods that have none."""
    node = verdict.node
    topology = verdict.topology or Topology(node.name, (), None, {}, {}, ours=False, writers=())
    movable = [other for other in node.live_pods if not other.tied_to_node and other.name not in spared]
    movable.sort(key=lambda other: (bool(_forbidding([other.name], budgets)), other.priority))
    names = [other.name for other in movable]
    for candidates in (names, [name for name in names if name not in budgets]):
        victims = fewest_victims(pod, node, topology, candidates, scheduler=scheduler, copies=verdict.copies + 1)
        if victims is None or not victims.names:
            return
        forbidding = _forbidding(victims.names, budgets)
        yield Clearance(node.name, sorted(victims.names), victims.fewest, forbidding)
        if not forbidding:
            return


def _forbidding(pods: Iterable[str], budgets: Budgets) -> list[str]:
    evictions = Counter(
        (f"{budget.namespace}/{budget.name}", budget.allowed) for pod in pods for budget in budgets.get(pod, ())
    )
    return sorted(name for (name, allowed), count in evictions.items() if count > allowed)
