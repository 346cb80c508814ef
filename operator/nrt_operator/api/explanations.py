"""Whether pods fit, and what is in their way. Amounts are millicores, bytes or units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nrt_operator.api.verdicts import Verdict, present_verdict, zone_names
from nrt_operator.core.reports import make_room, refused_pods
from nrt_operator.core.reports.outlook import Outlook
from nrt_operator.core.reports.pending import why_waiting


class Scheduler(NamedTuple):
    """The scheduler that a pod names."""

    name: str
    kind: str  # `stock`, `plugin`, `extender`, or `none` if the pod names its node
    complaint: str | None  # Why it last found no node for the pod


class Replicas(NamedTuple):
    """How many of a workload's pods can run."""

    wanted: int
    running: int  # Those that have a node already. In a rollout, only the new ones.
    fit: int  # Those, and as many more as were found a place
    exact: bool  # False if more may fit.


class Spot(NamedTuple):
    """Where one pod was placed."""

    turn: int  # Among all the pods of the call. The kubelets admit them if they come in this order.
    node: str
    zones: tuple[str, ...]  # Empty if nothing is pinned, or if the kubelet's choice can't be told.


class Admitted(NamedTuple):
    """Where a pod runs."""

    node: str
    zones: Mapping[str, Sequence[str]]  # The resources that it holds in each


class Comparison(NamedTuple):
    """What a refused pod requested of one resource, beside what was and is free."""

    requested: int
    kubelet_free_then: int | None  # Node-wide, if the kubelet's message gives it
    kubelet_available: Mapping[str, int]  # By zone
    scheduler_free: int  # Node-wide
    kubelet_available_then: Mapping[str, int]  # By zone, if the agent's Event on the pod gives it


class Refusal(NamedTuple):
    """A kubelet's refusal of the pod, its likely cause, and what to do about it."""

    node: str
    reason: str
    message: str
    cause: str
    fix: str
    figures: Mapping[str, Comparison]


class Clearance(NamedTuple):
    """Pods to remove from one node."""

    node: str
    pods: Sequence[str]  # `namespace/name`
    fewest: bool  # False if there were too many combinations to try them all.
    budgets: Sequence[str]  # The PodDisruptionBudgets that forbid evicting them now, each `namespace/name`


class RoomSearch(NamedTuple):
    """How to make room by removing pods."""

    clearances: Sequence[Clearance]  # Any one of them lets one more pod in. The cheapest comes first.
    plan: Sequence[Clearance]  # All of them, for the whole workload
    enough: bool  # With the plans of all the call's workloads carried out, every pod fits.
    moves: Mapping[str, str | None]  # The node that each pod of the plan could go to, or None
    doubts: Mapping[str, str]  # Why a node couldn't be searched, by its name


class NewNodes(NamedTuple):
    """How many more empty nodes of one pool would be enough."""

    nodes: int
    like: str  # A node of the pool
    pool: str | None  # Its label, as `key=value`


@dataclass(frozen=True, slots=True)
class Explanation:
    """The answer for one pod, or for one pod template."""

    title: str  # Such as `Deployment web`
    requests: Mapping[str, int]
    scheduler: Scheduler
    notes: tuple[str, ...]
    verdicts: tuple[Verdict, ...]  # For one more such pod alone, on each node. The best come first.
    fits: bool  # It runs, or one such pod has a place beside one of each other template in the call.
    all_fit: bool  # So has every replica, beside all the other pods of the call.
    together: Literal["yes", "no", "unknown"]  # Whether all the pods of the call can run
    replicas: Replicas | None  # None for a single pod, and if their number isn't known
    placement: tuple[Spot, ...]
    held_up: str | None  # Why it doesn't run, beyond a plain lack of room
    admitted: Admitted | None
    refusal: Refusal | None
    new_nodes: tuple[NewNodes, ...]  # Any one of them is enough for the pods that lack room.
    preemption: Clearance | None  # What the extender would preempt for the next pod that lacks room
    room: RoomSearch | None  # None unless it was asked for, and is needed


class WaitingPods(NamedTuple):
    """Alike pods that need a node, and what they have in common."""

    names: Sequence[str]  # `namespace/name`, in the order of the explanation's placement
    cause: str
    explanation: Explanation

    @property
    def unplaced(self) -> Sequence[str]:
        """The pods that found no place."""
        return self.names[len(self.explanation.placement) :]


def present_outlook(outlook: Outlook, *, with_verdicts: bool = True) -> Explanation:
    found = outlook.explanation
    template, models, running = found.template, found.survey.models, len(found.template.running)
    replicas = None
    if template.per_node or template.replicas is not None:
        wanted = running + outlook.waiting if template.replicas is None else template.replicas
        replicas = Replicas(wanted, min(wanted, running), min(wanted, running + len(outlook.spots)), outlook.sure)
    return Explanation(
        title=template.title,
        requests=dict(found.counted.requests),
        scheduler=Scheduler(found.scheduler.name, found.scheduler.kind, found.scheduler.complaint),
        notes=tuple(found.notes if with_verdicts else ()),
        verdicts=tuple(map(present_verdict, found.verdicts if with_verdicts else ())),
        fits=outlook.one_fits,
        all_fit=outlook.all_fit,
        together=outlook.together,
        replicas=replicas,
        placement=tuple(
            Spot(turn, spot.node, zone_names(models[spot.node], spot.zones)) for turn, spot in outlook.spots.items()
        ),
        held_up=outlook.held_up,
        admitted=None if found.held is None else Admitted(found.counted.node or "", found.held),
        refusal=_refusal(found.refusal),
        new_nodes=tuple(NewNodes(*each) for each in outlook.new_nodes),
        preemption=outlook.preemption and _clearance(outlook.preemption),
        room=_room(outlook.room),
    )


def present_waiting(names: Sequence[str], outlook: Outlook) -> WaitingPods:
    """A drained pod that has a place gets no verdicts: judging each of a node's pods on every node takes too long."""
    all_placed = len(outlook.spots) == outlook.waiting
    explanation = present_outlook(outlook, with_verdicts=outlook.explanation.template.queued or not all_placed)
    return WaitingPods(tuple(names), why_waiting(outlook.explanation, outlook.held_up, all_placed), explanation)


def _refusal(found: refused_pods.Refusal | None) -> Refusal | None:
    if found is None:
        return None
    figures = {name: Comparison(*comparison) for name, comparison in found.figures.items()}
    return Refusal(found.node, found.reason, found.message, found.cause, found.fix, figures)


def _room(room: make_room.Room | None) -> RoomSearch | None:
    if room is None:
        return None
    options, plan = (tuple(map(_clearance, evictions)) for evictions in (room.options, room.plan))
    return RoomSearch(options, plan, room.enough, room.moves, room.doubts)


def _clearance(eviction: make_room.Eviction) -> Clearance:
    return Clearance(eviction.node, sorted(pod.name for pod in eviction.pods), eviction.best, eviction.budgets)
