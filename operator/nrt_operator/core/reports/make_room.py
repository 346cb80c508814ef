"""The nodes on which removing pods would let another fit, at the least cost."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from nrt_operator.core.cluster.requests import CountedPod
from nrt_operator.core.cluster.schedulers import SchedulerKind
from nrt_operator.core.planning.victims import Budgets, Victims, broken_budgets, find_victims
from nrt_operator.core.reports.verdict import Verdict

NODES_NAMED = 3
NODES_SEARCHED = 200  # Those that lack the least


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
    """Finds room for one more pod than each node has room for now.

    DaemonSet and static pods are spared as well, since they would come straight back.
    """
    hopeful = (verdict for verdict in verdicts if verdict.standing not in ("never", "excluded"))
    found, doubts = dict[str, Victims](), {}
    for verdict in sorted(hopeful, key=lambda verdict: (verdict.copies, _shortfall(verdict)))[:NODES_SEARCHED]:
        movable = [other for other in verdict.node.live_pods if not other.tied_to_node and other.name not in spared]
        if doubt := verdict.model.without([other.name for other in movable]).doubt:
            doubts[verdict.node.name] = doubt
        elif (victims := _victims(pod, verdict, scheduler, movable, budgets)) and victims.pods:
            found[verdict.node.name] = victims
    best = sorted(found.items(), key=lambda item: item[1].cost)[:NODES_NAMED]
    return RoomSearch(
        [Clearance(node, sorted(each.names), each.best, broken_budgets(each.pods, budgets)) for node, each in best],
        doubts,
    )


def _shortfall(verdict: Verdict) -> float:
    """How much of the request is missing in the node's best place."""
    missing: dict[tuple[int, ...], float] = {}
    for (_, zones, requested, available), _ in verdict.lacks:
        missing[zones] = max(missing.get(zones, 0), 1 - available / requested)
    return max(missing.pop((), 0), min(missing.values(), default=0))


def _victims(
    pod: CountedPod, verdict: Verdict, scheduler: SchedulerKind, movable: Sequence[CountedPod], budgets: Budgets
) -> Victims | None:
    copies = verdict.copies + 1
    return find_victims(
        verdict.model, movable, lambda model: model.fit(pod, scheduler, copies).copies == copies, pod.requests, budgets
    )
